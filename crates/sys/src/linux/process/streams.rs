//! Standard streams, for a process that passes on the output of others.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, Winsize};

/// Its rows and columns, if the file is a terminal.
pub fn terminal_size(file: impl AsFd) -> Option<[u16; 2]> {
    termios::tcgetwinsize(file).ok().map(|size| [size.ws_row, size.ws_col])
}

/// A new terminal of that size, as a reading and a writing end. Bytes pass unchanged. Once the
/// writers have gone, a read fails where a pipe would give end of file.
pub fn pseudo_terminal([ws_row, ws_col]: [u16; 2]) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = pty::openpt(flags)?;
    pty::unlockpt(&reader)?;
    let writer = pty::ioctl_tiocgptpeer(&reader, flags)?;
    let mut modes = termios::tcgetattr(&writer)?;
    modes.make_raw();
    termios::tcsetattr(&writer, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&writer, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 })?;
    Ok((reader, writer))
}

/// Writes everything, even if a process that shares the file has made it non-blocking.
pub fn write_all(fd: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let written = match rustix::io::write(fd, bytes) {
            Err(Errno::AGAIN) => poll(&mut [PollFd::new(&fd, PollFlags::OUT)], None).map(|_| 0),
            other => other,
        };
        match written {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// The bytes that wait in a pipe.
pub fn unread_bytes(pipe: impl AsFd) -> io::Result<usize> {
    Ok(rustix::io::ioctl_fionread(pipe)? as usize)
}
