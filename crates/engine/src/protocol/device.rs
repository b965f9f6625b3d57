//! Messages from and to device memory.
//!
//! An eager one is copied to the host, and sent from there. Within a clique, an RTS brings an export, by which the
//! receiver maps the sender's memory. It copies on its device, and sends a FIN. If either side cannot, the data streams
//! through a pipeline. A copy in that may fail, so the receive ends only once the sender has said that none has.

use rankwire_datatype::Buffer;
use rankwire_transport::Peer;

use crate::frame::{EXPORTED, Frame, Label};
use crate::outcome::Fault;
use crate::slab::Id;
use crate::state::{LaneState, MatchState, Pull, Stage};

impl MatchState {
    /// We are about to send a CTS.
    #[inline]
    pub(super) fn expect_stream(&mut self, pull: Pull, is_staged: bool) {
        let op = &mut self.ops[pull.receive];
        op.start_pipeline(op.outcome.received);
        self.staged.extend(is_staged.then_some((pull, false)));
    }

    /// The frame that follows the stream of that send, if it needs one.
    #[inline]
    pub(super) fn ending_of(&self, send: Id) -> Option<Frame> {
        let op = Some(&self.ops[send]).filter(|op| matches!(op.stage, Stage::Sending))?;
        Some(Frame::Staged { send, is_intact: op.buffer.is_intact()? })
    }

    /// An operation's data has all moved, or its sender has vouched for it. A network may bring the two in either order.
    #[inline]
    pub(super) fn finish_stream(&mut self, id: Id) {
        if let Some(place) = self.staged.iter().position(|(pull, _)| pull.receive == id) {
            if !std::mem::replace(&mut self.staged[place].1, true) {
                return;
            }
            self.staged.swap_remove(place);
        }
        self.finish(id);
    }

    pub(super) fn hear_staged(&mut self, peer: Peer, send: Id, is_intact: bool) {
        // The RTS of a strict job has no room to announce this frame.
        let found = self.staged.iter().find(|(pull, _)| (pull.peer, pull.send) == (peer, send));
        let Some(receive) = found.map(|(pull, _)| pull.receive).filter(|&id| self.is_unfinished(id)) else {
            return;
        };
        if !is_intact {
            self.ops[receive].outcome.fault = Some(Fault::Spoilt);
        }
        self.finish_stream(receive);
    }
}

impl LaneState {
    /// The copy to send, if the message's data leaves with its envelope. `None` if nothing should be sent.
    #[cold]
    pub(super) fn outgoing_copy(
        &mut self,
        peer: Peer,
        label: Label,
        buffer: &Buffer,
        synchronous: bool,
    ) -> Option<Buffer> {
        let limits = if self.matching.links.is_near(peer) {
            *self.matching.links.get(peer).1
        } else {
            self.route_to(peer).0.limits
        };
        if buffer.len() > limits.short && !limits.fare(buffer.len(), synchronous).is_eager {
            return Some(buffer.clone());
        }
        // The library's own receives take an empty message for an error. A program's would not.
        let is_the_programs = label.signature == 0 && label.envelope.tag >= 0;
        buffer.download().or_else(|| (!is_the_programs).then(Buffer::empty))
    }

    /// Sends an RTS with an export, if the buffer has one.
    #[inline]
    pub(super) fn try_send_export(&mut self, peer: Peer, rts: Frame, send: Id) -> bool {
        let (matching, buffer) = (&self.matching, &self.matching.ops[send].buffer);
        let may_export = !buffer.is_plain() && peer != matching.me && matching.links.is_near(peer);
        let Some(mut export) = may_export.then(|| buffer.export()).flatten() else { return false };
        let words = [buffer.len() as u64, send.0, EXPORTED];
        // SAFETY: the vector outlives the call, which copies it.
        self.try_send_with(peer, rts, words, &unsafe { Buffer::bytes(export.as_mut_ptr(), export.len()) })
    }

    /// Ends those of the receives that can import their data. All copies start before the first is waited for.
    #[cold]
    pub(super) fn import(&mut self, matched: &mut Vec<Pull>) {
        let (exports, mut started) = (std::mem::take(&mut self.matching.exports), Vec::new());
        let mut exports = exports.iter().peekable();
        matched.retain(|pull| {
            // Both lists are in the order of the matches.
            let Some((_, export)) = exports.next_if(|(it, _)| it.receive == pull.receive) else {
                return true;
            };
            let (op, fold) = (&self.matching.ops[pull.receive], self.matching.fold_of(pull.receive));
            let len = op.outcome.received;
            let may_import = len > 0 && self.matching.links.is_near(pull.peer);
            let pending =
                may_import.then(|| op.buffer.start_import((pull.peer, export), len, fold.as_deref()));
            pending.flatten().map(|pending| started.push((*pull, pending))).is_none()
        });
        for (pull, pending) in started {
            drop(pending);
            self.finish_pull(&pull);
        }
    }
}
