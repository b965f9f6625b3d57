//! Starting and cancelling sends.

use rankwire_datatype::Buffer;
use rankwire_transport::{Channels, Peer};

use super::backlog::Ordered;
use super::{Books, Links, Op, Stage, State};
use crate::frame::{Frame, Label, Turn};
use crate::slab::Id;

/// Up to here, a receiver gains more from its short path, which needs one frame, than from an early start.
pub const LONGEST_UNCUT: usize = 16 << 10;

impl State {
    /// Starts any send. Returns `None` if it is complete already.
    pub fn send(
        &mut self,
        peer: Peer,
        label: Label,
        buffer: &Buffer,
        synchronous: bool,
        owner: u32,
    ) -> Option<Id> {
        if let Some(fault) = self.books.fault_of(peer, &label.envelope) {
            let send = self.books.start(Buffer::empty(), Stage::Sending, peer, owner);
            self.books.fail(send, fault);
            return Some(send);
        }
        let Some(place) = self.channels.clique.place_of(peer) else {
            return self.send_far(peer, label, buffer, synchronous, owner);
        };
        let fare = self.books.links.near_terms.limits.fare(buffer.len(), synchronous);
        if fare.cost > self.books.links.near[place as usize].link.credit {
            // A rank that only sends would otherwise never see its credit come back.
            self.drain();
        }
        let send = if !self.books.links.near[place as usize].link.pay(fare) {
            Some(self.books.park(peer, label, buffer, fare, owner))
        } else if fare.is_eager {
            self.books.links.count(peer, true, buffer.len());
            self.send_eager(peer, label, buffer, owner)
        } else {
            Some(self.offer(peer, label, buffer, owner))
        };
        self.settle();
        send
    }

    /// Starts a rendezvous that has been paid for.
    pub(super) fn offer(&mut self, peer: Peer, label: Label, buffer: &Buffer, owner: u32) -> Id {
        let send = self.books.start_offer(peer, label, buffer, owner);
        self.send_offer(peer, label, send, Turn::Paid);
        send
    }

    pub(super) fn send_offer(&mut self, peer: Peer, label: Label, send: Id, turn: Turn) {
        let buffer = &self.books.ops[send].buffer;
        let (len, start) = (buffer.len(), buffer.host_address().filter(|_| self.books.links.is_near(peer)));
        // The receiver may read the data at that address itself.
        let address = start.map_or(0, |start| start.expose_provenance() as u64);
        let digest = Buffer::keeps_types().then(|| buffer.digest(len)).flatten();
        let words = [len as u64, send.0, digest.map_or(address, |digest| digest.0)];
        self.send_control(peer, Frame::Offer { label, turn }, words);
        self.books.links.count(peer, false, len);
    }

    fn send_eager(&mut self, peer: Peer, label: Label, buffer: &Buffer, owner: u32) -> Option<Id> {
        let mut sent = None;
        let has_turn = self.books.links.to(peer).backlog.is_none();
        if has_turn
            && push_eager(
                &mut self.channels,
                &mut self.books.links,
                !self.books.posted.is_empty(),
                peer,
                label,
                buffer,
                &mut sent,
            )
        {
            return None;
        }
        let send = self.books.start(buffer.clone(), Stage::Sending, peer, owner);
        self.books.backlog(peer).ordered.push_back(Ordered::Eager { send, label, sent });
        Some(send)
    }

    /// Withdraws an operation that has not matched. An offer stands until its receiver answers.
    pub fn cancel(&mut self, id: Id) {
        let Op { stage, peer, .. } = self.books.ops[id];
        match stage {
            Stage::Posted | Stage::Held => {
                self.books.posted.remove(id);
                self.books.ops[id].outcome.fault = None;
                self.books.finish_cancelled(id);
            }
            Stage::Offered { label, is_retracted: false } => {
                self.books.ops[id].stage = Stage::Offered { label, is_retracted: true };
                if !self.books.withdraw_parked(peer, id) {
                    self.send_control(peer, Frame::Retract { label }, [id.0, 0, 0]);
                }
                // Where we are the receiver too, programs count on having the answer at once.
                let is_open = |op: &mut Op| matches!(op.stage, Stage::Offered { .. });
                while peer == self.books.me && self.books.ops.get(id).is_some_and(is_open) && self.progress()
                {
                }
            }
            Stage::Offered { .. }
            | Stage::Sending
            | Stage::Receiving
            | Stage::Filling { .. }
            | Stage::Done => {}
        }
        self.settle();
    }
}

impl Books {
    pub(super) fn start_offer(&mut self, peer: Peer, label: Label, buffer: &Buffer, owner: u32) -> Id {
        self.start(buffer.clone(), Stage::Offered { label, is_retracted: false }, peer, owner)
    }
}

/// Sends as much of an eager message as there is room for. Returns whether all of it has gone.
pub(super) fn push_eager(
    channels: &mut Channels,
    links: &mut Links,
    is_exchange: bool,
    peer: Peer,
    label: Label,
    buffer: &Buffer,
    sent: &mut Option<usize>,
) -> bool {
    let len = buffer.len();
    let (is_short, largest) = (len <= links.near_terms.limits.short, channels.shm.largest_frame());
    let (outlet, stores) = links.outlet_and_stores(peer);
    let shm = &mut channels.shm;
    let chunk = match () {
        _ if is_short => len,
        _ if !shm.has_baton_for(outlet, len) && stores.prefers_long_chunks(len) => largest,
        // A peer that has its own message to write gains nothing from an early start.
        _ if is_exchange || len <= LONGEST_UNCUT => largest,
        _ => shm.chunk_for(len),
    };
    while *sent != Some(len) {
        let (frame, offset) = sent.map_or((Frame::Eager { label, len }, 0), |offset| (Frame::More, offset));
        let piece = chunk.min(len - offset);
        if !shm.try_send(outlet, frame.encode(), piece, |payload, is_warm| {
            stores.pack_chunk(is_warm, buffer, offset, payload)
        }) {
            return false;
        }
        *sent = Some(offset + piece);
    }
    true
}
