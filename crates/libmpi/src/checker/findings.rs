//! Telling the user. A finding that repeats, as in a loop, is told once.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use rankwire_mpi::runtime::Place;
use rankwire_sys::host;

use crate::process;
use crate::table::lock;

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

fn tell(severity: &str, key: impl Hash, text: impl FnOnce() -> String) {
    static TOLD: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    if lock(&TOLD).insert(hasher.finish()) {
        let rank = process::world_rank().map_or(String::new(), |rank| format!("rank {rank}: "));
        host::warn(format_args!("{rank}{severity}: {}", text()));
    }
}

/// The standard forbids what the program has done. It runs on, and fails at its end.
pub fn error(key: impl Hash, text: impl FnOnce() -> String) {
    process::fail_at_exit();
    tell("error", key, text)
}

/// The standard allows it, but it is seldom meant.
pub fn note(key: impl Hash, text: impl FnOnce() -> String) {
    tell("note", key, text)
}
