//! The credit that caps the memory of a receiver's unexpected messages.
//!
//! Every message costs credit, which its sender gets back once the message has matched. Half of the memory cap is
//! divided among all peers in advance. The other half is a pool, which the receiver lends to those that run out.

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use rankwire_transport::Peer;

use super::{Books, Limits};
use crate::frame::{Frame, Shortfall};

/// The most that one request for credit gets, unless a single message needs more.
const LOAN_STEP: usize = 1 << 20;
/// While the pool has a surplus, a link keeps this much of its loan, so that a busy sender need not ask again.
const LOAN_KEPT: usize = 4 << 20;

/// The part of the memory cap that all lanes and peers of a process share.
pub struct Pool {
    /// It is negative while messages that a receive has asked for are held beyond the cap.
    free: AtomicIsize,
    size: usize,
}

impl Pool {
    pub fn new(size: usize) -> Arc<Pool> {
        let size = size.min(isize::MAX as usize);
        Arc::new(Pool { free: AtomicIsize::new(size as isize), size })
    }

    /// Credit that an idle sender holds cannot be called back. So only the first half is lent ahead of need.
    fn surplus(&self) -> usize {
        (self.free.load(Ordering::Relaxed).max(0) as usize).saturating_sub(self.size / 2)
    }

    /// Takes as much as it can, up to `most`, unless that is less than `least`.
    fn take(&self, least: usize, most: usize) -> Option<usize> {
        let share = |free: isize| Some(most.min(free.max(0) as usize)).filter(|&share| share >= least);
        let less = |free: isize| Some(free - share(free)? as isize);
        share(self.free.fetch_update(Ordering::Relaxed, Ordering::Relaxed, less).ok()?)
    }
}

/// What one link has from the pool. It goes back with the link.
pub struct Loan {
    pool: Arc<Pool>,
    bytes: usize,
}

impl Loan {
    pub fn new(pool: &Arc<Pool>) -> Loan {
        Loan { pool: pool.clone(), bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Borrows, whether or not the pool has that much.
    pub fn overdraw(&mut self, bytes: usize) {
        self.pool.free.fetch_sub(bytes as isize, Ordering::Relaxed);
        self.bytes += bytes;
    }

    /// The part that need not go back to the pool as the peer's messages are received.
    fn kept(&self, limits: &Limits) -> usize {
        let allowed = limits.credits.saturating_mul(limits.cost(0)).saturating_sub(limits.window);
        if self.pool.surplus() > 0 { self.bytes.min(LOAN_KEPT).min(allowed) } else { 0 }
    }

    /// How much credit the link may owe before it gives that back.
    fn due(&self, limits: &Limits) -> usize {
        (limits.window + self.kept(limits)) / 4
    }

    fn repay(&mut self, bytes: usize) {
        if bytes > 0 {
            self.pool.free.fetch_add(bytes as isize, Ordering::Relaxed);
            self.bytes -= bytes;
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.repay(self.bytes);
    }
}

impl Books {
    /// Notes that an eager message from `peer` no longer takes up our memory.
    #[inline(always)]
    pub(super) fn release_credit(&mut self, peer: Peer, len: usize) {
        let (link, limits) = self.links.get(peer);
        link.owed += limits.cost(len);
        if link.owed > link.due {
            self.return_credit(peer);
        }
    }

    /// The same for messages that cost that much.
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
    fn return_credit(&mut self, peer: Peer) {
        let (link, limits) = self.links.get(peer);
        let repaid = link.owed.min(link.loan.bytes - link.loan.kept(limits));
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
        let (link, limits) = self.links.get(peer);
        let (least, messages) =
            (shortfall.next.saturating_sub(link.owed), limits.credits.saturating_sub(link.held));
        let wish = link.loan.pool.surplus().max(shortfall.all.saturating_sub(link.owed));
        let room = messages.saturating_mul(limits.cost(0)).saturating_sub(link.owed);
        let most = if messages == 0 { 0 } else { wish.min(LOAN_STEP).min(room).max(least) };
        let Some(lent) = link.loan.pool.take(least, most) else { return false };
        link.loan.bytes += lent;
        self.send_credit(peer, lent);
        true
    }

    fn send_credit(&mut self, peer: Peer, lent: usize) {
        let (link, limits) = self.links.get(peer);
        let (bytes, window) = (std::mem::take(&mut link.owed) + lent, limits.window + link.loan.bytes);
        link.due = link.loan.due(limits);
        // It will say so if that is not enough.
        link.starvation = None;
        self.queue_control(peer, Frame::Credit { bytes, window }, [0; 3]);
    }

    pub(super) fn take_credit(&mut self, peer: Peer, bytes: usize, window: usize) {
        let link = self.links.to(peer);
        let credit = link.parked.as_mut().map_or(&mut link.credit, |parked| parked.expect_credit());
        // Credit from before a reconnection could overshoot.
        *credit = credit.saturating_add(bytes).min(window);
        self.review_parked(peer);
    }
}
