//! A rendezvous between two buffers in device memory, within a clique.
//!
//! The RTS brings an export, by which the receiver maps the sender's memory. It copies on its device, and sends a FIN.
//! If either side cannot, the data is staged and streams like any other.

use rankwire_transport::Peer;

use crate::frame::{EXPORTED, Frame};
use crate::slab::Id;
use crate::state::{LaneState, Pull};

impl LaneState {
    /// Sends an RTS with an export, if the buffer has one.
    #[inline]
    pub(super) fn try_send_export(&mut self, peer: Peer, rts: Frame, send: Id) -> bool {
        let (matching, buffer) = (&self.matching, &self.matching.ops[send].buffer);
        let may_export = !buffer.is_plain() && peer != matching.me && matching.links.is_near(peer);
        let Some(mut export) = may_export.then(|| buffer.export()).flatten() else { return false };
        let words = [buffer.len() as u64, send.0, EXPORTED];
        // SAFETY: the vector outlives the call, which copies it.
        self.try_send_with(peer, rts, words, &unsafe {
            rankwire_datatype::Buffer::bytes(export.as_mut_ptr(), export.len())
        })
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
