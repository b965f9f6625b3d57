//! Passing a descriptor to other processes of this user, over an abstract Unix socket.
//!
//! Such a socket cannot be reached from another network namespace, so a giver must not count on its takers.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::lifeline::{receive_with, send_with};
use crate::socket::is_same_user;

pub struct Giver {
    listener: UnixListener,
    name: String,
}

impl Giver {
    pub fn listen() -> io::Result<Giver> {
        let name = format!("rankwire-{:016x}", crate::host::random());
        Ok(Giver { listener: UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?, name })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns once that many processes have been sent the descriptor.
    pub fn give(self, file: BorrowedFd, takers: usize) -> io::Result<()> {
        self.give_unless(file, takers, || false)
    }

    /// It asks now and then whether to give up, since a taker may never come.
    pub fn give_unless(
        self,
        file: BorrowedFd,
        mut takers: usize,
        is_futile: impl Fn() -> bool,
    ) -> io::Result<()> {
        const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };
        while takers > 0 {
            match poll(&mut [PollFd::new(&self.listener, PollFlags::IN)], Some(&PAUSE)) {
                Ok(0) | Err(Errno::INTR) if is_futile() => return Err(io::Error::other("not all have come")),
                Ok(0) | Err(Errno::INTR) => continue,
                other => other?,
            };
            let (stream, _) = self.listener.accept()?;
            if is_same_user(&stream) && send(&stream, file)? {
                takers -= 1;
            }
        }
        Ok(())
    }
}

/// Returns false if the taker has gone.
fn send(stream: &UnixStream, file: BorrowedFd) -> io::Result<bool> {
    loop {
        match send_with(stream.as_fd(), &[0], Some(file)) {
            Ok(()) => return Ok(true),
            Err(Errno::PIPE | Errno::CONNRESET) => return Ok(false),
            // Descriptors in flight count against `ulimit -n` until earlier takers get to run.
            Err(Errno::TOOMANYREFS) => std::thread::sleep(Duration::from_millis(1)),
            Err(other) => return Err(other.into()),
        }
    }
}

/// Fetches the descriptor from the [`Giver`] of that name.
pub fn take(name: &str) -> io::Result<OwnedFd> {
    let address = SocketAddr::from_abstract_name(name)?;
    // With many takers the backlog fills, and a profiler's signal may end the wait for a place.
    let stream = loop {
        match UnixStream::connect_addr(&address) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => break result?,
        }
    };
    if !is_same_user(&stream) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    receive_with(stream.as_fd(), &mut [0])?.1.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn every_taker_gets_the_file_though_one_has_hung_up() {
        let (giver, file) = (Giver::listen().unwrap(), crate::memory::anonymous_file(123).unwrap());
        let name = giver.name().to_owned();
        let gone = UnixStream::connect_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        gone.shutdown(std::net::Shutdown::Both).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| giver.give(file.as_fd(), 3).unwrap());
            for _ in 0..3 {
                assert_eq!(rustix::fs::fstat(take(&name).unwrap()).unwrap().st_size, 123);
            }
        });
    }
}
