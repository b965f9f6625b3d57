//! A lock-free queue of cells, with many writers and one reader.
//!
//! A writer fills a cell that it holds and publishes it with one compare-and-swap, so a writer that
//! is stopped or killed anywhere blocks nobody. The reader takes the whole list at once.

use rankwire_sys::memory::Shareable;
use rankwire_sys::sync::{AtomicU32, Ordering, UnsafeCell};

use crate::Header;

pub const INLINE: usize = 216;

#[repr(C)]
pub struct Body {
    pub header: Header,
    pub len: u32,
    /// The owner's block that holds the payload, if it is longer than `INLINE`.
    pub block: u16,
    /// If not zero, later frames from this sender are in the receiver's ring `ring - 1`.
    pub ring: u16,
    pub inline: [u8; INLINE],
}

#[repr(C, align(256))]
pub struct Cell {
    /// The cell published before this one, plus one.
    link: AtomicU32,
    pub body: UnsafeCell<Body>,
}

// SAFETY: a queue passes each cell from one holder to the next.
unsafe impl Sync for Cell {}
// SAFETY: integers in an atomic and a cell.
unsafe impl Shareable for Cell {}

/// Holds the newest cell's index plus one, so that all zeroes is an empty queue.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Queue(AtomicU32);

// SAFETY: an atomic integer.
unsafe impl Shareable for Queue {}

impl Queue {
    /// Hands a cell that the caller holds to the queue's reader.
    pub fn push(&self, cells: &[Cell], index: u32) {
        // Guessing "empty" fetches the line once, for writing.
        let mut newest = 0;
        loop {
            cells[index as usize].link.store(newest, Ordering::Relaxed);
            // Releases the cell to the acquire in `take_all`.
            match self.0.compare_exchange(newest, index + 1, Ordering::Release, Ordering::Relaxed) {
                Ok(_) => return,
                Err(found) => newest = found,
            }
        }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.load(Ordering::Relaxed) == 0
    }

    /// Appends the index of every queued cell, newest first. The caller then holds those cells.
    pub fn take_all(&self, cells: &[Cell], taken: &mut Vec<u32>) {
        let mut next = self.0.swap(0, Ordering::Acquire);
        while let Some(index) = next.checked_sub(1) {
            taken.push(index);
            next = cells[index as usize].link.load(Ordering::Relaxed);
        }
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use loom::sync::Arc;

    use super::*;

    #[test]
    fn two_writers_keep_their_order_and_lose_nothing() {
        let mut checker = loom::model::Builder::new();
        checker.preemption_bound = Some(3);
        checker.check(|| {
            let empty = || Body { header: [0; 3], len: 0, block: 0, ring: 0, inline: [0; INLINE] };
            let cell = |_| Cell { link: AtomicU32::new(0), body: UnsafeCell::new(empty()) };
            let shared = Arc::new((Queue::default(), (0..4).map(cell).collect::<Vec<_>>()));
            let writers = [0, 2].map(|first| {
                let shared = shared.clone();
                loom::thread::spawn(move || {
                    for index in first..first + 2 {
                        // SAFETY: this thread holds the cell; loom checks that.
                        shared.1[index as usize].body.with_mut(|body| unsafe { (*body).len = index + 10 });
                        shared.0.push(&shared.1, index);
                    }
                })
            });
            let mut seen = Vec::new();
            let mut drain = || {
                let mut taken = Vec::new();
                shared.0.take_all(&shared.1, &mut taken);
                // SAFETY: the queue has passed these cells to us; loom checks that.
                let read = |&index: &u32| shared.1[index as usize].body.with(|body| unsafe { (*body).len });
                seen.extend(taken.iter().rev().map(read));
            };
            drain();
            drain();
            writers.into_iter().for_each(|writer| writer.join().unwrap());
            drain();
            let (first, second): (Vec<u32>, Vec<u32>) = seen.iter().partition(|&&len| len < 12);
            assert_eq!((first, second), (vec![10, 11], vec![12, 13]));
        });
    }
}
