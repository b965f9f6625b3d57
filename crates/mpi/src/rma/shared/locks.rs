//! Locks that are words in shared memory. All zeroes is a free lock.

use rankwire_sys::sync::{AtomicU32, AtomicU64, Ordering};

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
pub struct Ticket(Lock, u64);

fn one(lock: Lock) -> u64 {
    match lock {
        Lock::Exclusive => 1,
        Lock::Shared => 1 << 32,
    }
}

impl TicketLock {
    pub fn queue(&self, lock: Lock) -> Ticket {
        Ticket(lock, self.asked.fetch_add(one(lock), Ordering::SeqCst))
    }

    pub fn is_granted(&self, Ticket(lock, earlier): Ticket) -> bool {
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

/// For short work that waits for nothing.
#[repr(C)]
pub struct SpinLock(AtomicU32);

/// Looks at a lock that is taken before supposing that its holder has lost its core.
const SPINS: u32 = 100;

impl SpinLock {
    /// It takes the lock from a holder that `may_be_dead`.
    pub fn hold<R>(&self, may_be_dead: impl Fn() -> bool, work: impl FnOnce() -> R) -> R {
        let mut spins = 0;
        while self.0.load(Ordering::Relaxed) != 0 || self.0.swap(1, Ordering::Acquire) != 0 {
            if spins < SPINS {
                spins += 1;
                std::hint::spin_loop();
            } else if may_be_dead() {
                break;
            } else {
                std::thread::yield_now();
            }
        }
        let result = work();
        self.0.store(0, Ordering::Release);
        result
    }
}
