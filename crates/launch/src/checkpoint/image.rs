//! What we must know of a saved rank, beside what CRIU has written.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rankwire_store::Entry;
use serde::{Deserialize, Serialize};

use super::criu::External;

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
    /// The files that it has open for writing, with their lengths.
    pub written: Vec<(OsString, u64)>,
    /// Where it has loaded each from, and the copy.
    pub libraries: Vec<(OsString, Entry)>,
    /// Its host's monotonic clock, in seconds.
    pub clock: f64,
}

impl Image {
    pub fn directory(&self) -> String {
        format!("rank-{}", self.rank)
    }
}

/// Those of ours that these processes have loaded. One that has been replaced since goes into the image.
pub fn own_libraries(family: &[i32]) -> Vec<PathBuf> {
    let library = |line: &[u8]| {
        let path = Path::new(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..]));
        let name = path.file_name()?.to_str().filter(|name| !name.ends_with(" (deleted)"))?;
        LIBRARIES.iter().any(|start| name.starts_with(start)).then(|| path.to_owned())
    };
    let maps: Vec<_> =
        family.iter().filter_map(|process| fs::read(format!("/proc/{process}/maps")).ok()).collect();
    let mut paths: Vec<_> =
        maps.iter().flat_map(|map| map.split(|&byte| byte == b'\n')).filter_map(library).collect();
    paths.sort();
    paths.dedup();
    paths
}
