//! What kind a file system is, and what happens on it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::fs::{CWD, Mode};

/// A named one, for its owner alone.
pub fn make_pipe(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?)
}

/// The bytes that an ordinary user can still write there.
pub fn free_bytes(path: &Path) -> io::Result<u64> {
    Ok(rustix::fs::statvfs(path).map(|system| system.f_bavail.saturating_mul(system.f_frsize))?)
}

/// By the type that `statfs` gives.
pub(crate) fn is_local(kind: u32) -> bool {
    // ext2 to ext4, XFS, Btrfs, ZFS, F2FS, FAT, exFAT
    matches!(kind, 0xef53 | 0x5846_5342 | 0x9123_683e | 0x2fc1_2fc1 | 0xf2f5_2010 | 0x4d44 | 0x2011_bab0)
        // tmpfs, ramfs, overlayfs, SquashFS, EROFS
        || matches!(kind, 0x0102_1994 | 0x8584_58f6 | 0x794c_7630 | 0x7371_7368 | 0xe0f5_e1e2)
}

/// Whether the path lies on a kind of file system that other machines do not have mounted.
pub fn is_on_own_disk(path: &Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|system| is_local(system.f_type as u32))
}

/// Sees what the processes of this machine do.
pub struct FileWatcher(OwnedFd);

/// Each has the number of its watch.
pub enum FileEvent {
    Written(i32),
    /// A file of that directory, which was open for writing.
    Closed(i32, OsString),
}

impl FileWatcher {
    pub fn new() -> io::Result<FileWatcher> {
        Ok(FileWatcher(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    pub fn watch_next_write(&self, file: &Path) -> io::Result<i32> {
        Ok(inotify::add_watch(&self.0, file, WatchFlags::MODIFY | WatchFlags::ONESHOT)?)
    }

    /// The kernel merges equal events in a row, so it also asks for the openings, which come between most closes.
    pub fn watch_closes(&self, directory: &Path) -> io::Result<i32> {
        Ok(inotify::add_watch(&self.0, directory, WatchFlags::CLOSE_WRITE | WatchFlags::OPEN)?)
    }

    /// Keeps apart all closes of that file, by a second event for each. It ends a watch for its next write.
    pub fn part_closes(&self, file: &Path) -> io::Result<()> {
        Ok(inotify::add_watch(&self.0, file, WatchFlags::CLOSE_WRITE).map(drop)?)
    }

    /// Those so far.
    pub fn events(&self) -> Vec<FileEvent> {
        let (mut buffer, mut events) = ([MaybeUninit::uninit(); 4096], Vec::new());
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        while let Ok(event) = reader.next() {
            if event.events().contains(ReadFlags::MODIFY) {
                events.push(FileEvent::Written(event.wd()));
            } else if let Some(name) = event.file_name()
                && event.events().contains(ReadFlags::CLOSE_WRITE)
            {
                events.push(FileEvent::Closed(event.wd(), OsStr::from_bytes(name.to_bytes()).into()));
            }
        }
        events
    }
}

impl AsRawFd for FileWatcher {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
