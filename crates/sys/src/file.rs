//! What files can do beyond `std`.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// Reserves room on the device for the first `len` bytes, and lengthens the file if it is shorter.
pub fn allocate(file: &File, len: i64) -> io::Result<()> {
    loop {
        // SAFETY: it takes only numbers. Unlike the bare system call, it works on any file system.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, len) } {
            0 => return Ok(()),
            libc::EINTR => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
}
