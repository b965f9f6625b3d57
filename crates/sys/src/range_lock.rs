//! A lock on ranges of bytes in shared memory, for short work that waits for nothing.
//!
//! The bytes are cut into blocks, which are dealt out in turn to a few *stripes*. Each stripe is a
//! sequence lock. Work takes the stripes of all blocks that it touches, so two ranges that have a byte in
//! common have a stripe in common. All zeroes is a free lock, and it names no holder, so it stays
//! right in processes that are restored from a checkpoint.

use std::ops::Range;
use std::time::Duration;

use crate::memory::Shareable;
use crate::sync::{AtomicU32, AtomicU64, Ordering, Padded, fence, overwrite};

/// The bytes of a block. Work on so many takes about a microsecond, beside which taking a stripe costs little.
pub const BLOCK: usize = 16 << 10;
const STRIPES: usize = if cfg!(loom) { 2 } else { 8 };

/// A waiter's first pauses spin, each for twice as long, so that many waiters seldom disturb the holder.
const SPINS: u32 = 8;
/// Then the holder has probably lost its core. After this many pauses it is probably stopped.
const YIELDS: u32 = 1000;
const NAP: Duration = Duration::from_micros(100);
/// Further attempts to read without the lock, before a reader supposes that writers will always disturb it.
const PEEKS: u32 = if cfg!(loom) { 1 } else { 4 };

#[derive(Default)]
#[repr(C)]
pub struct RangeLock([Padded<Stripe>; STRIPES]);

// SAFETY: it holds only atomic integers.
unsafe impl Shareable for RangeLock {}

#[derive(Default)]
#[repr(C)]
pub struct Stripe {
    /// It counts takings and releases, so it is odd while the stripe is held.
    sequence: AtomicU64,
    /// Somebody has waited long. It is only a hint.
    is_wanted: AtomicU32,
}

/// In each call, a waiter asks `is_futile` now and then, for the holder may have died. If it is, the
/// call does nothing and returns `None`.
impl RangeLock {
    /// The stripe that guards all these bytes, if they lie in one block.
    #[inline(always)]
    pub fn stripe(&self, offset: usize, len: usize) -> Option<&Stripe> {
        (offset % BLOCK + len <= BLOCK).then(|| &*self.0[offset / BLOCK % STRIPES])
    }

    /// Does work that no other work on any of these bytes overlaps.
    #[inline]
    pub fn hold<R>(
        &self,
        bytes: Range<usize>,
        is_futile: impl Fn() -> bool,
        work: impl FnOnce() -> R,
    ) -> Option<R> {
        let first = bytes.start / BLOCK;
        let blocks = (bytes.end.div_ceil(BLOCK) - first).min(STRIPES);
        // A bit for each stripe, from the first block's on and round again.
        let run = ((1u32 << blocks) - 1) << (first % STRIPES);
        let set = (run | run >> STRIPES) & ((1 << STRIPES) - 1);
        // All take their stripes in one order, so no two wait for each other.
        let taken = self.members(set).take_while(|stripe| stripe.take(&is_futile)).count();
        let result = (taken == set.count_ones() as usize).then(work);
        let mut is_wanted = false;
        for stripe in self.members(set).take(taken) {
            is_wanted |= stripe.take_hint();
            stripe.release();
        }
        // A loop of long work is nearly always inside when it loses its core, and would starve the waiter.
        if is_wanted {
            std::thread::yield_now();
        }
        result
    }

    /// The stripes whose bits are set, in ascending order.
    #[inline(always)]
    fn members(&self, mut set: u32) -> impl Iterator<Item = &Stripe> {
        std::iter::from_fn(move || {
            let stripe = self.0.get(set.trailing_zeros() as usize)?;
            set &= set - 1;
            Some(&**stripe)
        })
    }
}

impl Stripe {
    /// [`RangeLock::hold`] for a few instructions of work.
    #[inline(always)]
    pub fn hold<R>(&self, is_futile: impl Fn() -> bool, work: impl FnOnce() -> R) -> Option<R> {
        if !self.take(is_futile) {
            return None;
        }
        let result = work();
        self.release();
        Some(result)
    }

    /// Returns a `copy` that no holder has disturbed. As a rule it writes nothing, so those who poll keep
    /// neither each other nor a writer waiting.
    #[inline(always)]
    pub fn read<R>(&self, is_futile: impl Fn() -> bool, copy: impl Fn() -> R) -> Option<R> {
        match self.peek(&copy) {
            None => self.wait_and_read(is_futile, copy),
            value => value,
        }
    }

    #[inline(always)]
    fn peek<R>(&self, copy: impl Fn() -> R) -> Option<R> {
        // Acquires the release in `release`.
        let before = self.sequence.load(Ordering::Acquire);
        let value = copy();
        // Pairs with the fence in `try_take`: if we have seen a holder's store, we see that it has come.
        fence(Ordering::Acquire);
        (before.is_multiple_of(2) && self.sequence.load(Ordering::Relaxed) == before).then_some(value)
    }

    #[cold]
    #[inline(never)]
    fn wait_and_read<R>(&self, is_futile: impl Fn() -> bool, copy: impl Fn() -> R) -> Option<R> {
        let retry = |pauses| {
            pause(pauses);
            self.peek(&copy)
        };
        (0..PEEKS).find_map(retry).or_else(|| self.hold(is_futile, &copy))
    }

    #[inline(always)]
    fn try_take(&self) -> bool {
        // Acquires the release in `release`.
        let is_ours = self.sequence.fetch_or(1, Ordering::Acquire) & 1 == 0;
        fence(Ordering::Release);
        is_ours
    }

    #[inline(always)]
    fn take(&self, is_futile: impl Fn() -> bool) -> bool {
        self.try_take() || self.wait_and_take(is_futile)
    }

    #[cold]
    #[inline(never)]
    fn wait_and_take(&self, is_futile: impl Fn() -> bool) -> bool {
        let mut pauses = 0u32;
        loop {
            pause(pauses);
            pauses = pauses.saturating_add(1);
            if self.sequence.load(Ordering::Relaxed).is_multiple_of(2) && self.try_take() {
                return true;
            }
            if pauses >= SPINS {
                if is_futile() {
                    return false;
                }
                self.is_wanted.store(1, Ordering::Relaxed);
            }
        }
    }

    #[inline(always)]
    fn take_hint(&self) -> bool {
        self.is_wanted.load(Ordering::Relaxed) != 0 && self.is_wanted.swap(0, Ordering::Relaxed) != 0
    }

    #[inline(always)]
    fn release(&self) {
        // Nobody else changes an odd count, so this needs no atomic addition.
        overwrite(&self.sequence, self.sequence.load(Ordering::Relaxed).wrapping_add(1), Ordering::Release);
    }
}

#[cold]
fn pause(earlier: u32) {
    #[cfg(loom)]
    loom::thread::yield_now();
    match earlier {
        _ if cfg!(loom) => {}
        ..SPINS => (0..1 << earlier).for_each(|_| std::hint::spin_loop()),
        SPINS..YIELDS => std::thread::yield_now(),
        YIELDS.. => std::thread::sleep(NAP),
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_holder_keeps_out_exactly_the_ranges_that_share_a_stripe_with_its_own() {
        let ends = (0..=2 * STRIPES).flat_map(|block| [0, 1].map(|byte| block * BLOCK + byte));
        let ranges = ends.clone().flat_map(|start| ends.clone().map(move |end| start..end));
        let lock = RangeLock::default();
        for held in ranges.filter(|range| !range.is_empty()) {
            let is_held = |block: usize| {
                (held.start / BLOCK..=(held.end - 1) / BLOCK).any(|other| other % STRIPES == block)
            };
            let outcome = lock.hold(
                held.clone(),
                || true,
                || {
                    for block in 0..STRIPES {
                        let stripe = lock.stripe((block + STRIPES + 1) * BLOCK - 8, 8).unwrap();
                        assert_eq!(stripe.hold(|| true, || ()).is_none(), is_held(block), "{held:?}");
                        assert_eq!(stripe.read(|| true, || ()).is_none(), is_held(block), "{held:?}");
                    }
                    // One that gives up halfway must release what it has, or the next round fails.
                    assert!(lock.hold(0..usize::MAX, || true, || ()).is_none());
                },
            );
            assert!(outcome.is_some(), "{held:?}");
        }
        assert!(lock.stripe(BLOCK - 7, 8).is_none());
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use loom::sync::Arc;
    use loom::thread;

    use super::*;
    use crate::sync::UnsafeCell;

    /// One element in each of three blocks. The first and the last have the same stripe.
    #[derive(Default)]
    struct Window {
        lock: RangeLock,
        elements: [UnsafeCell<u32>; 3],
    }

    impl Window {
        /// Loom fails the test if this is not ordered with every other access to the element.
        fn increment(&self, block: usize) -> u32 {
            // SAFETY: as loom checks.
            self.elements[block].with_mut(|element| unsafe { element.replace(*element + 1) })
        }

        fn fetch_and_add(&self, block: usize) -> u32 {
            self.lock.stripe(block * BLOCK, 4).unwrap().hold(|| false, || self.increment(block)).unwrap()
        }

        fn accumulate(&self, blocks: Range<usize>) {
            let bytes = blocks.start * BLOCK..(blocks.end - 1) * BLOCK + 4;
            self.lock.hold(bytes, || false, || blocks.for_each(|block| _ = self.increment(block))).unwrap();
        }
    }

    fn race(first: fn(&Window), second: fn(&Window), totals: [u32; 3]) {
        loom::model(move || {
            let window = Arc::new(Window::default());
            let shared = window.clone();
            let other = thread::spawn(move || first(&shared));
            second(&window);
            other.join().unwrap();
            assert_eq!([0, 1, 2].map(|block| window.fetch_and_add(block)), totals);
        });
    }

    #[test]
    fn two_single_updates_lose_nothing() {
        race(|window| _ = window.fetch_and_add(1), |window| _ = window.fetch_and_add(1), [0, 2, 0]);
    }

    #[test]
    fn single_updates_within_a_long_one_lose_nothing() {
        race(
            |window| window.accumulate(0..3),
            |window| _ = [1, 2].map(|at| window.fetch_and_add(at)),
            [1, 2, 2],
        );
    }

    #[test]
    fn long_updates_that_meet_the_stripes_in_opposite_orders_lose_nothing() {
        race(|window| window.accumulate(0..2), |window| window.accumulate(1..3), [1, 2, 1]);
    }

    #[test]
    fn a_reader_sees_both_halves_of_an_element_or_neither() {
        loom::model(|| {
            let shared = Arc::new((RangeLock::default(), [0, 0].map(AtomicU32::new)));
            let theirs = shared.clone();
            let writer = thread::spawn(move || {
                let (lock, halves) = &*theirs;
                lock.hold(0..8, || false, || halves.iter().for_each(|half| half.store(1, Ordering::Relaxed)));
            });
            let (lock, halves) = &*shared;
            let copy = || halves.each_ref().map(|half| half.load(Ordering::Relaxed));
            let [low, high] = lock.stripe(0, 8).unwrap().read(|| false, copy).unwrap();
            assert_eq!(low, high);
            writer.join().unwrap();
        });
    }
}
