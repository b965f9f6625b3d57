//! Handles, and the objects that they stand for.
//!
//! A handle is a tag and an index. Each table has a range of tags, through which an index moves as
//! it is reused. So a handle of another kind, or one that was freed, finds nothing.

use std::collections::VecDeque;
use std::ops::{Deref, Range};
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rankwire_mpi::{Result, ensure};

const INDEX_BITS: u32 = 24;
/// The entries in the table itself. Each chunk doubles their number, and none ever moves.
const FIRST_ENTRIES: usize = 64;
const CHUNKS: usize = (INDEX_BITS - FIRST_ENTRIES.ilog2()) as usize;
/// An index rests until this many others are free, so that a stale handle stays stale for long.
const QUARANTINE: usize = 60;

/// A panic ends the process, so no lock is ever found poisoned.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Entry<T> {
    /// If it is vacant, one with another index. So no lookup gets as far as the object, not even of `MPI_FILE_NULL`.
    handle: AtomicU32,
    /// From a box, or null.
    object: AtomicPtr<T>,
}

impl<T> Entry<T> {
    /// For any index but 0.
    const fn vacant() -> Self {
        Entry { handle: AtomicU32::new(0), object: AtomicPtr::new(ptr::null_mut()) }
    }
}

#[derive(Default)]
struct Counts {
    reuses: u32,
    /// The copies of the handle that the program has yet to free.
    users: u32,
    /// The [`Held`] references.
    holders: u32,
}

struct Books {
    counts: Vec<Counts>,
    free: VecDeque<usize>,
}

/// Looking an object up takes no lock.
pub struct Table<T> {
    tags: Range<u32>,
    /// Most programs need no more, and find one with a single load.
    first: [Entry<T>; FIRST_ENTRIES],
    chunks: [OnceLock<Box<[Entry<T>]>>; CHUNKS],
    books: Mutex<Books>,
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
        let books = Mutex::new(Books { counts: Vec::new(), free: VecDeque::new() });
        let mut first = [const { Entry::vacant() }; FIRST_ENTRIES];
        first[0].handle = AtomicU32::new(!0);
        Table { tags, first, chunks: [const { OnceLock::new() }; CHUNKS], books }
    }

    /// Whether the handle is of this kind, live or not.
    pub fn has_kind_of(&self, handle: u32) -> bool {
        self.tags.contains(&(handle >> INDEX_BITS))
    }

    #[inline(always)]
    fn entry(&self, handle: u32) -> Option<&Entry<T>> {
        let entry = self.first.get(index_of(handle)).or_else(|| {
            let (chunk, place) = locate(index_of(handle));
            self.chunks[chunk].get()?.get(place)
        })?;
        (entry.handle.load(Ordering::Relaxed) == handle).then_some(entry)
    }

    #[inline(always)]
    pub fn get(&'static self, handle: u32) -> Option<Ref<T>> {
        // SAFETY: it acquires the box that `fill` released. That lives until the handle is freed, and
        // a program must not free a handle that a call is still using.
        let object = unsafe { self.entry(handle)?.object.load(Ordering::Acquire).as_ref() }?;
        Some(Ref { handle, object })
    }

    pub fn insert(&self, object: T) -> Result<u32> {
        let handle = self.reserve()?;
        self.fill(handle, object);
        Ok(handle)
    }

    /// A handle that finds nothing until it is filled.
    pub fn reserve(&self) -> Result<u32> {
        let mut books = lock(&self.books);
        let rested = (books.free.len() > QUARANTINE).then(|| books.free.pop_front()).flatten();
        let index = rested.unwrap_or(books.counts.len());
        ensure!(index < 1 << INDEX_BITS, NoMem, "{index} objects of this kind exist already");
        if rested.is_none() {
            books.counts.push(Counts::default());
        }
        let counts = &mut books.counts[index];
        let handle = (self.tags.start + counts.reuses % self.tags.len() as u32) << INDEX_BITS | index as u32;
        *counts = Counts { reuses: counts.reuses.wrapping_add(1), users: 1, holders: 0 };
        let entry = self.first.get(index).unwrap_or_else(|| {
            let (chunk, place) = locate(index);
            let vacancies = || (0..FIRST_ENTRIES << chunk).map(|_| Entry::vacant()).collect();
            &self.chunks[chunk].get_or_init(vacancies)[place]
        });
        entry.handle.store(handle, Ordering::Relaxed);
        Ok(handle)
    }

    pub fn fill(&self, handle: u32, object: T) {
        if let Some(entry) = self.entry(handle) {
            entry.object.store(Box::into_raw(Box::new(object)), Ordering::Release);
        }
    }

    /// Changes the counts of a live handle, and drops its object when none is left.
    fn recount(&self, handle: u32, change: impl FnOnce(&mut Counts) -> bool) -> bool {
        let mut books = lock(&self.books);
        let Some(entry) = self.entry(handle).filter(|_| self.has_kind_of(handle)) else { return false };
        let counts = &mut books.counts[index_of(handle)];
        let changed = change(counts);
        if counts.users == 0 && counts.holders == 0 {
            entry.handle.store(!handle, Ordering::Relaxed);
            let object = entry.object.swap(ptr::null_mut(), Ordering::Acquire);
            books.free.push_back(index_of(handle));
            // Dropping the object may free other handles.
            drop(books);
            if !object.is_null() {
                // SAFETY: it came from a box, and the entry no longer leads to it.
                drop(unsafe { Box::from_raw(object) });
            }
        }
        changed
    }

    /// Ends one copy of the handle. Returns false if the program has freed them all before.
    pub fn free(&self, handle: u32) -> bool {
        self.recount(handle, |counts| counts.users.checked_sub(1).map(|fewer| counts.users = fewer).is_some())
    }

    /// Keeps the object and its handle alive after the program has freed it.
    pub fn hold(&'static self, object: Ref<T>) -> Held<T> {
        self.recount(object.handle, |counts| {
            counts.holders += 1;
            true
        });
        Held { table: self, object }
    }
}

/// An object, for the length of the call that was given its handle.
pub struct Ref<T: 'static> {
    pub handle: u32,
    pub object: &'static T,
}

impl<T> Clone for Ref<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ref<T> {}

impl<T> Deref for Ref<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.object
    }
}

pub struct Held<T: Send + Sync + 'static> {
    table: &'static Table<T>,
    object: Ref<T>,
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
        self.table.hold(self.object)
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Another thread may be filling or emptying it between a lookup's two loads.
    #[test]
    fn no_handle_matches_a_vacant_entry() {
        let table = Table::new(4..8);
        assert!([0, 1, !0].iter().all(|&handle| table.entry(handle).is_none()));
        let handle = table.insert(()).unwrap();
        assert!(table.entry(handle).is_some());
        table.recount(handle, |counts| std::mem::take(&mut counts.users) > 0);
        assert!([0, handle, !handle].iter().all(|&handle| table.entry(handle).is_none()));
    }
}
