use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::thread;

use super::*;

/// It notes its end in memory that outlives it.
struct Mortal(&'static AtomicUsize);

impl Drop for Mortal {
    fn drop(&mut self) {
        self.0.fetch_add(1, SeqCst);
    }
}

#[test]
fn no_handle_finds_a_vacant_entry() {
    static TABLE: Table<()> = Table::new(4..8);
    assert!([0, 1, !0, 4 << INDEX_BITS].iter().all(|&handle| TABLE.get(handle).is_none()));
    let handle = TABLE.insert(()).unwrap();
    assert!((0..1000).all(|_| TABLE.get(handle).is_some()));
    assert!(TABLE.free(handle) && !TABLE.free(handle));
    assert!([0, handle, !handle].iter().all(|&handle| TABLE.get(handle).is_none()));
}

#[test]
fn an_object_outlives_its_handle_until_the_last_reference_has_gone() {
    static TABLE: Table<Mortal> = Table::new(4..8);
    static ENDS: AtomicUsize = AtomicUsize::new(0);
    for earlier_uses in [0, 1000] {
        let handle = TABLE.insert(Mortal(&ENDS)).unwrap();
        (0..earlier_uses).for_each(|_| drop(TABLE.get(handle)));
        let first = TABLE.get(handle).unwrap();
        let second = first.clone();
        assert!(thread::spawn(move || TABLE.free(handle)).join().unwrap());
        drop(first);
        assert!(TABLE.get(handle).is_none() && ENDS.load(SeqCst) == 0);
        drop(second);
        assert_eq!(ENDS.swap(0, SeqCst), 1);
    }
}

/// There are more readers than own counts.
#[test]
fn threads_never_see_a_dropped_object_and_none_is_lost() {
    const OBJECTS: usize = 400;
    static TABLE: Table<Mortal> = Table::new(4..8);
    static ENDS: [AtomicUsize; OBJECTS] = [const { AtomicUsize::new(0) }; OBJECTS];
    let (current, uses, is_over) = (AtomicU32::new(0), AtomicUsize::new(0), AtomicBool::new(false));
    let read = || {
        while !is_over.load(SeqCst) {
            let (found, count) = (TABLE.get(current.load(SeqCst)), uses.fetch_add(1, SeqCst));
            let ends = found.as_ref().map(|object| object.0);
            if count % 32 == 0 {
                thread::yield_now();
            }
            assert!(ends.is_none_or(|ends| ends.load(SeqCst) == 0));
        }
    };
    thread::scope(|scope| {
        let readers = [(); 7].map(|()| scope.spawn(read));
        for (number, ends) in ENDS.iter().enumerate() {
            current.store(TABLE.insert(Mortal(ends)).unwrap(), SeqCst);
            let enough = uses.load(SeqCst) + number;
            while uses.load(SeqCst) < enough && !readers.iter().any(|reader| reader.is_finished()) {
                thread::yield_now();
            }
            TABLE.free(current.load(SeqCst));
        }
        is_over.store(true, SeqCst);
    });
    assert!(ENDS.iter().all(|ends| ends.load(SeqCst) == 1));
}
