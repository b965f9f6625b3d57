//! Sockets that never wait. Unix ones join processes of this user, under abstract names that leave no files.

mod knock;
mod tcp;
mod watcher;

use std::io::{self, IoSlice, IoSliceMut};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

pub use knock::{Answer, Knock};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
pub use tcp::{Interface, interfaces};
pub use watcher::{Watched, Watcher, await_any};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

fn address(name: &str) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new_abstract_name(name.as_bytes())?)
}

/// rustix's call is unsound for a peer outside our PID namespace, whose number is 0.
pub(crate) fn is_same_user(socket: &impl AsRawFd) -> bool {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (place, mut len) = (std::ptr::from_mut(&mut peer).cast(), size_of::<libc::ucred>() as u32);
    // SAFETY: the kernel writes at most `len` bytes, and any are a valid value.
    let status =
        unsafe { libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut len) };
    status == 0 && peer.uid == crate::host::user()
}

/// Whether a call has failed because it was given memory that the process cannot use.
pub fn is_bad_address(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EFAULT)
}

/// The usual soft limit on descriptors is too low for a rank with a thousand peers.
fn open<T>(make: impl Fn() -> Result<T, Errno>) -> Result<T, Errno> {
    let with_higher_limit = || {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).and_then(|()| make())
    };
    make().or_else(|error| if error == Errno::MFILE { with_higher_limit() } else { Err(error) })
}

#[derive(Clone, Copy)]
pub enum Kind {
    Stream,
    Datagrams,
}

/// No call on it waits: each gives `WouldBlock` instead.
pub struct Socket(OwnedFd);

impl Socket {
    fn new(kind: Kind) -> io::Result<Socket> {
        let kind = match kind {
            Kind::Stream => SocketType::STREAM,
            Kind::Datagrams => SocketType::DGRAM,
        };
        Ok(Socket(open(|| net::socket_with(AddressFamily::UNIX, kind, FLAGS, None))?))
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
        let is_trusted = matches!(kind, Kind::Datagrams) || is_same_user(&socket.0);
        is_trusted.then_some(socket).ok_or_else(|| io::ErrorKind::PermissionDenied.into())
    }

    /// The next waiting connection. Those of other users on a Unix socket are turned away.
    pub fn accept(&self) -> io::Result<Option<Socket>> {
        Ok(self.accept_from()?.map(|(socket, _)| socket))
    }

    /// The same with the caller's address, if that is on TCP.
    pub fn accept_from(&self) -> io::Result<Option<(Socket, Option<SocketAddr>)>> {
        loop {
            match open(|| net::acceptfrom_with(self, FLAGS))
                .map(|(new, from)| (new, from.and_then(tcp::ip_address)))
            {
                Ok((socket, from)) if from.is_some() || is_same_user(&socket) => {
                    return Ok(Some((Socket(socket), from)));
                }
                // Linux reports here what has befallen the new connection.
                Ok(_) | Err(Errno::CONNABORTED | Errno::PROTO | Errno::NETUNREACH | Errno::HOSTUNREACH) => {}
                Err(Errno::AGAIN) => return Ok(None),
                Err(other) => return Err(other.into()),
            }
        }
    }

    fn is_unix(&self) -> bool {
        !matches!(net::sockopt::socket_domain(self), Ok(AddressFamily::INET | AddressFamily::INET6))
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        Ok(net::send(self, bytes, SendFlags::NOSIGNAL | SendFlags::DONTWAIT)?)
    }

    /// Returns 0 at the end.
    pub fn receive(&self, bytes: &mut [u8]) -> io::Result<usize> {
        Ok(net::recv(self, bytes, RecvFlags::DONTWAIT)?.0)
    }

    pub fn send_gathered(&self, pieces: &[IoSlice]) -> io::Result<usize> {
        let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
        match pieces {
            [only] => self.send(only),
            _ => Ok(net::sendmsg(self, pieces, &mut Default::default(), flags)?),
        }
    }

    pub fn receive_scattered(&self, pieces: &mut [IoSliceMut]) -> io::Result<usize> {
        match pieces {
            [only] => self.receive(only),
            _ => Ok(net::recvmsg(self, pieces, &mut Default::default(), RecvFlags::DONTWAIT)?.bytes),
        }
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
