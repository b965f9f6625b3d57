//! A count that tells a reader whether other threads may have changed some memory while it looked, as in a sequence lock.

use crate::sync::{AtomicU64, Ordering, fence};

#[derive(Default)]
pub struct StepCount(AtomicU64);

impl StepCount {
    #[cfg(not(loom))]
    pub const fn new() -> StepCount {
        StepCount(AtomicU64::new(0))
    }

    /// It comes after this thread's earlier stores, and before its later ones.
    #[inline]
    pub fn step(&self) {
        self.0.fetch_add(1, Ordering::Release);
        fence(Ordering::Release);
    }

    /// It comes after this thread's earlier loads, and before its later ones.
    #[inline]
    pub fn get(&self) -> u64 {
        // Pairs with the fence in `step`: if we have seen a store, we see the step before it.
        fence(Ordering::Acquire);
        // Acquires the release in `step`.
        self.0.load(Ordering::Acquire)
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;
    use crate::sync::race;

    #[test]
    fn memory_is_as_the_count_says_if_that_has_stood_still() {
        race(
            |(count, data): &(StepCount, AtomicU64)| {
                count.step();
                data.store(2, Ordering::Relaxed);
                count.step();
            },
            |(count, data)| [count.get(), data.load(Ordering::Relaxed), count.get()],
            |(), [before, data, after]| before != after || before == 1 || data == before,
        );
    }
}
