//! Descriptors that a process was started with.

use std::io;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{SocketType, sockopt};

/// A copy of the descriptor with that number, which closes on exec.
pub fn copy_descriptor(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: a plain system call; it fails if the number is not open.
    match unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, and ours alone.
        copy => Ok(unsafe { OwnedFd::from_raw_fd(copy) }),
    }
}

/// Shows `open` a copy of the descriptor whose number is in that variable. If `open` recognises the file as one that our
/// parent left for us, the original is closed.
pub fn take_inherited<T>(variable: &str, open: impl FnOnce(OwnedFd) -> Option<T>) -> Option<T> {
    let number = std::env::var(variable).ok()?.parse().ok()?;
    let opened = open(copy_descriptor(number).ok()?)?;
    // SAFETY: it is the parent's file, so nothing else in this process owns that number.
    unsafe { libc::close(number) };
    Some(opened)
}

/// Takes over the stream socket that our parent left open as `fd`, and makes it close on exec.
///
/// Returns `None`, and touches nothing, if `fd` is closed, is something else, or already closes on
/// exec. In the last case it cannot have been inherited, or has been adopted before.
pub fn adopt_socket(fd: RawFd) -> Option<UnixStream> {
    adopt(fd, SocketType::STREAM).map(UnixStream::from)
}

pub(crate) fn adopt(fd: RawFd, kind: SocketType) -> Option<OwnedFd> {
    // SAFETY: asking for flags is harmless for any number, open or not.
    if unsafe { libc::fcntl(fd, libc::F_GETFD) } != 0 {
        return None;
    }
    // SAFETY: `fd` is open, as the call above showed.
    let borrowed = unsafe { BorrowedFd::borrow_raw(fd) };
    if sockopt::socket_type(borrowed) != Ok(kind) {
        return None;
    }
    fcntl_setfd(borrowed, FdFlags::CLOEXEC).ok()?;
    // SAFETY: the parent left the socket for us, and the flag just set bars a second adoption.
    Some(unsafe { OwnedFd::from_raw_fd(fd) })
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::fd::{AsRawFd, IntoRawFd};

    use rustix::io::fcntl_getfd;

    use super::*;

    #[test]
    fn an_inherited_socket_is_adopted_once() {
        let (socket, _peer) = UnixStream::pair().unwrap();
        fcntl_setfd(&socket, FdFlags::empty()).unwrap();
        let fd = socket.into_raw_fd();
        let adopted = adopt_socket(fd).unwrap();
        assert_eq!(fcntl_getfd(&adopted), Ok(FdFlags::CLOEXEC));
        assert!(adopt_socket(fd).is_none());
    }

    #[test]
    fn anything_else_is_left_alone() {
        let file = File::open("/dev/null").unwrap();
        fcntl_setfd(&file, FdFlags::empty()).unwrap();
        assert!([file.as_raw_fd(), -1, RawFd::MAX].into_iter().all(|fd| adopt_socket(fd).is_none()));
        assert_eq!(fcntl_getfd(&file), Ok(FdFlags::empty()));
    }
}
