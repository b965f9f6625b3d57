//! A table whose entries are named by index and generation, so that a stale name finds nothing.

use std::ops::{Index, IndexMut};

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
        self.remove_if(id.index(), |current, _| current == id).expect("the entry is in use")
    }

    /// Removes the entry that lives at an index now, if it is `wanted`.
    #[inline(always)]
    pub fn remove_if(&mut self, index: u32, wanted: impl FnOnce(Id, &T) -> bool) -> Option<T> {
        let entry = self.entries.get_mut(index as usize)?;
        let value = entry.value.take_if(|value| wanted(entry.id, value))?;
        entry.id.0 = entry.id.0.wrapping_add(1 << 32);
        entry.next = std::mem::replace(&mut self.free, index);
        Some(value)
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

impl<T> Index<Id> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: Id) -> &T {
        self.entries[id.index() as usize].value.as_ref().expect("the entry is in use")
    }
}

impl<T> IndexMut<Id> for Slab<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id) -> &mut T {
        self.entries[id.index() as usize].value.as_mut().expect("the entry is in use")
    }
}
