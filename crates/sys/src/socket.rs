//! Unix sockets between processes of this user. Their names are abstract, so they leave no files.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

fn address(name: &str) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new_abstract_name(name.as_bytes())?)
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// Messages that arrive whole and in order.
    Packets,
    Stream,
    Datagrams,
}

/// No call on it waits: each gives `WouldBlock` instead.
pub struct Socket(OwnedFd);

impl Socket {
    fn new(kind: Kind) -> io::Result<Socket> {
        let kind = match kind {
            Kind::Packets => SocketType::SEQPACKET,
            Kind::Stream => SocketType::STREAM,
            Kind::Datagrams => SocketType::DGRAM,
        };
        Ok(Socket(net::socket_with(AddressFamily::UNIX, kind, FLAGS, None)?))
    }

    pub fn listen(kind: Kind, name: &str) -> io::Result<Socket> {
        let socket = Socket::new(kind)?;
        net::bind(&socket, &address(name)?)?;
        if !matches!(kind, Kind::Datagrams) {
            // The kernel cuts this down to its own limit.
            net::listen(&socket, i32::MAX)?;
        }
        Ok(socket)
    }

    pub fn connect(kind: Kind, name: &str) -> io::Result<Socket> {
        let socket = Socket::new(kind)?;
        net::connect(&socket, &address(name)?)?;
        // A datagram socket does not say whose it is.
        let is_trusted = matches!(kind, Kind::Datagrams) || socket.is_same_user()?;
        is_trusted.then_some(socket).ok_or_else(|| io::ErrorKind::PermissionDenied.into())
    }

    /// The next waiting connection. Those of other users are turned away.
    pub fn accept(&self) -> io::Result<Option<Socket>> {
        loop {
            match net::accept_with(self, FLAGS).map(Socket) {
                Ok(socket) if socket.is_same_user()? => return Ok(Some(socket)),
                Ok(_) | Err(Errno::CONNABORTED) => {}
                Err(Errno::AGAIN) => return Ok(None),
                Err(other) => return Err(other.into()),
            }
        }
    }

    fn is_same_user(&self) -> io::Result<bool> {
        Ok(net::sockopt::socket_peercred(self)?.uid == rustix::process::geteuid())
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        Ok(net::send(self, bytes, SendFlags::NOSIGNAL | SendFlags::DONTWAIT)?)
    }

    /// Returns 0 at the end.
    pub fn receive(&self, bytes: &mut [u8]) -> io::Result<usize> {
        Ok(net::recv(self, bytes, RecvFlags::DONTWAIT)?.0)
    }

    /// A copy of one of the program's own sockets, of any family. Its flags stay as they are.
    pub fn copy_of(number: RawFd) -> io::Result<Socket> {
        crate::process::copy_descriptor(number).map(Socket)
    }

    /// No two open sockets of a process have the same number.
    pub fn number(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Tells which of many sockets want attention, by their numbers. It is itself readable while one does.
pub struct Watcher(OwnedFd);

impl Watcher {
    pub fn new() -> io::Result<Watcher> {
        Ok(Watcher(epoll::create(epoll::CreateFlags::CLOEXEC)?))
    }

    /// Reports the socket while it has something to read or accept, or its other end is closed.
    pub fn add(&self, socket: &Socket) -> io::Result<()> {
        Ok(epoll::add(&self.0, socket, Watcher::token(socket), epoll::EventFlags::IN)?)
    }

    /// Whether to report the socket also while it has room to send.
    pub fn watch_for_room(&self, socket: &Socket, wanted: bool) -> io::Result<()> {
        let room = if wanted { epoll::EventFlags::OUT } else { epoll::EventFlags::empty() };
        Ok(epoll::modify(&self.0, socket, Watcher::token(socket), epoll::EventFlags::IN | room)?)
    }

    /// Closing alone would not end the reports while a forked child has a copy.
    pub fn close(&self, socket: Socket) {
        let _ = epoll::delete(&self.0, &socket);
    }

    fn token(socket: &Socket) -> epoll::EventData {
        epoll::EventData::new_u64(socket.number() as u64)
    }

    /// Some of the sockets that want attention now.
    pub fn ready(&self) -> impl Iterator<Item = RawFd> + use<> {
        let mut events = Vec::with_capacity(32);
        // With no time to wait, there is nothing that could fail.
        let _ = epoll::wait(&self.0, spare_capacity(&mut events), Some(&Timespec::default()));
        events.into_iter().map(|event| event.data.u64() as RawFd)
    }
}

impl AsFd for Watcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Sleeps until one of them is readable, for at most that long. A signal may end it early.
pub fn await_any<const N: usize>(sources: [BorrowedFd; N], longest: Duration) {
    let timeout = Timespec { tv_sec: longest.as_secs() as i64, tv_nsec: longest.subsec_nanos().into() };
    let _ = poll(&mut sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)), Some(&timeout));
}
