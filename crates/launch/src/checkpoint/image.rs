//! What we must know of a saved rank, beside what CRIU has written.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use rankwire_store::Entry;
use rankwire_sys::process::{Diverted, Maps};
use serde::{Deserialize, Serialize};

use super::criu::External;
use super::files::opened::Opened;
use super::files::sources::Sources;
use super::input::Place;
use crate::output::Unfinished;

/// The names of our own libraries start with one of these.
const LIBRARIES: [&str; 2] = ["libmpi", "librankwire"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Image {
    pub rank: usize,
    /// The process that the agent has started, which may be a script.
    pub root: i32,
    /// The process that is in MPI, and its keeper's thread.
    pub keeper: Option<(i32, i32)>,
    /// Those of all its processes and threads.
    pub numbers: Vec<i32>,
    /// The threads that it is expected to keep busy.
    pub threads: usize,
    /// Its standard streams, its PMI socket and its line.
    pub externals: Vec<Option<External>>,
    pub clique: u32,
    pub is_tied: bool,
    /// Their files in the wave.
    pub windows: Vec<String>,
    /// The true state of the program's threads, which sleep in the image.
    pub diverted: Vec<Diverted>,
    pub outside: Outside,
    pub sources: Sources,
    /// Whether its MPI process tells us of its changes to files.
    pub is_recorded: bool,
    /// Where it has loaded each from, and the copy.
    pub libraries: Vec<(OsString, Entry)>,
    /// Its host's monotonic clock, in seconds.
    pub clock: f64,
}

/// Where a rank stands in its files and streams.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outside {
    pub files: Vec<Opened>,
    /// Rank 0's, unless that is a file.
    pub input: Option<Place>,
    /// Of its standard output and standard error.
    pub lines: [Unfinished; 2],
}

impl Image {
    pub fn directory(&self) -> String {
        format!("rank-{}", self.rank)
    }
}

/// Those of ours that these processes have loaded. One that has been replaced since goes into the image.
pub fn own_libraries(family: &[i32]) -> Vec<PathBuf> {
    let is_ours =
        |name: &str| !name.ends_with(" (deleted)") && LIBRARIES.iter().any(|start| name.starts_with(start));
    let mapped = family.iter().flat_map(|process| Maps::of(process).0).map(|it| it.path);
    let mut paths: Vec<_> =
        mapped.filter(|path| path.file_name().and_then(OsStr::to_str).is_some_and(is_ours)).collect();
    paths.sort();
    paths.dedup();
    paths
}
