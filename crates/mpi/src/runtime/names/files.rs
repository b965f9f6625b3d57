//! Published names, for the jobs of one user on one machine, or on hosts that share a directory.
//!
//! A name is a file that its publisher keeps locked, so one whose publisher has died does not count.
//! The file's name ends in the mark of the publisher's family of jobs.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use rankwire_sys::host;
use rankwire_sys::mutex::lock;

use crate::{Error, Result, error};

pub struct Files {
    directory: PathBuf,
    /// The default directory may be shared by containers that cannot reach each other.
    pub is_per_machine: bool,
    published: Mutex<HashMap<PathBuf, File>>,
}

/// The port in a file, if its publisher lives. If not, the file is removed.
fn read(path: &Path) -> Option<OsString> {
    let (mut file, mut port) = (File::open(path).ok()?, Vec::new());
    if !matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)) {
        let _ = fs::remove_file(path);
        return None;
    }
    file.read_to_end(&mut port).ok().map(|_| OsString::from_vec(port))
}

impl Files {
    pub fn new(shared: Option<&OsStr>) -> Files {
        // Not under `TMPDIR`, which schedulers set for each job.
        let directory =
            shared.map_or_else(|| format!("/tmp/rankwire-names-{}", host::user()).into(), PathBuf::from);
        Files { directory, is_per_machine: shared.is_none(), published: Mutex::default() }
    }

    fn broken(&self, cause: io::Error) -> Error {
        error!(Other, "cannot use {}: {cause}", self.directory.display())
    }

    fn make_directory(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        let found = self.directory.symlink_metadata()?;
        let is_private = found.uid() == host::user() && found.mode() & 0o077 == 0;
        is_private.then_some(()).ok_or_else(|| io::Error::other("it is not private to this user"))
    }

    /// How the names of a service's files start.
    fn stem(&self, service: &OsStr) -> String {
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(if self.is_per_machine { host::neighbourhood() } else { 0 });
        hasher.write(service.as_bytes());
        format!("{:016x}-", hasher.finish())
    }

    fn published(&self) -> MutexGuard<'_, HashMap<PathBuf, File>> {
        lock(&self.published)
    }

    fn path(&self, service: &OsStr, mark: &str) -> Result<PathBuf> {
        self.make_directory().map_err(|cause| self.broken(cause))?;
        Ok(self.directory.join(self.stem(service) + mark))
    }

    /// The service's file with the first mark, and then the others but for one that is to be skipped.
    fn paths(
        &self,
        service: &OsStr,
        first: &str,
        skipped: Option<&str>,
    ) -> Result<impl Iterator<Item = PathBuf>> {
        let (own, stem) = (self.path(service, first)?, self.stem(service));
        let all = fs::read_dir(&self.directory).map_err(|cause| self.broken(cause))?.flatten();
        let others = all.filter(move |entry| {
            let name = entry.file_name();
            name.as_bytes()
                .strip_prefix(stem.as_bytes())
                .is_some_and(|mark| Some(mark) != skipped.map(str::as_bytes))
        });
        Ok([own].into_iter().chain(others.map(|entry| entry.path())))
    }

    /// For a publisher that knows the name to be free, whatever file there is.
    pub fn replace(&self, service: &OsStr, mark: &str, port: &OsStr) -> Result {
        let _ = fs::remove_file(self.path(service, mark)?);
        self.publish(service, mark, port).map(drop)
    }

    /// Whether the name was free.
    pub fn publish(&self, service: &OsStr, mark: &str, port: &OsStr) -> Result<bool> {
        let path = self.path(service, mark)?;
        if read(&path).is_some() {
            return Ok(false);
        }
        // It appears under its name only once it is whole and locked.
        let draft = path.with_file_name(format!("draft-{:016x}", host::random()));
        let write = || {
            let mut file = File::create_new(&draft)?;
            file.lock()?;
            file.write_all(port.as_bytes())?;
            // Unlike renaming, this fails if another rank was faster.
            fs::hard_link(&draft, &path).map(|()| file)
        };
        let written = write();
        let _ = fs::remove_file(&draft);
        match written {
            Ok(file) => _ = self.published().insert(path, file),
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Ok(false),
            Err(cause) => return Err(self.broken(cause)),
        }
        Ok(true)
    }

    pub fn look_up(&self, service: &OsStr, first: &str, skipped: Option<&str>) -> Result<Option<OsString>> {
        Ok(self.paths(service, first, skipped)?.find_map(|path| read(&path)))
    }

    /// Whether it was published for that port.
    pub fn unpublish(
        &self,
        service: &OsStr,
        first: &str,
        skipped: Option<&str>,
        port: &OsStr,
    ) -> Result<bool> {
        let mut paths = self.paths(service, first, skipped)?;
        let Some(path) = paths.find(|path| read(path).is_some_and(|found| found == port)) else {
            return Ok(false);
        };
        fs::remove_file(&path).map_err(|cause| self.broken(cause))?;
        self.published().remove(&path);
        Ok(true)
    }

    /// Withdraws all that this process has published.
    pub fn withdraw(&self) {
        // Closing releases the lock, and reading then removes the file, unless it is another's by now.
        let paths: Vec<_> = self.published().drain().map(|(path, _)| path).collect();
        paths.iter().for_each(|path| _ = read(path));
    }
}
