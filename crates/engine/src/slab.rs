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

pub struct Slab<T> {
    entries: Vec<(Id, Option<T>)>,
    free: Vec<u32>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Slab { entries: Vec::new(), free: Vec::new() }
    }
}

impl<T> Slab<T> {
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Id {
        let index = self.free.pop().unwrap_or_else(|| self.grow());
        let (id, entry) = &mut self.entries[index as usize];
        // The entry is empty, and there is no need for code that would drop its value.
        std::mem::forget(entry.replace(value));
        *id
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        let index = self.entries.len() as u32;
        self.entries.push((Id(index.into()), None));
        index
    }

    #[inline(always)]
    pub fn remove(&mut self, id: Id) -> T {
        let (current, entry) = &mut self.entries[id.index() as usize];
        assert!(*current == id);
        current.0 = id.0.wrapping_add(1 << 32);
        self.free.push(id.index());
        entry.take().expect("the entry is in use")
    }

    /// The entry that lives at an index now.
    #[inline(always)]
    pub fn at(&mut self, index: u32) -> Option<(Id, &mut T)> {
        let (id, entry) = self.entries.get_mut(index as usize)?;
        Some((*id, entry.as_mut()?))
    }

    #[inline(always)]
    pub fn get(&mut self, id: Id) -> Option<&mut T> {
        self.at(id.index()).and_then(|(current, entry)| (current == id).then_some(entry))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        self.entries.iter().filter_map(|(id, entry)| Some((*id, entry.as_ref()?)))
    }
}

impl<T> Index<Id> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: Id) -> &T {
        self.entries[id.index() as usize].1.as_ref().expect("the entry is in use")
    }
}

impl<T> IndexMut<Id> for Slab<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id) -> &mut T {
        self.entries[id.index() as usize].1.as_mut().expect("the entry is in use")
    }
}
