//! What is at a path.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// A note has the checksum of this much at the end of a file. That is enough while the job can only add to it.
const CHECKED_END: u64 = 1 << 20;

/// A length, and the CRC-32 of that many bytes.
pub type Sum = (u64, u32);

/// Enough to see that it has changed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stamp {
    Absent,
    Directory,
    Link,
    File {
        len: u64,
        modified: Duration,
    },
    /// A pipe or a device.
    Special,
}

/// Enough to put it back, with a copy if it is a file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum State {
    Absent,
    Directory { mode: u32 },
    Link { target: OsString },
    Pipe { mode: u32 },
    File(Content),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub len: u64,
    pub modified: Duration,
    pub mode: u32,
    pub device: u64,
    pub inode: u64,
    /// Its hard links, but for the journal's.
    pub names: u64,
    /// Of its end.
    crc32: u32,
}

pub fn since_1970(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// It does not follow a link at the end of the path.
pub fn inspect(path: &Path) -> io::Result<Option<Metadata>> {
    match path.symlink_metadata() {
        // Only opening it makes a network file system tell what other hosts have done to it.
        Ok(seen) if seen.is_file() => {
            Ok(Some(File::open(path).and_then(|file| file.metadata()).unwrap_or(seen)))
        }
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

/// If it is a regular file.
pub fn length(path: &Path) -> Option<u64> {
    Stamp::of(path).ok()?.len()
}

pub fn checksum(path: &Path, from: u64, to: u64) -> io::Result<Sum> {
    if from == to {
        return Ok((0, 0));
    }
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(from))?;
    rankwire_store::checksum(file.take(to - from))
}

fn sum_of_end(path: &Path, len: u64) -> io::Result<Sum> {
    checksum(path, len.saturating_sub(CHECKED_END), len)
}

pub fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

impl Stamp {
    pub fn of(path: &Path) -> io::Result<Stamp> {
        Ok(match inspect(path)? {
            None => Stamp::Absent,
            Some(it) if it.is_dir() => Stamp::Directory,
            Some(it) if it.is_symlink() => Stamp::Link,
            Some(it) if it.is_file() => Stamp::File { len: it.len(), modified: since_1970(it.modified()?) },
            Some(_) => Stamp::Special,
        })
    }

    pub fn len(self) -> Option<u64> {
        if let Stamp::File { len, .. } = self { Some(len) } else { None }
    }
}

impl State {
    pub fn of(path: &Path, count_names: impl FnOnce(&Metadata) -> u64) -> io::Result<State> {
        let Some(it) = inspect(path)? else { return Ok(State::Absent) };
        let (len, mode) = (it.len(), it.mode() & 0o7777);
        if it.is_dir() {
            return Ok(State::Directory { mode });
        } else if it.is_symlink() {
            return Ok(State::Link { target: path.read_link()?.into() });
        } else if it.file_type().is_fifo() {
            return Ok(State::Pipe { mode });
        } else if !it.is_file() {
            return Ok(State::Absent);
        }
        let (crc32, modified) = (sum_of_end(path, len)?.1, since_1970(it.modified()?));
        let (device, inode, names) = (it.dev(), it.ino(), count_names(&it));
        Ok(State::File(Content { len, modified, mode, device, inode, names, crc32 }))
    }

    pub fn mode(&self) -> Option<u32> {
        match *self {
            State::Directory { mode } | State::Pipe { mode } | State::File(Content { mode, .. }) => {
                Some(mode)
            }
            State::Absent | State::Link { .. } => None,
        }
    }

    pub fn stamp(&self) -> Stamp {
        match *self {
            State::Absent => Stamp::Absent,
            State::Directory { .. } => Stamp::Directory,
            State::Link { .. } => Stamp::Link,
            State::Pipe { .. } => Stamp::Special,
            State::File(Content { len, modified, .. }) => Stamp::File { len, modified },
        }
    }
}

impl Content {
    /// Whether that file starts with these bytes, as far as we have checked them.
    pub fn starts(&self, file: &Path) -> bool {
        let wanted = (self.len.min(CHECKED_END), self.crc32);
        file.symlink_metadata().is_ok_and(|it| it.is_file())
            && sum_of_end(file, self.len).is_ok_and(|found| found == wanted)
    }
}
