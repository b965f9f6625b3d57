//! A sender's credit, and the pool from which a receiver lends more. `protocol/credit.rs` has the rules.

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use super::limits::Limits;

/// The bytes of a receiver's memory that a sender may still fill with unexpected messages.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Credit(pub usize);

impl Credit {
    /// Pays for a message, if there is enough. Every message is paid for here.
    #[inline(always)]
    pub fn debit(&mut self, cost: usize) -> bool {
        self.0.checked_sub(cost).map(|left| self.0 = left).is_some()
    }

    /// Undoes a debit whose message has not gone.
    #[inline(always)]
    pub fn refund(&mut self, cost: usize) {
        self.0 += cost;
    }
}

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

    /// How much the pool would lend ahead of need.
    pub fn surplus(&self) -> usize {
        self.pool.surplus()
    }

    /// Borrows as much as the pool has, up to `most`, unless that is less than `least`.
    pub fn borrow(&mut self, least: usize, most: usize) -> Option<usize> {
        self.pool.take(least, most).inspect(|lent| self.bytes += lent)
    }

    /// Borrows, whether or not the pool has that much.
    pub fn overdraw(&mut self, bytes: usize) {
        self.pool.free.fetch_sub(bytes as isize, Ordering::Relaxed);
        self.bytes += bytes;
    }

    /// The part that need not go back to the pool as the peer's messages are received.
    pub fn kept(&self, limits: &Limits) -> usize {
        let allowed = limits.credits.saturating_mul(limits.cost(0)).saturating_sub(limits.window);
        if self.pool.surplus() > 0 { self.bytes.min(limits.loan_kept).min(allowed) } else { 0 }
    }

    /// How much credit the link may owe before it gives that back.
    pub fn due(&self, limits: &Limits) -> usize {
        (limits.window + self.kept(limits)) / 4
    }

    pub fn repay(&mut self, bytes: usize) {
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
