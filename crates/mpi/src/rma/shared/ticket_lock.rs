//! The lock of `MPI_Win_lock`, as words in shared memory. All zeroes is a free lock.

use rankwire_sys::sync::{AtomicU64, Ordering};

use crate::rma::Lock;

/// A readers-writer lock that is granted in the order of asking, so that a rank which polls under it
/// cannot starve another. Each word counts writers in its low half and readers in its high half.
#[repr(C)]
pub struct TicketLock {
    asked: AtomicU64,
    released: AtomicU64,
}

/// The kind of lock, and the counts of those who asked before.
#[derive(Clone, Copy)]
pub struct CollSeq(Lock, u64);

fn one(lock: Lock) -> u64 {
    match lock {
        Lock::Exclusive => 1,
        Lock::Shared => 1 << 32,
    }
}

impl TicketLock {
    pub fn queue(&self, lock: Lock) -> CollSeq {
        CollSeq(lock, self.asked.fetch_add(one(lock), Ordering::SeqCst))
    }

    pub fn is_granted(&self, CollSeq(lock, earlier): CollSeq) -> bool {
        let released = self.released.load(Ordering::SeqCst);
        match lock {
            Lock::Exclusive => released == earlier,
            Lock::Shared => released as u32 == earlier as u32,
        }
    }

    pub fn release(&self, lock: Lock) {
        self.released.fetch_add(one(lock), Ordering::SeqCst);
    }
}
