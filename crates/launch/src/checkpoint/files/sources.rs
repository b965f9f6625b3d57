//! What a rank is in the middle of reading at a wave, and the named pipes that it has open.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rankwire_sys::process::{self, OpenFile};
use serde::{Deserialize, Serialize};

use super::state::Sum;
use super::{failed_to, is_virtual};
use crate::options::checkpoint::Choice;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sources {
    files: Vec<(OsString, Sum)>,
    /// Those whose other end is not the rank's.
    pipes: Vec<OsString>,
}

/// The last checksum of each file, so that a host reads one that stays the same only once.
#[derive(Default)]
pub struct Sums(HashMap<PathBuf, (Version, Sum)>);

/// An inode, the time of its last change, and how much of it is summed.
type Version = (u64, i64, i64, u64);

impl Sums {
    fn of(&mut self, path: &Path, most: u64) -> io::Result<Sum> {
        let file = File::open(path)?;
        let found = file.metadata()?;
        let len = found.len().min(most);
        let version = (found.ino(), found.ctime(), found.ctime_nsec(), len);
        if let Some(&(_, sum)) = self.0.get(path).filter(|known| known.0 == version) {
            return Ok(sum);
        }
        let sum = rankwire_store::checksum(file.take(len))?;
        self.0.insert(path.into(), (version, sum));
        Ok(sum)
    }
}

impl Sources {
    /// Those of that process and its descendants. The journal answers for the files that are `written`.
    pub fn of_family(root: i32, written: &BTreeSet<&Path>, sums: &mut Sums) -> io::Result<Sources> {
        let family = process::family_of(root);
        let read = |&process: &i32| {
            process::open_files(process).into_iter().map(|it| it.path).chain(process::mapped_data(process))
        };
        let mut paths: BTreeSet<_> = family.iter().flat_map(read).collect();
        paths.retain(|path| !is_virtual(path) && !written.contains(path.as_path()));
        let sum = |path: PathBuf| {
            sums.of(&path, u64::MAX).map_err(failed_to("read", &path)).map(|sum| (path.into(), sum))
        };
        let ends: Vec<_> = family.into_iter().flat_map(process::open_pipes).collect();
        let faces = |one: &OpenFile, other: &OpenFile| {
            one.path == other.path && one.flags.reads() != other.flags.reads()
        };
        let loose = ends.iter().filter(|end| !ends.iter().any(|other| faces(end, other)));
        let pipes = loose.map(|end| end.path.clone().into()).collect();
        Ok(Sources { files: paths.into_iter().map(sum).collect::<io::Result<_>>()?, pipes })
    }

    /// Whether the rank is going to read what it would have. Others may have added to it. Call it after the rewind.
    pub fn check(&self, sums: &mut Sums) -> io::Result<()> {
        let refuse = |path: &OsString, reason: &str| {
            let cause = io::Error::other(format!("{reason}; {}", Choice::ADVICE));
            Err(failed_to("go on with", path.as_ref())(cause))
        };
        if let Some(pipe) = self.pipes.first() {
            return refuse(pipe, "it is a named pipe, whose other end is not in the wave");
        }
        for (path, sum) in &self.files {
            if sums.of(path.as_ref(), sum.0).map_err(failed_to("go on with", path.as_ref()))? != *sum {
                return refuse(path, &format!("it no longer starts with the {} bytes that it had", sum.0));
            }
        }
        Ok(())
    }
}
