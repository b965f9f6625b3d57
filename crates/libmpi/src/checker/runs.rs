//! Which bytes a buffer has.

use std::collections::BTreeMap;
use std::ops::Range;

use rankwire_datatype::Buffer;

/// Ascending, and with no two that touch.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Runs(pub Vec<Range<usize>>);

impl Runs {
    /// Also says whether the buffer has any byte twice.
    pub fn of(buffer: &Buffer, origin: usize) -> (Runs, bool) {
        let mut all = Vec::new();
        buffer.for_each_strip(0..buffer.len(), |strip| {
            let starts = (0..strip.count).map(|run| origin.wrapping_add_signed(strip.offset_of(run)));
            all.extend(starts.map(|start| start..start.saturating_add(strip.len)));
        });
        all.sort_unstable_by_key(|run| run.start);
        let mut has_doubles = false;
        all.dedup_by(|next, last| {
            has_doubles |= next.start < last.end;
            (next.start <= last.end).then(|| last.end = last.end.max(next.end)).is_some()
        });
        (Runs(all), has_doubles)
    }

    pub fn one(run: Range<usize>) -> Runs {
        Runs(vec![run])
    }

    pub fn hull(&self) -> Range<usize> {
        self.0.first().zip(self.0.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }

    /// The first byte that both have.
    pub fn meet(&self, other: &Runs) -> Option<usize> {
        let (few, many) =
            if self.0.len() < other.0.len() { (&self.0, &other.0) } else { (&other.0, &self.0) };
        few.iter().find_map(|run| {
            let next = many.get(many.partition_point(|it| it.end <= run.start))?;
            (next.start < run.end).then(|| next.start.max(run.start))
        })
    }
}

/// Values that each have some runs, for finding those that share a byte with others.
pub struct Shelf<T> {
    /// By the logarithm of their hull's length, its start, and a number of their own.
    entries: BTreeMap<Key, (Runs, T)>,
    last_number: u64,
}

pub type Key = (u32, usize, u64);

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Shelf::new()
    }
}

impl<T> Shelf<T> {
    pub const fn new() -> Self {
        Shelf { entries: BTreeMap::new(), last_number: 0 }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn insert(&mut self, runs: Runs, value: T) -> Key {
        self.last_number += 1;
        let key = (runs.hull().len().max(1).ilog2(), runs.hull().start, self.last_number);
        self.entries.insert(key, (runs, value));
        key
    }

    pub fn remove(&mut self, key: Key) {
        self.entries.remove(&key);
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Runs, T)> {
        self.entries.values()
    }

    /// One of those that are `wanted` and share a byte with `runs`, and that byte.
    pub fn find(&self, runs: &Runs, wanted: impl Fn(&T) -> bool) -> Option<(&(Runs, T), usize)> {
        let (hull, mut least) = (runs.hull(), 0);
        while let Some((&(class, ..), _)) = self.entries.range((least, 0, 0)..).next() {
            let first = hull.start.saturating_sub(2usize.saturating_pow(class + 1));
            let mut near =
                self.entries.range((class, first, 0)..(class, hull.end, 0)).map(|(_, entry)| entry);
            if let Some(found) = near.find_map(|it| wanted(&it.1).then(|| Some((it, it.0.meet(runs)?)))?) {
                return Some(found);
            }
            least = class + 1;
        }
        None
    }
}
