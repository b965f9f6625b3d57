//! Asking a peer's kernel whether the peer is still there.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, connect, socket_with, sockopt};

pub enum Answer {
    NotYet,
    There,
    /// It was there, and has closed the connection. Only another knock can tell whether it still is.
    Closed,
}

/// A connection to a listener that carries no data. The kernel answers it even if the process is busy.
pub struct Knock(TcpStream);

impl Knock {
    /// The knock fails once the host has been silent for about four times `interval`. There is none if
    /// this process is short of descriptors, which says nothing about the peer.
    pub fn new(address: SocketAddr, interval: Duration) -> io::Result<Option<Knock>> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let Ok(socket) = socket_with(family, SocketType::STREAM, flags, None) else { return Ok(None) };
        let interval = Duration::from_secs(interval.as_secs().clamp(1, 3600));
        sockopt::set_socket_keepalive(&socket, true)?;
        sockopt::set_tcp_keepidle(&socket, interval)?;
        sockopt::set_tcp_keepintvl(&socket, interval)?;
        sockopt::set_tcp_keepcnt(&socket, 3)?;
        match connect(&socket, &address) {
            Ok(()) | Err(Errno::INPROGRESS) => Ok(Some(Knock(socket.into()))),
            Err(error) => Err(error.into()),
        }
    }

    pub fn answer(&self) -> io::Result<Answer> {
        match self.0.peek(&mut [0]).map_err(|error| (error.kind(), error)) {
            Ok(0) | Err((io::ErrorKind::ConnectionReset, _)) => Ok(Answer::Closed),
            Ok(_) => Ok(Answer::There),
            Err((io::ErrorKind::WouldBlock, _)) if self.0.peer_addr().is_ok() => Ok(Answer::There),
            Err((io::ErrorKind::WouldBlock, _)) => Ok(Answer::NotYet),
            Err((_, error)) => Err(error),
        }
    }
}
