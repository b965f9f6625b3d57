//! A count of the threads that will sleep until somebody wakes them. All zeroes is none.

use crate::sync::{AtomicU32, Ordering};

/// A thread enters it and then looks for an event. Whoever brings that about then asks [`Waiters::are_any`]. If the event's
/// store and load are `SeqCst` too, one of the two sees the other.
#[derive(Default)]
#[repr(C)]
pub struct Waiters(AtomicU32);

pub struct Waiter<'a>(&'a AtomicU32);

impl Waiters {
    #[inline]
    pub fn enter(&self) -> Waiter<'_> {
        self.0.fetch_add(1, Ordering::SeqCst);
        Waiter(&self.0)
    }

    #[inline]
    pub fn are_any(&self) -> bool {
        self.0.load(Ordering::SeqCst) != 0
    }
}

impl Drop for Waiter<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
