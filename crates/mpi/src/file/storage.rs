//! One rank's descriptor of a file, and the system's errors as MPI's.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::Mode;
use crate::{Class, Error, Result, ensure, error};

/// Programs choose a driver by putting one of these before a name. One driver serves them all.
const PREFIXES: [&str; 7] = ["ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:", "beegfs:"];

pub struct Storage {
    file: fs::File,
    path: PathBuf,
    /// Whether this rank has changed the file since it last synced.
    is_dirty: AtomicBool,
}

fn path_of(name: &OsStr) -> Result<PathBuf> {
    let bare = PREFIXES.iter().find_map(|prefix| name.as_bytes().strip_prefix(prefix.as_bytes()));
    std::path::absolute(bare.map_or(name, OsStr::from_bytes))
        .map_err(|cause| error!(BadFile, "filename is {name:?}: {cause}"))
}

#[cold]
fn failure(action: &str, path: &Path, cause: io::Error) -> Error {
    let class = match cause.kind() {
        ErrorKind::NotFound => Class::NoSuchFile,
        ErrorKind::AlreadyExists => Class::FileExists,
        ErrorKind::PermissionDenied => Class::Access,
        ErrorKind::ReadOnlyFilesystem => Class::ReadOnly,
        ErrorKind::StorageFull => Class::NoSpace,
        ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => Class::Quota,
        ErrorKind::InvalidFilename | ErrorKind::IsADirectory | ErrorKind::NotADirectory => Class::BadFile,
        ErrorKind::ResourceBusy | ErrorKind::ExecutableFileBusy => Class::FileInUse,
        _ => Class::Io,
    };
    class.error(format_args!("cannot {action} {path:?}: {cause}"))
}

pub fn delete(name: &OsStr) -> Result {
    let path = path_of(name)?;
    fs::remove_file(&path).map_err(|cause| failure("delete", &path, cause))
}

impl Storage {
    pub fn open(name: &OsStr, mode: Mode, permissions: Option<u32>) -> Result<Storage> {
        let path = path_of(name)?;
        let file = fs::File::options()
            .read(!mode.has(Mode::WRITE_ONLY))
            .write(!mode.has(Mode::READ_ONLY))
            .create(mode.has(Mode::CREATE))
            .create_new(mode.has(Mode::CREATE) && mode.has(Mode::EXCLUSIVE))
            .mode(permissions.unwrap_or(0o666))
            .open(&path)
            .map_err(|cause| failure("open", &path, cause))?;
        ensure!(!file.metadata().is_ok_and(|found| found.is_dir()), BadFile, "{path:?} is a directory");
        Ok(Storage { file, path, is_dirty: false.into() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Seeking also measures a block device. Nothing else uses the descriptor's own position.
    pub fn size(&self) -> Result<u64> {
        (&self.file).seek(SeekFrom::End(0)).map_err(|cause| failure("find the size of", &self.path, cause))
    }

    /// Returns the bytes read, which are fewer than asked for only at the end of the file.
    pub fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while done < into.len() {
            match self.file.read_at(&mut into[done..], offset + done as u64) {
                Ok(0) => break,
                Ok(len) => done += len,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(failure("read", &self.path, cause)),
            }
        }
        Ok(done)
    }

    pub fn write(&self, offset: u64, data: &[u8]) -> Result {
        self.changed("write", self.file.write_all_at(data, offset))
    }

    pub fn set_size(&self, size: u64) -> Result {
        self.changed("resize", self.file.set_len(size))
    }

    pub fn allocate(&self, size: u64) -> Result {
        if size == 0 {
            return Ok(());
        }
        self.changed("reserve room for", rankwire_sys::file::allocate(&self.file, size as i64))
    }

    fn changed(&self, action: &str, result: io::Result<()>) -> Result {
        // Releases the change to the thread that will sync it.
        self.is_dirty.store(true, Ordering::Release);
        result.map_err(|cause| failure(action, &self.path, cause))
    }

    /// A file system that writes late reports a full disk only here.
    pub fn sync(&self) -> Result {
        if !self.is_dirty.swap(false, Ordering::Acquire) {
            return Ok(());
        }
        match self.file.sync_data() {
            // A device such as /dev/null has nothing to sync.
            Err(cause) if cause.kind() != ErrorKind::InvalidInput => Err(failure("sync", &self.path, cause)),
            _ => Ok(()),
        }
    }

    /// It is no error if the file is gone already.
    pub fn remove(&self) -> Result {
        match fs::remove_file(&self.path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(failure("delete", &self.path, cause)),
            _ => Ok(()),
        }
    }
}
