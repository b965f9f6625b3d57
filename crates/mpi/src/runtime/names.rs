//! The name service, for the jobs of one user on one machine, or on hosts that share a directory.
//!
//! A name is a file that its publisher keeps locked, so one whose publisher has died does not count.
//! Each family of jobs may publish a name once, and finds its own before any other's.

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

pub struct Names {
    pub(crate) family: u64,
    directory: PathBuf,
    /// The default directory may be shared by containers that cannot reach each other.
    is_per_machine: bool,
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

impl Names {
    pub(crate) fn new(family: u64, shared: Option<&OsStr>) -> Names {
        // Not under `TMPDIR`, which schedulers set for each job.
        let directory =
            shared.map_or_else(|| format!("/tmp/rankwire-names-{}", host::user()).into(), PathBuf::from);
        Names { family, directory, is_per_machine: shared.is_none(), published: Mutex::default() }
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

    fn own_path(&self, service: &OsStr) -> Result<PathBuf> {
        self.make_directory().map_err(|cause| self.broken(cause))?;
        Ok(self.directory.join(format!("{}{:016x}", self.stem(service), self.family)))
    }

    /// The family's own file for the service, and then those of others.
    fn paths(&self, service: &OsStr) -> Result<impl Iterator<Item = PathBuf>> {
        let (own, stem) = (self.own_path(service)?, self.stem(service));
        let all = fs::read_dir(&self.directory).map_err(|cause| self.broken(cause))?.flatten();
        let others = all.filter(move |entry| entry.file_name().as_bytes().starts_with(stem.as_bytes()));
        Ok([own].into_iter().chain(others.map(|entry| entry.path())))
    }

    pub fn publish(&self, service: &OsStr, port: &OsStr) -> Result {
        let path = self.own_path(service)?;
        let taken = || error!(Service, "service_name is {service:?}, which is published already");
        if read(&path).is_some() {
            return Err(taken());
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
        let file = written.map_err(|cause| {
            if cause.kind() == ErrorKind::AlreadyExists { taken() } else { self.broken(cause) }
        })?;
        self.published().insert(path, file);
        Ok(())
    }

    pub fn look_up(&self, service: &OsStr) -> Result<OsString> {
        let port = self.paths(service)?.find_map(|path| read(&path));
        let hint = if self.is_per_machine {
            " on this machine; hosts share names through RANKWIRE_NAMES_DIR"
        } else {
            ""
        };
        port.ok_or_else(|| error!(Name, "service_name is {service:?}, which is not published{hint}"))
    }

    pub fn unpublish(&self, service: &OsStr, port: &OsStr) -> Result {
        let path = self.paths(service)?.find(|path| read(path).is_some_and(|found| found == port));
        let path = path.ok_or_else(|| {
            error!(Service, "service_name is {service:?}, which is not published for that port")
        })?;
        fs::remove_file(&path).map_err(|cause| self.broken(cause))?;
        self.published().remove(&path);
        Ok(())
    }

    /// Withdraws all that this process has published.
    pub(crate) fn withdraw(&self) {
        // Closing releases the lock, and reading then removes the file, unless it is another's by now.
        let paths: Vec<_> = self.published().drain().map(|(path, _)| path).collect();
        paths.iter().for_each(|path| _ = read(path));
    }
}
