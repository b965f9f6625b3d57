//! Giving the data of an eager message to its receive.

use rankwire_datatype::{Buffer, Caching};
use rankwire_transport::Peer;

use crate::frame::Label;
use crate::outcome::Outcome;
use crate::slab::Id;
use crate::state::{Assembly, Body, MatchState, Message, Stage};

/// Stores the start of a message of `len` bytes, and adds its cost to the credit that is `owed` to its sender.
/// Every eager message is delivered here, on the inline path and on the general one.
#[inline(always)]
pub fn deliver(
    (label, len, start): (Label, usize, &[u8]),
    (buffer, caching): (&Buffer, Caching),
    (owed, cost): (&mut usize, usize),
) -> Outcome {
    let outcome = label.outcome(len, buffer.room_for(len));
    *owed += cost;
    buffer.unpack_with(caching, 0, &start[..start.len().min(buffer.len())]);
    outcome
}

impl MatchState {
    /// How a receive should store that many bytes from that peer.
    #[inline(always)]
    fn caching_for(&self, receive: Id, peer: Peer, len: usize) -> Caching {
        match () {
            _ if self.ops[receive].bypasses_caches => Caching::Bypass,
            _ if len >= self.links.tuning.copy.least_chunk && self.links.arrives_uncached(peer) => {
                Caching::Cold
            }
            _ => Caching::Warm,
        }
    }

    /// [`deliver`] to an operation, which ends now or with the peer's next frames.
    #[inline(always)]
    pub(super) fn deliver_to(&mut self, receive: Id, peer: Peer, label: Label, len: usize, start: &[u8]) {
        let caching = self.caching_for(receive, peer, start.len());
        let (op, (link, limits)) = (&mut self.ops[receive], self.links.get(peer));
        if start.len() < len {
            op.start_pipeline(len.min(op.buffer.len()));
        }
        op.outcome = deliver((label, len, start), (&op.buffer, caching), (&mut link.owed, limits.cost(len)));
        let is_due = link.owed > link.due;
        if start.len() == len {
            self.finish(receive);
        } else {
            (op.stage, op.peer) = (Stage::Receiving, peer);
            link.assembly = Some(Assembly::Receive { receive, arrived: start.len() });
        }
        if is_due {
            self.return_credit(peer);
        }
    }

    /// Takes the next piece of the peer's eager message. Returns `None` if it has begun none.
    pub(super) fn assemble(&mut self, peer: Peer, piece: &[u8]) -> Option<()> {
        let rest = match self.links.to(peer).assembly? {
            Assembly::Receive { receive, arrived } => {
                let (buffer, caching) =
                    (&self.ops[receive].buffer, self.caching_for(receive, peer, piece.len()));
                if let Some(room) = buffer.len().checked_sub(arrived) {
                    buffer.unpack_with(caching, arrived, &piece[..piece.len().min(room)]);
                }
                self.rest_of(receive, arrived + piece.len())
            }
            Assembly::Waste(left) => {
                Some(left.checked_sub(piece.len())?).filter(|&left| left > 0).map(Assembly::Waste)
            }
            Assembly::Message(id) => {
                let Message { len, body: Body::Stored(bytes), .. } = self.unexpected.get(id) else {
                    return None;
                };
                bytes.extend_from_slice(piece);
                (bytes.len() < *len).then_some(Assembly::Message(id))
            }
        };
        self.links.to(peer).assembly = rest;
        Some(())
    }

    /// Finishes the receive if that much is all of its message.
    pub(super) fn rest_of(&mut self, receive: Id, arrived: usize) -> Option<Assembly> {
        if arrived < self.ops[receive].outcome.len {
            return Some(Assembly::Receive { receive, arrived });
        }
        self.finish(receive);
        None
    }
}
