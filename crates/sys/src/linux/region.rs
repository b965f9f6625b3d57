//! Memory that ranks share for the program's own use.
//!
//! Unlike a [`Mapping`](crate::memory::Mapping), it is part of core dumps and may get huge pages.

mod shelf;

use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::ptr;

use rustix::fs::fstat;
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
pub use shelf::Shelf;

use super::mapping::PAGE_ALIGNMENT;
use crate::view::Shareable;

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// Whole pages at an aligned address. Each alignment below is a power of two.
pub struct Region {
    /// The addresses that are ours, of which those around the region cannot be touched.
    reserved: *mut [u8],
    start: *mut u8,
    len: usize,
}

// SAFETY: a region hands out only raw pointers and `Shareable` types.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    /// Zeroes, for this process alone.
    pub fn private(len: usize, alignment: usize) -> io::Result<Region> {
        let region = Region::reserve(len, alignment)?;
        // SAFETY: it replaces addresses that we have reserved and not yet used.
        unsafe {
            mmap_anonymous(region.start.cast(), region.len, ACCESS, MapFlags::PRIVATE | MapFlags::FIXED)?
        };
        Ok(region)
    }

    /// The first `len` bytes of a file.
    pub fn shared(file: BorrowedFd, len: usize, alignment: usize) -> io::Result<Region> {
        if (fstat(file)?.st_size as usize) < len.max(1) {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let region = Region::reserve(len, alignment)?;
        // SAFETY: as in `private`.
        unsafe {
            mmap(region.start.cast(), region.len, ACCESS, MapFlags::SHARED | MapFlags::FIXED, file, 0)?
        };
        Ok(region)
    }

    fn reserve(len: usize, alignment: usize) -> io::Result<Region> {
        let len = len.max(1);
        let room = len.checked_next_multiple_of(PAGE_ALIGNMENT).and_then(|len| len.checked_add(alignment));
        let room = room.ok_or(io::ErrorKind::OutOfMemory)?;
        // SAFETY: the kernel picks an unused address.
        let base = unsafe { mmap_anonymous(ptr::null_mut(), room, ProtFlags::empty(), MapFlags::PRIVATE)? };
        let base = base.cast::<u8>();
        let start = base.wrapping_add(base.addr().wrapping_neg() % alignment);
        Ok(Region { reserved: ptr::slice_from_raw_parts_mut(base, room), start, len })
    }

    /// It is valid for as long as the region lives.
    #[inline(always)]
    pub fn bytes(&self) -> *mut [u8] {
        ptr::slice_from_raw_parts_mut(self.start, self.len)
    }

    /// An entry of the array that the region starts with.
    #[inline(always)]
    pub fn entry<T: Shareable>(&self, index: usize) -> &T {
        const { assert!(align_of::<T>() <= 4096) };
        assert!(index < self.len / size_of::<T>());
        // SAFETY: the entry lies in the region, which starts on a page, and any bytes are a `T`.
        unsafe { &*self.start.cast::<T>().add(index) }
    }
}

/// One of no bytes.
impl Default for Region {
    fn default() -> Region {
        Region { reserved: ptr::slice_from_raw_parts_mut(ptr::null_mut(), 0), start: ptr::null_mut(), len: 0 }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if self.len == 0 {
            return;
        }
        Shelf::lock().remove(self);
        // SAFETY: the addresses are ours, and no entry is borrowed any more.
        let _ = unsafe { munmap(self.reserved.cast(), self.reserved.len()) };
    }
}

/// Whether this process may open the two descriptors that taking a file needs. A giver would wait
/// for ever for a taker that cannot.
pub fn has_spare_descriptors() -> bool {
    UnixStream::pair().is_ok()
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::os::fd::AsFd;

    use super::*;
    use crate::sync::{AtomicU64, Ordering};

    #[test]
    fn regions_of_one_file_are_aligned_and_see_each_other() {
        let file = crate::memory::anonymous_file(100).unwrap();
        let [one, other] =
            [64, 1 << 22].map(|alignment| Region::shared(file.as_fd(), 100, alignment).unwrap());
        assert_eq!(other.bytes().addr() % (1 << 22), 0);
        one.entry::<AtomicU64>(11).store(7, Ordering::Relaxed);
        assert_eq!(other.entry::<AtomicU64>(11).load(Ordering::Relaxed), 7);
        assert!(Region::shared(file.as_fd(), 101, 64).is_err());
        assert!(Region::private(usize::MAX - 9, 64).is_err());
    }
}
