//! Handles, and the objects that they stand for.
//!
//! A handle is a tag and an index. Each table has a range of tags, through which an index moves as
//! it is reused. So a handle of another kind, or one that was freed, finds nothing.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::{Deref, Range};
use std::sync::{Mutex, OnceLock};

use rankwire_mpi::{Result, ensure};
pub use rankwire_sys::mutex::lock;
use rankwire_sys::pinning::{Entry, Shared};
pub use rankwire_sys::pinning::{Ref, keep_all_unfamiliar};

const INDEX_BITS: u32 = 24;
/// The entries in the table itself. Each chunk doubles their number, and none ever moves.
const FIRST_ENTRIES: usize = 64;
const CHUNKS: usize = (INDEX_BITS - FIRST_ENTRIES.ilog2()) as usize;
/// An index rests until this many others are free, so that a stale handle stays stale for long.
const QUARANTINE: usize = 60;

#[derive(Default)]
struct Counts {
    handle: u32,
    reuses: u32,
    /// The copies of the handle that the program has yet to free.
    users: u32,
    /// The [`Held`] references.
    holders: u32,
}

impl Counts {
    fn is_live(&self) -> bool {
        self.users > 0 || self.holders > 0
    }
}

/// The counts of each index that has been used, and the indices that are free again, oldest first.
struct Allocations {
    counts: Vec<Counts>,
    free: VecDeque<usize>,
}

impl Allocations {
    fn of_live(&mut self, handle: u32) -> Option<&mut Counts> {
        self.counts.get_mut(index_of(handle)).filter(|counts| counts.handle == handle && counts.is_live())
    }
}

/// Looking an object up takes no lock.
pub struct Table<T> {
    tags: Range<u32>,
    /// Most programs need no more, and find one with a single load.
    first: [Entry<T>; FIRST_ENTRIES],
    chunks: [OnceLock<Box<[Entry<T>]>>; CHUNKS],
    allocations: Mutex<Allocations>,
}

fn index_of(handle: u32) -> usize {
    handle as usize % (1 << INDEX_BITS)
}

/// The chunk that an index beyond the first entries is in, and its place there.
#[inline(always)]
fn locate(index: usize) -> (usize, usize) {
    let power = index.ilog2();
    ((power - FIRST_ENTRIES.ilog2()) as usize, index ^ (1 << power))
}

impl<T: Send + Sync> Table<T> {
    pub const fn new(tags: Range<u32>) -> Self {
        let allocations = Mutex::new(Allocations { counts: Vec::new(), free: VecDeque::new() });
        let mut first = [const { Entry::vacant(0) }; FIRST_ENTRIES];
        first[0] = Entry::vacant(!0);
        Table { tags, first, chunks: [const { OnceLock::new() }; CHUNKS], allocations }
    }

    /// Whether the handle is of this kind, live or not.
    pub fn has_kind_of(&self, handle: u32) -> bool {
        self.tags.contains(&(handle >> INDEX_BITS))
    }

    #[inline(always)]
    fn entry(&self, handle: u32) -> Option<&Entry<T>> {
        let index = index_of(handle);
        if index < FIRST_ENTRIES {
            return Some(&self.first[index]);
        }
        let (chunk, place) = locate(index);
        self.chunks[chunk].get()?.get(place)
    }

    #[inline(always)]
    pub fn get(&'static self, handle: u32) -> Option<Ref<T>> {
        self.get_if_familiar(handle).or_else(|| self.get_shared(handle).map(Shared::into_ref))
    }

    /// It finds only an object that this thread has used often. If it does not, call [`Table::get`] next.
    #[inline(always)]
    pub fn get_if_familiar(&'static self, handle: u32) -> Option<Ref<T>> {
        self.entry(handle)?.get_own(handle)
    }

    /// The same for a brief look, at less cost still.
    #[inline(always)]
    pub fn peek<R>(&'static self, handle: u32, look: impl FnOnce(&T) -> Option<R>) -> Option<R> {
        self.entry(handle)?.peek(handle, look)
    }

    #[inline(never)]
    fn get_shared(&'static self, handle: u32) -> Option<Shared<T>> {
        self.entry(handle)?.get_shared(handle)
    }

    pub fn insert(&self, object: T) -> Result<u32> {
        let mut allocations = lock(&self.allocations);
        let handle = self.allocate(&mut allocations)?;
        self.entry(handle).expect("a new handle has an entry").fill(handle, object);
        Ok(handle)
    }

    /// A handle that finds nothing until it is filled.
    pub fn reserve(&self) -> Result<u32> {
        self.allocate(&mut lock(&self.allocations))
    }

    fn allocate(&self, allocations: &mut Allocations) -> Result<u32> {
        let rested = (allocations.free.len() > QUARANTINE).then(|| allocations.free.pop_front()).flatten();
        let index = rested.unwrap_or(allocations.counts.len());
        ensure!(index < 1 << INDEX_BITS, NoMem, "{index} objects of this kind exist already");
        if rested.is_none() {
            allocations.counts.push(Counts::default());
        }
        let counts = &mut allocations.counts[index];
        let handle = (self.tags.start + counts.reuses % self.tags.len() as u32) << INDEX_BITS | index as u32;
        *counts = Counts { handle, reuses: counts.reuses.wrapping_add(1), users: 1, holders: 0 };
        if index >= FIRST_ENTRIES {
            let (chunk, _) = locate(index);
            self.chunks[chunk]
                .get_or_init(|| (0..FIRST_ENTRIES << chunk).map(|_| Entry::vacant(0)).collect());
        }
        Ok(handle)
    }

    pub fn fill(&self, handle: u32, object: T) {
        let mut allocations = lock(&self.allocations);
        if let Some(entry) = allocations.of_live(handle).and(self.entry(handle)) {
            entry.fill(handle, object);
        }
    }

    /// Changes the counts of a live handle, and ends it when none is left. Its object goes with the last [`Ref`].
    fn recount(&'static self, handle: u32, change: impl FnOnce(&mut Counts) -> bool) -> bool {
        let mut allocations = lock(&self.allocations);
        let Some((counts, entry)) = allocations.of_live(handle).zip(self.entry(handle)) else { return false };
        let changed = change(counts);
        if !counts.is_live() {
            drop(allocations);
            entry.vacate(handle, move || lock(&self.allocations).free.push_back(index_of(handle)));
        }
        changed
    }

    /// Ends one copy of the handle. Returns false if the program has freed them all before.
    pub fn free(&'static self, handle: u32) -> bool {
        self.recount(handle, |counts| counts.users.checked_sub(1).map(|fewer| counts.users = fewer).is_some())
    }

    /// Keeps the object and its handle alive after the program has freed it.
    pub fn hold(&'static self, handle: u32) -> Option<Held<T>> {
        let object = self.get_shared(handle)?;
        let count = |counts: &mut Counts| {
            counts.holders += 1;
            true
        };
        self.recount(handle, count).then(|| Held { table: self, object })
    }
}

pub struct Held<T: Send + Sync + 'static> {
    table: &'static Table<T>,
    object: Shared<T>,
}

impl<T: Send + Sync> Held<T> {
    pub fn handle(&self) -> u32 {
        self.object.handle
    }

    /// Gives the program another copy of the handle to free.
    pub fn lend(&self) -> u32 {
        self.table.recount(self.handle(), |counts| {
            counts.users += 1;
            true
        });
        self.handle()
    }
}

impl<T: Send + Sync> Clone for Held<T> {
    fn clone(&self) -> Self {
        self.table.hold(self.handle()).expect("this one keeps the handle alive")
    }
}

impl<T: Send + Sync> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T: Send + Sync> Drop for Held<T> {
    fn drop(&mut self) {
        self.table.recount(self.handle(), |counts| {
            counts.holders -= 1;
            true
        });
    }
}
