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

#[cfg(not(loom))]
const _: () = assert!(size_of::<Cell>() == 256);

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

    /// Sets `taken` to the index of every queued cell, newest first. The caller then holds those cells.
    pub fn take_all(&self, cells: &[Cell], taken: &mut Vec<u32>) {
        // After a panic it may still list cells of another queue.
        taken.clear();
        // Acquires the release in `push`: of every writer, for their exchanges form one chain.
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
    use loom::thread;
    use rankwire_sys::doorbell::Doorbell;

    use super::*;

    struct Shared {
        cells: Vec<Cell>,
        inbox: Queue,
        returned: Queue,
        bells: [Doorbell; 2],
    }

    impl Shared {
        fn send(&self, index: u32, value: u32) {
            // SAFETY: this thread holds the cell; loom checks that.
            self.cells[index as usize].body.with_mut(|body| unsafe { (*body).len = value });
            self.inbox.push(&self.cells, index);
        }

        /// The cells in a queue and their values, oldest first.
        fn drain(&self, queue: &Queue) -> Vec<(u32, u32)> {
            let mut taken = Vec::new();
            queue.take_all(&self.cells, &mut taken);
            // SAFETY: the queue has passed these cells to us; loom checks that.
            let read = |index: u32| self.cells[index as usize].body.with(|body| unsafe { (*body).len });
            taken.into_iter().rev().map(|index| (index, read(index))).collect()
        }
    }

    fn check(model: fn(Arc<Shared>)) {
        rankwire_sys::sync::check_model(move || {
            let empty = || Body { header: [0; 3], len: 0, block: 0, ring: 0, inline: [0; INLINE] };
            let cell = |_| Cell { link: AtomicU32::new(0), body: UnsafeCell::new(empty()) };
            let (inbox, returned, bells) = Default::default();
            model(Arc::new(Shared { cells: (0..4).map(cell).collect(), inbox, returned, bells }));
        });
    }

    #[test]
    fn two_writers_keep_their_order_and_lose_nothing() {
        check(|shared| {
            let writers = [0, 2].map(|first| {
                let shared = shared.clone();
                thread::spawn(move || (first..first + 2).for_each(|index| shared.send(index, index + 10)))
            });
            let mut seen = shared.drain(&shared.inbox);
            seen.extend(shared.drain(&shared.inbox));
            writers.into_iter().for_each(|writer| writer.join().unwrap());
            seen.extend(shared.drain(&shared.inbox));
            // Stable, so each writer's cells stay in the order in which they came.
            seen.sort_by_key(|&(index, _)| index / 2);
            assert_eq!(seen, [(0, 10), (1, 11), (2, 12), (3, 13)]);
        });
    }

    /// The same index returns to the head of the inbox, where the other writer may have seen it before.
    #[test]
    fn a_cell_that_comes_round_again_misleads_no_other_writer() {
        check(|shared| {
            shared.send(0, 10);
            let theirs = shared.clone();
            let writer = thread::spawn(move || theirs.send(1, 11));
            let mut seen = shared.drain(&shared.inbox);
            shared.send(0, 12);
            writer.join().unwrap();
            seen.extend(shared.drain(&shared.inbox));
            seen.sort_by_key(|&(index, _)| index);
            assert_eq!(seen, [(0, 10), (0, 12), (1, 11)]);
        });
    }

    #[test]
    fn a_cell_goes_back_and_forth_between_sleepers() {
        check(|shared| {
            let theirs = shared.clone();
            rankwire_sys::sync::LIGHT_IS_A_FENCE.set(false);
            let owner = thread::spawn(move || {
                for value in [10, 11] {
                    theirs.send(0, value);
                    theirs.bells[1].ring_lightly();
                    theirs.bells[0].sleep_until(true, || !theirs.returned.is_empty());
                    assert_eq!(theirs.drain(&theirs.returned), [(0, value)]);
                }
            });
            for value in [10, 11] {
                shared.bells[1].sleep_until(false, || !shared.inbox.is_empty());
                assert_eq!(shared.drain(&shared.inbox), [(0, value)]);
                shared.returned.push(&shared.cells, 0);
                shared.bells[0].ring_for_room();
            }
            owner.join().unwrap();
        });
    }
}
