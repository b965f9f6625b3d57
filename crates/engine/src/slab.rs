//! A table whose entries are named by index and generation, so that a stale name finds nothing.

use std::ops::{Deref, DerefMut, Index, IndexMut};

/// The index (low half) and the generation (high half).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub u64);

impl Id {
    #[inline(always)]
    pub fn new(index: u32, generation: u32) -> Id {
        Id(u64::from(index) | u64::from(generation) << 32)
    }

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
    generation: u32,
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
    /// All indices lie below it.
    #[inline(always)]
    pub fn capacity(&self) -> usize {
        self.entries.len()
    }

    /// The entry that comes next, if the table need not grow for it.
    #[inline(always)]
    pub fn vacancy(&mut self) -> Option<Vacancy<'_, T>> {
        let entry = self.entries.get_mut(self.free as usize)?;
        Some(Vacancy { id: Id::new(self.free, entry.generation), entry, free: &mut self.free })
    }

    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Id {
        if self.free == NONE {
            self.grow();
        }
        self.vacancy().expect("an entry is free").fill(value)
    }

    #[cold]
    fn grow(&mut self) {
        self.free = self.entries.len() as u32;
        self.entries.push(Entry { generation: 0, next: NONE, value: None });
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
        entry.value.is_some().then_some(Occupied { entry, index, free: &mut self.free })
    }

    /// The entry that lives at an index now.
    #[inline(always)]
    pub fn at(&mut self, index: u32) -> Option<(Id, &mut T)> {
        let entry = self.entries.get_mut(index as usize)?;
        Some((Id::new(index, entry.generation), entry.value.as_mut()?))
    }

    #[inline(always)]
    pub fn get(&mut self, id: Id) -> Option<&mut T> {
        self.at(id.index()).and_then(|(current, entry)| (current == id).then_some(entry))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        (0..)
            .zip(&self.entries)
            .filter_map(|(index, it)| Some((Id::new(index, it.generation), it.value.as_ref()?)))
    }
}

pub struct Vacancy<'a, T> {
    pub id: Id,
    entry: &'a mut Entry<T>,
    free: &'a mut u32,
}

impl<T> Vacancy<'_, T> {
    #[inline(always)]
    pub fn fill(self, value: T) -> Id {
        *self.free = self.entry.next;
        // The entry is empty, and there is no need for code that would drop its value.
        std::mem::forget(self.entry.value.replace(value));
        self.id
    }
}

pub struct Occupied<'a, T> {
    entry: &'a mut Entry<T>,
    index: u32,
    free: &'a mut u32,
}

impl<T> Occupied<'_, T> {
    #[inline(always)]
    pub fn id(&self) -> Id {
        Id::new(self.index, self.entry.generation)
    }

    #[inline(always)]
    pub fn remove(self) -> T {
        self.vacate().expect(IN_USE)
    }

    /// Removes a value that has nothing to drop.
    #[inline(always)]
    pub fn forget(self) {
        std::mem::forget(self.vacate());
    }

    #[inline(always)]
    fn vacate(self) -> Option<T> {
        let Occupied { entry, index, free } = self;
        entry.next = std::mem::replace(free, index);
        entry.generation = entry.generation.wrapping_add(1);
        entry.value.take()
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
