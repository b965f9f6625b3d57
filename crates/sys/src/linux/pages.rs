//! Changing what lies behind some pages of the heap, without moving them.

use std::os::fd::BorrowedFd;
use std::{io, slice};

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous};

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
/// The most bytes that exist twice at a time.
const STEP: usize = 16 << 20;

pub fn page_size() -> usize {
    // SAFETY: it only reads a value of the C library's.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Moves the pages into a file of zeroes at that offset, where `alias` has it mapped already.
///
/// # Safety
/// Both are whole pages of the caller's, and nobody else writes to them meanwhile.
pub unsafe fn move_into_file(
    pages: *mut [u8],
    file: BorrowedFd,
    offset: usize,
    alias: *mut u8,
) -> io::Result<()> {
    for done in (0..pages.len()).step_by(STEP) {
        let (start, len) = (pages.cast::<u8>().wrapping_add(done), STEP.min(pages.len() - done));
        // SAFETY: the caller vouches for both ranges, and the new mapping has the contents of the old.
        unsafe {
            let (old, new) =
                (slice::from_raw_parts(start, len), slice::from_raw_parts_mut(alias.add(done), len));
            let pairs = old.chunks(page_size()).zip(new.chunks_mut(page_size()));
            // A page that the program has not touched should take no memory yet.
            pairs
                .filter(|(old, _)| old.iter().fold(0, |bits, byte| bits | byte) != 0)
                .for_each(|(old, new)| new.copy_from_slice(old));
            mmap(
                start.cast(),
                len,
                ACCESS,
                MapFlags::SHARED | MapFlags::FIXED,
                file,
                (offset + done) as u64,
            )?;
        }
    }
    Ok(())
}

/// Makes pages that have been in a file private zeroes again.
///
/// # Safety
/// They are whole pages of the caller's, whose contents nobody needs.
pub unsafe fn take_out_of_file(pages: *mut [u8]) -> io::Result<()> {
    // SAFETY: the caller vouches for the range.
    unsafe {
        // Other processes may keep the file for long. If this fails, they keep these pages too.
        let _ = madvise(pages.cast(), pages.len(), Advice::LinuxRemove);
        mmap_anonymous(pages.cast(), pages.len(), ACCESS, MapFlags::PRIVATE | MapFlags::FIXED)?;
    }
    Ok(())
}
