//! A table whose entries are named by index and generation, so that a stale name finds nothing.

use std::ops::{Deref, DerefMut, Index, IndexMut};

/// The index (low half) and the generation (high half).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id(pub u64);

impl Id {
    #[inline(always)]
    pub fn index(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

const NONE: u32 = u32::MAX;
const IN_USE: &str = "the entry is in use";

struct Entry<T> {
    id: Id,
    /// While it is free, the next free one.
    next: u32,
    value: Option<T>,
}

pub struct Slab<T> {
    entries: Vec<Entry<T>>,
    free: u32,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Slab { entries: Vec::new(), free: NONE }
    }
}

impl<T> Slab<T> {
    /// The index that the next entry gets, if the table need not grow for it.
    #[inline(always)]
    pub fn vacancy(&self) -> Option<u32> {
        ((self.free as usize) < self.entries.len()).then_some(self.free)
    }

    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Id {
        let index = self.vacancy().unwrap_or_else(|| self.grow());
        let entry = &mut self.entries[index as usize];
        self.free = entry.next;
        // The entry is empty, and there is no need for code that would drop its value.
        std::mem::forget(entry.value.replace(value));
        entry.id
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        let index = self.entries.len() as u32;
        self.entries.push(Entry { id: Id(index.into()), next: NONE, value: None });
        index
    }

    #[inline(always)]
    pub fn remove(&mut self, id: Id) -> T {
        let entry = self.occupied(id.index()).expect(IN_USE);
        assert!(entry.id() == id, "{IN_USE}");
        entry.remove()
    }

    /// [`Slab::at`] for an entry that may then be removed.
    #[inline(always)]
    pub fn occupied(&mut self, index: u32) -> Option<Occupied<'_, T>> {
        let entry = self.entries.get_mut(index as usize)?;
        entry.value.is_some().then_some(Occupied { entry, free: &mut self.free })
    }

    /// The entry that lives at an index now.
    #[inline(always)]
    pub fn at(&mut self, index: u32) -> Option<(Id, &mut T)> {
        let entry = self.entries.get_mut(index as usize)?;
        Some((entry.id, entry.value.as_mut()?))
    }

    #[inline(always)]
    pub fn get(&mut self, id: Id) -> Option<&mut T> {
        self.at(id.index()).and_then(|(current, entry)| (current == id).then_some(entry))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        self.entries.iter().filter_map(|entry| Some((entry.id, entry.value.as_ref()?)))
    }
}

pub struct Occupied<'a, T> {
    entry: &'a mut Entry<T>,
    free: &'a mut u32,
}

impl<T> Occupied<'_, T> {
    #[inline(always)]
    pub fn id(&self) -> Id {
        self.entry.id
    }

    #[inline(always)]
    pub fn remove(self) -> T {
        let Occupied { entry, free } = self;
        let value = entry.value.take().expect(IN_USE);
        entry.next = std::mem::replace(free, entry.id.index());
        entry.id.0 = entry.id.0.wrapping_add(1 << 32);
        value
    }
}

impl<T> Deref for Occupied<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.entry.value.as_ref().expect(IN_USE)
    }
}

impl<T> DerefMut for Occupied<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        self.entry.value.as_mut().expect(IN_USE)
    }
}

impl<T> Index<Id> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: Id) -> &T {
        self.entries[id.index() as usize].value.as_ref().expect(IN_USE)
    }
}

impl<T> IndexMut<Id> for Slab<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id) -> &mut T {
        self.entries[id.index() as usize].value.as_mut().expect(IN_USE)
    }
}
