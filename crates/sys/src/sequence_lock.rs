//! A sequence lock for one writer at a time. What it guards must be atomic, and may be relaxed.

use crate::sync::{AtomicU32, Ordering, fence};

/// Odd during a change.
#[derive(Default)]
pub struct SequenceLock(AtomicU32);

impl SequenceLock {
    /// `None` if a change may have disturbed the copy.
    #[inline(always)]
    pub fn read<R>(&self, copy: impl FnOnce() -> R) -> Option<R> {
        // Acquires the release at the end of `write`.
        let version = self.0.load(Ordering::Acquire);
        let value = copy();
        // Pairs with the fence in `write`: if we have seen part of a change, we see that it has begun.
        fence(Ordering::Acquire);
        (self.0.load(Ordering::Relaxed) == version && version & 1 == 0).then_some(value)
    }

    #[inline(always)]
    pub fn write(&self, change: impl FnOnce()) {
        let version = self.0.load(Ordering::Relaxed);
        self.0.store(version.wrapping_add(1), Ordering::Relaxed);
        fence(Ordering::Release);
        change();
        self.0.store(version.wrapping_add(2), Ordering::Release);
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;
    use crate::sync::race;

    #[test]
    fn a_reader_sees_all_of_a_change_or_none() {
        race(
            |(lock, words): &(SequenceLock, [AtomicU32; 2])| {
                lock.write(|| words.iter().for_each(|word| word.store(1, Ordering::Relaxed)))
            },
            |(lock, words)| lock.read(|| words.each_ref().map(|word| word.load(Ordering::Relaxed))),
            |(), copy| copy.is_none_or(|[first, second]| first == second),
        );
    }
}
