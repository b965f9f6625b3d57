//! Sparse shared memory.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;

use rustix::fs::{
    FallocateFlags, MemfdFlags, SealFlags, fallocate, fcntl_add_seals, fstat, ftruncate, memfd_create,
};
use rustix::io::Errno;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous, munmap};
use rustix::process::{Resource, getrlimit};

use crate::view::{Shareable, View};

/// A multiple of every page size in use, for offsets into a file.
pub const PAGE_ALIGNMENT: usize = 1 << 16;

/// A file of zeroes that has no name, takes memory only where it is touched, and closes on exec.
pub fn anonymous_file(len: usize) -> io::Result<OwnedFd> {
    let file = memfd_create("rankwire", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    // Several processes may grow it at once, and the slowest must not cut off what the others have added.
    fcntl_add_seals(&file, SealFlags::SHRINK)?;
    grow(file.as_fd(), len)?;
    Ok(file)
}

pub fn longest_file() -> u64 {
    getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX)
}

/// Makes an [`anonymous_file`] at least that long.
pub fn grow(file: BorrowedFd, len: usize) -> io::Result<()> {
    let len = len as u64;
    if fstat(file)?.st_size as u64 >= len {
        return Ok(());
    }
    // Going past the limit would raise SIGXFSZ, which explains nothing.
    if longest_file() < len {
        return Err(io::Error::other("the file size limit (ulimit -f) is too low"));
    }
    match ftruncate(file, len) {
        Err(Errno::PERM) if fstat(file)?.st_size as u64 >= len => Ok(()),
        result => Ok(result?),
    }
}

/// Makes all of an [`anonymous_file`] zeroes again, also where it is mapped.
pub fn clear(file: BorrowedFd) -> io::Result<()> {
    let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    Ok(fallocate(file, flags, 0, fstat(file)?.st_size as u64)?)
}

pub struct Mapping {
    base: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping hands out only views of `Shareable` types.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
const SHARED: MapFlags = MapFlags::SHARED.union(MapFlags::NORESERVE);

impl Mapping {
    pub fn new(file: BorrowedFd, offset: usize, len: usize) -> io::Result<Arc<Mapping>> {
        // SAFETY: the kernel picks an unused address.
        let base = unsafe { mmap(std::ptr::null_mut(), len, ACCESS, SHARED, file, offset as u64) };
        let base = base.map_err(|cause| match getrlimit(Resource::As).current {
            Some(_) if cause == Errno::NOMEM => {
                io::Error::other("the address space limit (ulimit -v) is too low")
            }
            _ => cause.into(),
        })?;
        let mapping = Mapping { base: NonNull::new(base.cast()).ok_or(io::ErrorKind::OutOfMemory)?, len };
        mapping.keep_sparse();
        Ok(Arc::new(mapping))
    }

    /// Lets go of the file. Views stay valid, and see zeroes.
    pub fn close(&self) -> io::Result<()> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED;
        // SAFETY: the range is ours, and shareable types tolerate any change of contents.
        unsafe { mmap_anonymous(self.base.as_ptr().cast(), self.len, ACCESS, flags)? };
        Ok(())
    }

    /// A core dump would fill in every hole, and huge pages most of them. Failure costs only that.
    fn keep_sparse(&self) {
        for advice in [Advice::LinuxDontDump, Advice::LinuxNoHugepage] {
            // SAFETY: the range is ours, and this advice does not change its contents.
            let _ = unsafe { madvise(self.base.as_ptr().cast(), self.len, advice) };
        }
    }

    pub fn view<T: Shareable>(self: &Arc<Self>, offset: usize) -> View<T> {
        // SAFETY: the place is within the mapping and aligned, and any bytes are a valid `T`.
        unsafe { View::new(self.locate(offset, 1), self.clone()) }
    }

    pub fn slice<T: Shareable>(self: &Arc<Self>, offset: usize, count: usize) -> View<[T]> {
        // SAFETY: as in `view`, for each element.
        unsafe { View::new(NonNull::slice_from_raw_parts(self.locate(offset, count), count), self.clone()) }
    }

    fn locate<T>(&self, offset: usize, count: usize) -> NonNull<T> {
        let end = count.checked_mul(size_of::<T>()).and_then(|len| len.checked_add(offset));
        assert!(
            end.is_some_and(|end| end <= self.len) && offset.is_multiple_of(align_of::<T>()),
            "shared memory is corrupt"
        );
        // SAFETY: the offset lies within the mapping.
        unsafe { self.base.add(offset).cast() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every view keeps the mapping alive, so none is left.
        let _ = unsafe { munmap(self.base.as_ptr().cast(), self.len) };
    }
}

/// Whether the kernel would crawl in a copy between these addresses. It uses `rep movsb`, which on AMD's Zen
/// is up to 16 times slower when the destination lies just above the source within a page.
pub fn kernel_copies_slowly(from: usize, to: usize) -> bool {
    (1..32).contains(&(to.wrapping_sub(from) % 4096))
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;
    use crate::sync::{AtomicU32, AtomicU64, Ordering};

    #[test]
    fn a_view_outside_the_mapping_or_out_of_line_is_refused() {
        let mapping = Mapping::new(anonymous_file(4096).unwrap().as_fd(), 0, 4096).unwrap();
        assert_eq!(mapping.slice::<AtomicU64>(8, 511).len(), 511);
        for (offset, count) in [(8, 512), (4, 1), (usize::MAX - 7, 2), (0, 1 << 61)] {
            assert!(catch_unwind(AssertUnwindSafe(|| mapping.slice::<AtomicU64>(offset, count))).is_err());
        }
    }

    #[test]
    fn a_view_outlives_closing() {
        let file = anonymous_file(2 * PAGE_ALIGNMENT).unwrap();
        let mapping = Mapping::new(file.as_fd(), PAGE_ALIGNMENT, PAGE_ALIGNMENT).unwrap();
        let word = mapping.view::<AtomicU32>(64);
        word.store(7, Ordering::Relaxed);
        mapping.close().unwrap();
        assert_eq!(word.swap(9, Ordering::Relaxed), 0);
        drop(mapping);
        assert_eq!(word.load(Ordering::Relaxed), 9);
    }

    #[test]
    fn a_file_size_limit_is_an_error_and_not_a_signal() {
        // The limit binds a whole process, so the test runs itself again under it.
        if getrlimit(Resource::Fsize).current.is_some_and(|most| most < 1 << 20) {
            return assert!(anonymous_file(1 << 20).unwrap_err().to_string().contains("ulimit -f"));
        }
        let output = std::process::Command::new("sh")
            .args(["-c", r#"ulimit -f 8 && exec "$0" a_file_size_limit"#])
            .arg(std::env::current_exe().unwrap())
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
    }
}
