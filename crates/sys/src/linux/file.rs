//! What files can do beyond `std`, above all about the cache that a network file system has on each client.

mod mapping;

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

pub use mapping::{FileMapping, Run};
use rustix::fs::{self, Advice, AtFlags, FallocateFlags, FlockOperation, OFlags, StatFs, StatxFlags};
use rustix::io::{Errno, retry_on_intr};

/// What is known of a file system's cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    /// It is local, or keeps its clients' caches in step.
    Coherent,
    /// Each client has its own, which `O_DIRECT` passes by.
    Bypassable,
    Unknown,
}

impl Caching {
    pub fn of(file: &File) -> Caching {
        // A device's data is not in the file system that names it.
        if file.metadata().is_ok_and(|found| !found.is_file()) {
            return Caching::Coherent;
        }
        Caching::by_type(retry_on_intr(|| fs::fstatfs(file)))
    }

    fn by_type(found: Result<StatFs, Errno>) -> Caching {
        match found.map(|found| found.f_type as u32) {
            Ok(kind) if crate::file_system::is_local(kind) => Caching::Coherent,
            // Lustre, GPFS, PanFS, CephFS, GFS2, OCFS2
            Ok(
                super::lustre::FILE_SYSTEM
                | 0x4750_4653
                | 0xaad7_aaea
                | 0x00c3_6400
                | 0x0116_1970
                | 0x7461_636f,
            ) => Caching::Coherent,
            // NFS, FUSE, 9P, both kinds of SMB, BeeGFS
            Ok(0x6969 | 0x6573_5546 | 0x0102_1997 | 0xff53_4d42 | 0xfe53_4d42 | 0x1983_0326) => {
                Caching::Bypassable
            }
            _ => Caching::Unknown,
        }
    }
}

/// Whether a shared mapping of the file is the one cache that every read and write of it goes through.
pub fn maps_its_cache(file: &File, is_writable: bool) -> bool {
    let suits = |found: StatFs| match found.f_type as u32 {
        // ZFS copies between a mapping and a cache of its own.
        0x2fc1_2fc1 => false,
        // On overlayfs, a reader's mapping stays with the lower layer when a writer copies the file up.
        0x794c_7630 => is_writable,
        kind => crate::file_system::is_local(kind),
    };
    file.metadata().is_ok_and(|found| found.is_file()) && retry_on_intr(|| fs::fstatfs(file)).is_ok_and(suits)
}

/// Has a client compare its attributes with the server's, and drop what has changed. An error will
/// come up again in the call that this one prepares.
fn revalidate_at(directory: impl AsFd, path: &Path) {
    let (flags, wanted) = (AtFlags::STATX_FORCE_SYNC | AtFlags::EMPTY_PATH, StatxFlags::BASIC_STATS);
    let _ = retry_on_intr(|| fs::statx(&directory, path, flags, wanted));
}

/// Brings this client's idea of the file's size up to date.
pub fn revalidate(file: &File) {
    revalidate_at(file, Path::new(""));
}

/// A client remembers which file each name means, and that a name means none. This has it check those of
/// an absolute path. Returns false if the file system needs no such thing.
pub fn revalidate_path(path: &Path) -> bool {
    let directory = path.parent().unwrap_or(path);
    let is_needed = Caching::by_type(retry_on_intr(|| fs::statfs(directory))) != Caching::Coherent;
    if is_needed {
        let directories: Vec<_> = directory.ancestors().collect();
        directories.into_iter().rev().for_each(|directory| revalidate_at(fs::CWD, directory));
    }
    is_needed
}

/// Drops the file's pages from this client's cache, but for those that have yet to be written.
pub fn drop_pages(file: &File) -> io::Result<()> {
    Ok(fs::fadvise(file, 0, None, Advice::DontNeed)?)
}

/// A page that is still being read ahead could not be dropped.
pub fn stop_reading_ahead(file: &File) -> io::Result<()> {
    Ok(fs::fadvise(file, 0, None, Advice::Random)?)
}

/// Turns `O_DIRECT` on or off.
pub fn set_direct(file: &File, is_direct: bool) -> io::Result<()> {
    let mut flags = fs::fcntl_getfl(file)?;
    flags.set(OFlags::DIRECT, is_direct);
    Ok(fs::fcntl_setfl(file, flags)?)
}

/// Does the work under an `fcntl` lock on the whole file, or without if the file system grants none.
pub fn with_lock<R>(file: &File, is_exclusive: bool, work: impl FnOnce() -> R) -> R {
    let lock = if is_exclusive { FlockOperation::LockExclusive } else { FlockOperation::LockShared };
    let is_locked = retry_on_intr(|| fs::fcntl_lock(file, lock)).is_ok();
    let result = work();
    if is_locked {
        let _ = retry_on_intr(|| fs::fcntl_lock(file, FlockOperation::Unlock));
    }
    result
}

/// Reserves room on the device for the first `len` bytes, and lengthens the file if it is shorter.
/// Returns false if the file system has no call for that.
pub fn allocate(file: &File, len: u64) -> io::Result<bool> {
    match retry_on_intr(|| fs::fallocate(file, FallocateFlags::empty(), 0, len)) {
        Ok(()) => Ok(true),
        Err(Errno::OPNOTSUPP) => Ok(false),
        Err(cause) => Err(cause.into()),
    }
}

/// The same number in all processes that see this file through one cache: those of one kernel, and one mount.
pub fn cache_identity(file: &File) -> io::Result<u64> {
    let (found, mut hasher) = (fs::fstat(file)?, DefaultHasher::new());
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok();
    // Virtual machines that start from one snapshot have one boot, but not one name.
    (boot, crate::host::name(), found.st_dev, found.st_ino).hash(&mut hasher);
    Ok(hasher.finish())
}
