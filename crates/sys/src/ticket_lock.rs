//! The lock of `MPI_Win_lock`, as words in shared memory. All zeroes is a free lock.

use crate::sync::{AtomicU64, Ordering};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    Shared,
    Exclusive,
}

/// A readers-writer lock that is granted in the order of asking, so that a rank which polls under it
/// cannot starve another. Each word counts writers in its low half and readers in its high half.
#[derive(Default)]
#[repr(C)]
pub struct TicketLock {
    asked: AtomicU64,
    released: AtomicU64,
}

/// The kind of lock, and the counts of those who asked before.
#[derive(Clone, Copy)]
pub struct Ticket(Lock, u64);

#[inline]
fn one(lock: Lock) -> u64 {
    match lock {
        Lock::Exclusive => 1,
        Lock::Shared => 1 << 32,
    }
}

impl TicketLock {
    #[inline]
    pub fn queue(&self, lock: Lock) -> Ticket {
        Ticket(lock, self.asked.fetch_add(one(lock), Ordering::Relaxed))
    }

    #[inline]
    pub fn is_granted(&self, Ticket(lock, earlier): Ticket) -> bool {
        // Acquires the releases in `release`.
        let released = self.released.load(Ordering::SeqCst);
        match lock {
            Lock::Exclusive => released == earlier,
            Lock::Shared => released as u32 == earlier as u32,
        }
    }

    /// This and [`TicketLock::is_granted`] are in one order with a count of [`Waiters`](crate::waiters::Waiters).
    #[inline]
    pub fn release(&self, lock: Lock) {
        self.released.fetch_add(one(lock), Ordering::SeqCst);
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use loom::sync::Arc;
    use loom::thread;

    use super::*;
    use crate::sync::{UnsafeCell, race};
    use crate::waiters::Waiters;

    /// Loom reports an access that the lock has not put in order.
    fn visit((lock, count): &(TicketLock, UnsafeCell<u32>), kind: Lock) -> u32 {
        let ticket = lock.queue(kind);
        while !lock.is_granted(ticket) {
            thread::yield_now();
        }
        // SAFETY: loom checks each access before it runs it.
        let seen = count.with(|count| unsafe { *count });
        if kind == Lock::Exclusive {
            // SAFETY: as above.
            count.with_mut(|count| unsafe { *count = seen + 1 });
        }
        lock.release(kind);
        seen
    }

    #[test]
    fn a_writer_excludes_readers_and_writers() {
        for (other, writes) in [(Lock::Shared, 1), (Lock::Exclusive, 2)] {
            loom::model(move || {
                let shared = Arc::new(Default::default());
                let theirs = Arc::clone(&shared);
                let rival = thread::spawn(move || visit(&theirs, other));
                visit(&shared, Lock::Exclusive);
                rival.join().unwrap();
                assert_eq!(visit(&shared, Lock::Shared), writes);
            });
        }
    }

    struct Held(TicketLock, Waiters);

    impl Default for Held {
        fn default() -> Held {
            let lock = TicketLock::default();
            lock.queue(Lock::Exclusive);
            Held(lock, Waiters::default())
        }
    }

    #[test]
    fn a_waiter_sees_the_release_or_is_seen_by_it() {
        race(
            |Held(lock, waiters)| {
                let ticket = lock.queue(Lock::Shared);
                std::mem::forget(waiters.enter());
                lock.is_granted(ticket)
            },
            |Held(lock, waiters)| {
                lock.release(Lock::Exclusive);
                waiters.are_any()
            },
            |is_granted, is_woken| is_granted || is_woken,
        );
    }
}
