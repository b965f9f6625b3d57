//! The credit that caps the memory of a receiver's unexpected messages.
//!
//! Every message costs credit, which its sender gets back once the message has matched. Half of the memory cap is
//! divided among all peers in advance. The other half is a pool, which the receiver lends to those that run out.

use rankwire_transport::Peer;

use crate::frame::{Frame, Shortfall};
use crate::state::MatchState;

impl MatchState {
    /// Notes that messages from `peer` which cost that much no longer take up our memory.
    #[inline(always)]
    pub(super) fn owe(&mut self, peer: Peer, cost: usize) {
        let link = self.links.to(peer);
        link.owed += cost;
        if link.owed > link.due {
            self.return_credit(peer);
        }
    }

    /// What we owe repays the link's loan first, and the rest goes to the peer.
    #[cold]
    pub(super) fn return_credit(&mut self, peer: Peer) {
        let (link, limits) = self.links.get(peer);
        let repaid = link.owed.min(link.loan.bytes() - link.loan.kept(limits));
        link.loan.repay(repaid);
        link.owed -= repaid;
        link.due = link.loan.due(limits);
        if link.owed > 0 {
            self.send_credit(peer, 0);
        }
        self.relieve_starved();
    }

    /// Sends the peer what it lacks, if the caps allow that. Returns whether they do.
    pub(super) fn lend(&mut self, peer: Peer, shortfall: Shortfall) -> bool {
        let step = self.links.tuning.message.loan_step;
        let (link, limits) = self.links.get(peer);
        let (least, messages) =
            (shortfall.next.saturating_sub(link.owed), limits.credits.saturating_sub(link.held));
        let wish = link.loan.surplus().max(shortfall.all.saturating_sub(link.owed));
        let room = messages.saturating_mul(limits.cost(0)).saturating_sub(link.owed);
        let most = if messages == 0 { 0 } else { wish.min(step).min(room).max(least) };
        let Some(lent) = link.loan.borrow(least, most) else { return false };
        self.send_credit(peer, lent);
        true
    }

    fn send_credit(&mut self, peer: Peer, lent: usize) {
        let (link, limits) = self.links.get(peer);
        let (bytes, window) = (std::mem::take(&mut link.owed) + lent, limits.window + link.loan.bytes());
        link.due = link.loan.due(limits);
        // It will say so if that is not enough.
        link.starvation = None;
        self.queue_control(peer, Frame::Credit { bytes, window }, [0; 3]);
    }

    pub(super) fn take_credit(&mut self, peer: Peer, bytes: usize, window: usize) {
        let link = self.links.to(peer);
        let credit = link.parked.as_mut().map_or(&mut link.credit, |parked| parked.expect_credit());
        // Credit from before a reconnection could overshoot.
        credit.0 = credit.0.saturating_add(bytes).min(window);
        self.review_parked(peer);
    }
}
