//! Standard streams, for a process that passes on the output of others.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net;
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

/// From now on, what arrives on a Unix socket comes with its sender.
pub fn ask_for_senders(socket: impl AsFd) -> io::Result<()> {
    Ok(net::sockopt::set_socket_passcred(socket, true)?)
}

/// Reads from such a socket. It also gives the process that has sent the bytes, if we can see that.
pub fn receive_with_sender(socket: impl AsFd, bytes: &mut [u8]) -> io::Result<(usize, Option<i32>)> {
    // SAFETY: all zeroes is a valid header. It points to buffers of the lengths given, and the kernel writes the one message
    // for which there is room.
    unsafe {
        let (mut header, mut sender) = std::mem::zeroed::<(libc::msghdr, Sender)>();
        let mut piece = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        (header.msg_iov, header.msg_iovlen) = (&raw mut piece, 1);
        (header.msg_control, header.msg_controllen) = ((&raw mut sender).cast(), size_of::<Sender>());
        let count = libc::recvmsg(socket.as_fd().as_raw_fd(), &mut header, libc::MSG_CMSG_CLOEXEC);
        let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
        Ok((count, (sender.0.cmsg_type == libc::SCM_CREDENTIALS && sender.1.pid > 0).then_some(sender.1.pid)))
    }
}

/// rustix has no value for a sender in a namespace that we cannot see.
#[repr(C)]
struct Sender(libc::cmsghdr, libc::ucred);
