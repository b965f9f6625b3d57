//! Telling the user. A finding that repeats, as in a loop, is told once.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rankwire_mpi::runtime::Place;
use rankwire_sys::host;

use crate::process;
use crate::table::lock;

/// Of each severity, on one rank. Putting one into words takes a while.
const MOST_FINDINGS: usize = 30;

/// A call, and where the program has made it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Origin {
    pub function: &'static str,
    pub place: Option<Place>,
}

impl Origin {
    pub fn here(function: &'static str) -> Origin {
        Origin { function, place: Some(Place::here()) }
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&call_at(self.function, self.place.as_ref()))
    }
}

pub fn call_at(function: &str, place: Option<&Place>) -> String {
    place.and_then(Place::words).map_or_else(|| function.into(), |words| format!("{function} {words}"))
}

/// Whether the rank has not come across it before.
fn is_new(thing: impl Hash) -> bool {
    static SEEN: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
    let mut hasher = DefaultHasher::new();
    thing.hash(&mut hasher);
    lock(&SEEN).insert(hasher.finish())
}

fn tell(severity: &str, told: &AtomicUsize, key: impl Hash, text: impl FnOnce() -> String) {
    let text = match is_new(key).then(|| told.fetch_add(1, Ordering::Relaxed)) {
        Some(..MOST_FINDINGS) => text(),
        Some(MOST_FINDINGS) => "there are more, which are not shown".into(),
        _ => return,
    };
    // Stacks that differ may have the call on one line.
    if is_new(&text) {
        let rank = process::world_rank().map_or(String::new(), |rank| format!("rank {rank}: "));
        host::warn(format_args!("{rank}{severity}: {text}"));
    }
}

/// The standard forbids what the program has done. It runs on, and fails at its end.
pub fn error(key: impl Hash, text: impl FnOnce() -> String) {
    static TOLD: AtomicUsize = AtomicUsize::new(0);
    process::fail_at_exit();
    tell("error", &TOLD, key, text)
}

/// The standard allows it, but it is seldom meant.
pub fn note(key: impl Hash, text: impl FnOnce() -> String) {
    static TOLD: AtomicUsize = AtomicUsize::new(0);
    tell("note", &TOLD, key, text)
}
