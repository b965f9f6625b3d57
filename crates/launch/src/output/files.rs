//! The files that take the ranks' output in place of mpiexec's own streams.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::relay::Relay;
use crate::job::Assignment;
use crate::style::Pattern;

pub struct Files {
    /// For standard output and standard error.
    patterns: [Option<Pattern>; 2],
    /// mpiexec's working directory, or nothing if that is ours.
    directory: PathBuf,
    host: String,
    appends: bool,
    relays: BTreeMap<PathBuf, Relay>,
}

impl Files {
    /// A file for the whole job is the root's to write, and other hosts send it their output as usual.
    pub fn new(Assignment { job, share, directory, .. }: &Assignment, is_root: bool) -> Self {
        Self {
            patterns: job.style.files.clone().map(|file| file.filter(|file| is_root || !file.is_constant())),
            directory: directory.clone().unwrap_or_default().into(),
            host: share.host.clone(),
            appends: job.is_resumed(),
            relays: BTreeMap::new(),
        }
    }

    /// That for a stream of a rank, or of other hosts, if it goes to a file.
    pub fn relay(&mut self, stream: usize, rank: Option<usize>) -> io::Result<Option<&mut Relay>> {
        let pattern =
            self.patterns[stream].as_ref().filter(|pattern| rank.is_some() || pattern.is_constant());
        let Some(pattern) = pattern else { return Ok(None) };
        Ok(Some(match self.relays.entry(self.directory.join(pattern.fill(rank.unwrap_or(0), &self.host))) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let failed =
                    |cause| io::Error::other(format!("cannot write {}: {cause}", entry.key().display()));
                let file = create(entry.key(), self.appends).map_err(failed)?;
                entry.insert(Relay::new(file, false)?)
            }
        }))
    }

    pub fn into_relays(self) -> impl Iterator<Item = Relay> {
        self.relays.into_values()
    }
}

fn create(path: &Path, appends: bool) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::options().create(true).write(true).append(appends).truncate(!appends).open(path)
}
