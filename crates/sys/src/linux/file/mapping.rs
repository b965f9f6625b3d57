//! Copying many runs to or from a file's cached pages in one system call.
//!
//! A load or store in a mapped file raises `SIGBUS` if the disk is full or the file has been cut short. So only the
//! kernel touches the mapping, in `process_vm_readv` and `process_vm_writev` on this very process. Those return an error.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::ptr;

use libc::iovec;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// The offset and the length of some bytes of a file.
pub type Run = (u64, usize);

/// A shared mapping of part of a file, which may reach past the file's end.
pub struct FileMapping {
    base: *mut u8,
    bytes: Range<u64>,
}

// SAFETY: no reference into the mapping is ever made, and any thread may pass its addresses to the kernel.
unsafe impl Send for FileMapping {}
// SAFETY: as above.
unsafe impl Sync for FileMapping {}

impl FileMapping {
    /// The most that one call takes.
    pub const MOST_RUNS: usize = libc::UIO_MAXIOV as usize;

    /// The file must be open for reading, and `start` on a page.
    pub fn new(file: &File, start: u64, len: usize, is_writable: bool) -> io::Result<FileMapping> {
        let access = if is_writable { ProtFlags::READ | ProtFlags::WRITE } else { ProtFlags::READ };
        // SAFETY: the kernel picks an unused address.
        let base = unsafe { mmap(ptr::null_mut(), len, access, MapFlags::SHARED, file, start)? };
        Ok(FileMapping { base: base.cast(), bytes: start..start + len as u64 })
    }

    pub fn covers(&self, bytes: &Range<u64>) -> bool {
        self.bytes.start <= bytes.start && bytes.end <= self.bytes.end
    }

    /// Deals the data out to the runs, and returns whether all of it went. Bytes past the end of the file are
    /// lost or refused. An error means that the system forbids the call.
    pub fn write(&self, runs: &[Run], data: &[u8]) -> io::Result<bool> {
        let (runs, data) = (self.vectors(runs), vector(data.as_ptr().cast_mut(), data.len()));
        // SAFETY: the kernel reads the slice, and writes only within the mapping.
        let copied =
            unsafe { libc::process_vm_readv(own_pid(), runs.as_ptr(), runs.len() as _, &data, 1, 0) };
        is_whole(copied, data.iov_len)
    }

    /// The reverse of [`FileMapping::write`]. Bytes past the end of the file are zeroes or refused.
    pub fn read(&self, runs: &[Run], into: &mut [u8]) -> io::Result<bool> {
        let (runs, into) = (self.vectors(runs), vector(into.as_mut_ptr(), into.len()));
        // SAFETY: the kernel reads the mapping, and writes only the slice, which is borrowed exclusively.
        let copied =
            unsafe { libc::process_vm_writev(own_pid(), runs.as_ptr(), runs.len() as _, &into, 1, 0) };
        is_whole(copied, into.iov_len)
    }

    fn vectors(&self, runs: &[Run]) -> Vec<iovec> {
        let locate = |&(offset, len): &Run| {
            assert!(offset.checked_add(len as u64).is_some_and(|end| self.covers(&(offset..end))));
            vector(self.base.wrapping_add((offset - self.bytes.start) as usize), len)
        };
        runs.iter().map(locate).collect()
    }
}

impl Drop for FileMapping {
    fn drop(&mut self) {
        // SAFETY: the addresses are ours, and nothing points to them.
        let _ = unsafe { munmap(self.base.cast(), (self.bytes.end - self.bytes.start) as usize) };
    }
}

fn vector(start: *mut u8, len: usize) -> iovec {
    iovec { iov_base: start.cast(), iov_len: len }
}

/// It is asked for each time, since a fork or a restart changes it.
fn own_pid() -> libc::pid_t {
    std::process::id() as libc::pid_t
}

fn is_whole(copied: isize, wanted: usize) -> io::Result<bool> {
    if copied >= 0 {
        return Ok(copied as usize == wanted);
    }
    let cause = io::Error::last_os_error();
    if cause.raw_os_error() == Some(libc::EFAULT) { Ok(false) } else { Err(cause) }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;
    use crate::memory::{PAGE_ALIGNMENT, anonymous_file};

    #[test]
    fn runs_leave_the_holes_alone_and_a_missing_page_is_no_signal() {
        let file = File::from(anonymous_file(8).unwrap());
        file.write_all_at(b"abcdefgh", 0).unwrap();
        let (mapping, mut found) = (FileMapping::new(&file, 0, 2 * PAGE_ALIGNMENT, true).unwrap(), [0; 5]);
        assert!(mapping.write(&[(1, 2), (5, 1)], b"XYZ").unwrap());
        assert!(mapping.read(&[(0, 4), (5, 1)], &mut found).unwrap());
        assert_eq!(&found, b"aXYdZ");
        let beyond = (PAGE_ALIGNMENT as u64, 4);
        assert!(!mapping.write(&[beyond], b"lost").unwrap());
        assert!(!mapping.read(&[(0, 1), beyond], &mut found).unwrap());
    }
}
