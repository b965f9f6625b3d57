//! One rank's descriptor of a file, and the system's errors as MPI's.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rankwire_sys::file::{self as system, Run};
use rankwire_sys::lustre::{self, Striping};
use rankwire_tuning::fixed::file::{FILLED_AT_ONCE, MAPPED_BYTES};

use super::cache::{self, Cache, Policy};
use super::mapped::{Batch, Mapper};
use super::{Direction, Mode, lock};
use crate::{Class, Error, Result, ensure, error};

/// Programs choose a driver by putting one of these before a name. One driver serves them all.
const PREFIXES: [&str; 7] = ["ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:", "beegfs:"];

/// How to open a file.
#[derive(Clone, Copy)]
pub struct Opening {
    pub mode: Mode,
    /// These two are for a new file.
    pub permissions: Option<u32>,
    pub striping: Striping,
    pub may_map: bool,
}

pub struct Storage {
    file: fs::File,
    path: PathBuf,
    is_readable: bool,
    /// The size that the file system prefers for a transfer.
    pub block: usize,
    cache: cache::State,
    mapper: Mapper,
    /// See [`Storage::note_write`].
    last_write: Mutex<Range<u64>>,
    /// Memory that is kept between reads, since fresh pages would cost more than the reading.
    room: Mutex<Vec<u8>>,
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
    system::revalidate_path(&path);
    fs::remove_file(&path).map_err(|cause| failure("delete", &path, cause))
}

impl Storage {
    pub fn open(name: &OsStr, opening: Opening) -> Result<Storage> {
        let path = path_of(name)?;
        let is_remote = system::revalidate_path(&path);
        Storage::open_path(path, is_remote, opening)
    }

    /// Opens a file that exists, or that another rank has just created.
    pub fn join(name: &OsStr, opening: Opening) -> Result<Storage> {
        let path = path_of(name)?;
        let is_remote = system::revalidate_path(&path);
        // A client tells by a directory's coarse time whether a name is still missing, but asks the server before
        // it creates one. On a local file system a missing name is an error: each host would get its own file.
        let may_create = is_remote && opening.mode.has(Mode::CREATE);
        let existing = opening.mode.without_creation();
        let open_as = |mode| Storage::open_path(path.clone(), is_remote, Opening { mode, ..opening });
        open_as(existing).or_else(|error| match error.class {
            Class::NoSuchFile if may_create => open_as(existing | Mode::CREATE),
            _ => Err(error),
        })
    }

    fn open_path(path: PathBuf, is_remote: bool, opening: Opening) -> Result<Storage> {
        let Opening { mode, permissions, striping, may_map } = opening;
        let is_striped = mode.has(Mode::CREATE)
            && striping != Striping::default()
            && path.parent().is_some_and(lustre::holds);
        let (must_read, is_writable) = (!mode.has(Mode::WRITE_ONLY), !mode.has(Mode::READ_ONLY));
        let open = |is_readable| {
            let file = fs::File::options()
                .read(is_readable)
                .write(is_writable)
                .create(mode.has(Mode::CREATE))
                .create_new(mode.has(Mode::CREATE) && mode.has(Mode::EXCLUSIVE))
                .mode(permissions.unwrap_or(0o666))
                .custom_flags(if is_striped { lustre::DELAY_LAYOUT } else { 0 })
                .open(&path);
            file.map(|file| (file, is_readable))
        };
        // Even a mapping that is only written needs a descriptor that can read.
        let tries_reading = !must_read && may_map && !is_remote;
        let opened = match open(must_read || tries_reading) {
            Err(cause) if tries_reading && cause.kind() == ErrorKind::PermissionDenied => open(false),
            opened => opened,
        };
        let (file, is_readable) = opened.map_err(|cause| failure("open", &path, cause))?;
        if is_striped && striping.apply(&file).is_err() {
            // It has a layout already, or the wish cannot be met. Then an ordinary opening gives it the default.
            return Storage::open_path(path, is_remote, Opening { mode: mode.without_creation(), ..opening });
        }
        let found = file.metadata().map_err(|cause| failure("open", &path, cause))?;
        ensure!(!found.is_dir(), BadFile, "{path:?} is a directory");
        let block = found.blksize() as usize;
        let mapper = Mapper::new(may_map && is_readable, is_writable);
        let (cache, last_write, room, is_dirty) = Default::default();
        Ok(Storage { file, path, is_readable, block, cache, mapper, last_write, room, is_dirty })
    }

    pub fn striping(&self) -> Option<Striping> {
        Striping::of(&self.file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn cache(&self) -> Cache<'_> {
        Cache { file: &self.file, state: &self.cache }
    }

    /// Whether short runs can go through a mapping.
    pub fn can_map(&self) -> bool {
        self.cache().policy() == Policy::Coherent && self.mapper.works_on(&self.file)
    }

    /// Returns whether a write with that hull goes over the last one that was noted, and can stay mapped like it.
    /// Syncing and resizing end that, for they take the pages away.
    pub fn note_write(&self, hull: Range<u64>) -> bool {
        let last = std::mem::replace(&mut *lock(&self.last_write), hull.clone());
        last.start <= hull.start && hull.end <= last.end && hull.end - hull.start <= MAPPED_BYTES as u64
    }

    /// Seeking also measures a block device. Nothing else uses the descriptor's own position.
    pub fn size(&self) -> Result<u64> {
        self.cache().refresh_size();
        (&self.file).seek(SeekFrom::End(0)).map_err(|cause| failure("find the size of", &self.path, cause))
    }

    /// The only way to the file's data. The work must wait for no other rank, and may be done twice.
    pub fn access<R>(&self, direction: Direction, mut work: impl FnMut(Bytes) -> io::Result<R>) -> Result<R> {
        let result = self.cache().access(direction, || work(Bytes(self)));
        match direction {
            Direction::Read => result.map_err(|cause| failure("read", &self.path, cause)),
            Direction::Write => self.changed("write", result),
        }
    }

    pub fn set_size(&self, size: u64) -> Result {
        *lock(&self.last_write) = 0..0;
        // A client does nothing if it believes that the file has that size already.
        self.cache().refresh_size();
        self.changed("resize", self.file.set_len(size))
    }

    /// No other rank writes meanwhile.
    pub fn allocate(&self, size: u64) -> Result {
        if size == 0 || self.changed("reserve room for", system::allocate(&self.file, size))? {
            return Ok(());
        }
        // Writing reserves room too. Holes are filled by writing back what is there, if we may read it.
        let present = self.size()?;
        let has_holes = self.file.metadata().is_ok_and(|found| found.blocks() * 512 < present);
        let start = if has_holes && self.is_readable { 0 } else { present };
        let mut room = vec![0; FILLED_AT_ONCE];
        for offset in (start..size).step_by(FILLED_AT_ONCE) {
            let chunk = &mut room[..(size - offset).min(FILLED_AT_ONCE as u64) as usize];
            self.access(Direction::Write, |bytes| {
                let found = if offset < present { bytes.read(offset, chunk)? } else { 0 };
                chunk[found..].fill(0);
                bytes.write(offset, chunk)
            })?;
        }
        self.sync()
    }

    fn changed<R>(&self, action: &str, result: io::Result<R>) -> Result<R> {
        // Releases the change to the thread that will sync it.
        self.is_dirty.store(true, Ordering::Release);
        result.map_err(|cause| failure(action, &self.path, cause))
    }

    /// A file system that writes late reports a full disk only here.
    pub fn sync(&self) -> Result {
        *lock(&self.last_write) = 0..0;
        if !self.is_dirty.swap(false, Ordering::Acquire) {
            return Ok(());
        }
        self.cache().flush().map_err(|cause| failure("sync", &self.path, cause))
    }

    /// It is no error if the file is gone already.
    pub fn remove(&self) -> Result {
        match fs::remove_file(&self.path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(failure("delete", &self.path, cause)),
            _ => Ok(()),
        }
    }
}

/// A file's data, during [`Storage::access`].
#[derive(Clone, Copy)]
pub struct Bytes<'a>(&'a Storage);

impl Bytes<'_> {
    /// Returns the bytes read, which are fewer than asked for only at the end of the file.
    pub fn read(self, offset: u64, into: &mut [u8]) -> io::Result<usize> {
        let (mut done, mut is_size_fresh) = (0, false);
        while done < into.len() {
            match self.0.file.read_at(&mut into[done..], offset + done as u64) {
                // Another client may have moved the end.
                Ok(0) if !is_size_fresh && self.0.cache().refresh_size() => is_size_fresh = true,
                Ok(0) => break,
                Ok(len) => done += len,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(done)
    }

    pub fn write(self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.0.file.write_all_at(data, offset)
    }

    pub fn can_map(self) -> bool {
        self.0.can_map()
    }

    /// Reads the runs into one after another. Returns the bytes read, up to the first that the file lacks.
    pub fn read_runs(self, runs: impl Iterator<Item = Run>, into: &mut [u8]) -> io::Result<usize> {
        let (mut runs, mut batch, mut done, can_map) = (runs.peekable(), Batch::default(), 0, self.can_map());
        while batch.refill(&mut runs) {
            if can_map && self.0.mapper.read(&self.0.file, &batch, &mut into[done..][..batch.len]) {
                done += batch.len;
                continue;
            }
            for &(offset, len) in &batch.runs {
                let found = self.read(offset, &mut into[done..][..len])?;
                done += found;
                if found < len {
                    return Ok(done);
                }
            }
        }
        Ok(done)
    }

    /// Deals the data out to the runs.
    pub fn write_runs(self, runs: impl Iterator<Item = Run>, data: &[u8]) -> io::Result<()> {
        let (mut runs, mut batch, mut done, can_map) = (runs.peekable(), Batch::default(), 0, self.can_map());
        while batch.refill(&mut runs) {
            if can_map && self.0.mapper.write(&self.0.file, &batch, &data[done..][..batch.len]) {
                done += batch.len;
                continue;
            }
            for &(offset, len) in &batch.runs {
                self.write(offset, &data[done..][..len])?;
                done += len;
            }
        }
        Ok(())
    }

    /// Lends memory of any length and contents. A second thread meanwhile gets its own.
    pub fn with_room<R>(self, work: impl FnOnce(&mut Vec<u8>) -> R) -> R {
        let mut room = std::mem::take(&mut *lock(&self.0.room));
        let result = work(&mut room);
        *lock(&self.0.room) = room;
        result
    }
}
