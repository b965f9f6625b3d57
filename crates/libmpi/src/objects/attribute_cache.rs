//! The answers to recent look-ups of an object's attributes. Reading them takes no lock.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use rankwire_sys::sequence_lock::SequenceLock;
use rankwire_tuning::fixed::attributes::{CACHE_GROWTH, FIRST_CACHED};

/// One answer.
#[derive(Default)]
struct Slot {
    lock: SequenceLock,
    /// No key is 0.
    key: AtomicU32,
    is_set: AtomicU32,
    value: AtomicUsize,
}

impl Slot {
    #[inline(always)]
    fn read(&self, key: u32) -> Option<Option<usize>> {
        let (found, is_set, value) = self.lock.read(
            #[inline(always)]
            || {
                let (found, is_set) = (self.key.load(Ordering::Relaxed), self.is_set.load(Ordering::Relaxed));
                (found, is_set, self.value.load(Ordering::Relaxed))
            },
        )?;
        (found == key).then_some((is_set != 0).then_some(value))
    }

    fn write(&self, key: u32, value: Option<usize>) {
        self.lock.write(|| {
            self.key.store(key, Ordering::Relaxed);
            self.is_set.store(value.is_some().into(), Ordering::Relaxed);
            self.value.store(value.unwrap_or(0), Ordering::Relaxed);
        });
    }
}

struct Level {
    /// Their number is a power of two. Keys that were made in a row have different ones.
    slots: Box<[Slot]>,
    /// It replaces this level, which stays for the readers that are still in it.
    larger: AttributeCache,
}

impl Level {
    #[inline(always)]
    fn slot(&self, key: u32) -> Option<&Slot> {
        self.slots.get(key as usize & self.slots.len().wrapping_sub(1))
    }
}

/// Only one thread at a time may change it: the one that has the lock of the attributes.
#[derive(Default)]
pub struct AttributeCache(OnceLock<Box<Level>>);

impl AttributeCache {
    #[inline(always)]
    fn largest(&self) -> Option<&Level> {
        let mut level = self.0.get()?;
        while let Some(larger) = level.larger.0.get() {
            level = larger;
        }
        Some(level)
    }

    /// The attribute's value, or that it is not set. `None` if it does not know.
    #[inline(always)]
    pub fn get(&self, key: u32) -> Option<Option<usize>> {
        self.largest()?.slot(key)?.read(key)
    }

    /// Notes an answer, for an object that has that many attributes.
    pub fn remember(&self, key: u32, value: Option<usize>, attributes: usize) {
        let (mut cache, mut len) = (self, FIRST_CACHED);
        let level = loop {
            let new =
                || Level { slots: (0..len).map(|_| Slot::default()).collect(), larger: Self::default() };
            let level = cache.0.get_or_init(|| Box::new(new()));
            if len >= attributes && level.larger.0.get().is_none() {
                break level;
            }
            (cache, len) = (&level.larger, len * CACHE_GROWTH);
        };
        level.slot(key).inspect(|slot| slot.write(key, value));
    }

    pub fn forget(&self, key: u32) {
        let slot = self.largest().and_then(|level| level.slot(key));
        slot.filter(|slot| slot.read(key).is_some()).inspect(|slot| slot.write(0, None));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_grows_to_hold_keys_in_a_row_and_forgets_only_the_one_named() {
        let cache = AttributeCache::default();
        cache.remember(1, Some(7), 1);
        (1..=100).for_each(|key| cache.remember(key, (key != 3).then_some(key as usize), 100));
        cache.forget(5);
        cache.forget(6 + (1 << 20));
        let answers = [1, 3, 5, 6, 100, 101].map(|key| cache.get(key));
        assert_eq!(answers, [Some(Some(1)), Some(None), None, Some(Some(6)), Some(Some(100)), None]);
    }

    #[test]
    fn a_reader_never_gets_the_value_of_a_key_that_shares_the_slot() {
        let (cache, keys) = (AttributeCache::default(), [1, 1 + FIRST_CACHED as u32]);
        std::thread::scope(|scope| {
            let write = |&key: &u32| cache.remember(key, Some(key as usize), 2);
            let writer = scope.spawn(move || keys.iter().cycle().take(200_000).for_each(write));
            while !writer.is_finished() {
                assert!(
                    keys.iter().all(|&key| cache.get(key).is_none_or(|value| value == Some(key as usize)))
                );
            }
        });
    }
}
