use loom::thread;

use super::*;
use crate::sync::{UnsafeCell, check_model};

const HANDLE: u32 = 1;

/// Loom fails the test if dropping it is not ordered after every use.
#[derive(Default)]
struct Object(UnsafeCell<bool>);

// SAFETY: loom checks each access to the cell.
unsafe impl Sync for Object {}

impl Object {
    fn touch(&self) {
        // SAFETY: as loom checks.
        assert!(!self.0.with(|is_dropped| unsafe { *is_dropped }));
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: as loom checks.
        self.0.with_mut(|is_dropped| unsafe { *is_dropped = true });
    }
}

type Place = &'static Entry<Object>;

fn by_shared_count(entry: Place) {
    entry.get_shared(HANDLE).inspect(|object| object.touch());
}

fn by_own_count(entry: Place) {
    match entry.get_own(HANDLE) {
        Some(object) => object.clone().touch(),
        None => by_shared_count(entry),
    }
}

fn by_peeking(entry: Place) {
    if entry.peek(HANDLE, |object| Some(object.touch())).is_none() {
        by_shared_count(entry);
    }
}

/// One thread takes the object out while this one and the `others` use it. It must end exactly once.
fn race(has_own_count: bool, first: fn(Place), others: &'static [fn(Place)]) {
    check_model(move || {
        let (entry, ends): (Place, &AtomicU32) = (Box::leak(Box::default()), Box::leak(Box::default()));
        entry.fill(HANDLE, Object::default());
        // The first use of loom's statics would order the threads.
        assert!(own_place().is_none() && lock_orphans().is_empty());
        if has_own_count {
            by_shared_count(entry);
            assert!(entry.get_own(HANDLE).is_some());
        }
        let end = move || _ = ends.fetch_add(1, Ordering::Relaxed);
        let mut threads = vec![thread::spawn(move || entry.vacate(HANDLE, end))];
        threads.extend(others.iter().map(|&other| thread::spawn(move || other(entry))));
        first(entry);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(ends.load(Ordering::Relaxed), 1);
        assert!(entry.get_own(HANDLE).is_none() && entry.get_shared(HANDLE).is_none());
    });
}

#[test]
fn a_pin_in_the_shared_count_keeps_the_object() {
    race(false, by_shared_count, &[]);
}

#[test]
fn a_pin_in_an_own_count_keeps_the_object() {
    race(true, by_own_count, &[]);
    race(true, by_peeking, &[]);
}

#[test]
fn the_last_of_two_users_drops_the_object() {
    race(true, by_peeking, &[by_shared_count]);
}

/// A program that uses a stale handle may come upon the entry's next object.
#[test]
fn an_object_is_whole_when_its_handle_is_there() {
    check_model(|| {
        let entry: Place = Box::leak(Box::default());
        assert!(own_place().is_none() && lock_orphans().is_empty());
        let filler = thread::spawn(move || entry.fill(HANDLE, Object::default()));
        by_shared_count(entry);
        filler.join().unwrap();
    });
}
