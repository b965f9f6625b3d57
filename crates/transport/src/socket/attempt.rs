//! One call to one address of a peer.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use rankwire_sys::socket::{Kind, Socket, Watched, Watcher};

use super::greeting::{Arriving, Greeting, Step};
use crate::Secret;

#[derive(Clone, Copy)]
pub enum Address {
    /// The Unix socket that belongs to the peer's name.
    Local,
    Tcp(SocketAddr),
}

/// It follows the secret, so that two restarts of one checkpoint can both listen.
pub fn local_name(rank: u32, secret: Secret) -> String {
    format!("rankwire-{}-{rank}", hex::encode(&secret.sign("socket", &[])[..8]))
}

impl Address {
    pub fn tcp(self) -> Option<SocketAddr> {
        if let Address::Tcp(address) = self { Some(address) } else { None }
    }
}

pub enum Answer {
    NoneYet,
    Welcome,
    /// The host is there, but drops the call. It does so when too many wait for a rank that computes.
    Engaged,
}

pub struct Attempt {
    pub socket: Watched,
    pub address: Address,
    hello: Greeting,
    /// When it began, until it is connected. After that only the peer's program decides how long it takes.
    connecting_since: Option<Instant>,
    welcome: Arriving,
    /// A call to port 0, which a live host refuses, and when that began.
    probe: Option<(Socket, Instant)>,
}

impl Attempt {
    pub fn start(
        address: Address,
        hello: Greeting,
        secret: Secret,
        watcher: &Watcher,
        token: u64,
        timeout: Duration,
    ) -> io::Result<Attempt> {
        let socket = match address {
            Address::Local => Socket::connect(Kind::Stream, &local_name(hello.called.rank, secret))?,
            Address::Tcp(address) => Socket::connect_tcp(address)?,
        };
        socket.keep_alive(timeout);
        let (socket, welcome) = (watcher.watch(socket, token)?, Arriving::default());
        Ok(Attempt { socket, address, hello, connecting_since: Some(Instant::now()), welcome, probe: None })
    }

    pub fn is_connected(&self) -> bool {
        self.connecting_since.is_none()
    }

    pub fn advance(&mut self, secret: Secret, timeout: Duration) -> io::Result<Answer> {
        match self.shake_hands(secret) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.look_into_silence(timeout / 2),
            other => other.map(|()| Answer::Welcome),
        }
    }

    fn shake_hands(&mut self, secret: Secret) -> io::Result<()> {
        if !self.is_connected() {
            let sent = self.hello.send(&self.socket, Step::Hello, [0; 2], secret);
            self.socket.want_room(sent.is_err())?;
            sent?;
            self.connecting_since = None;
        }
        let welcome =
            Greeting::decode(&self.welcome.receive(&self.socket)?, Step::Welcome, self.hello.nonce, secret)?;
        // If the peer is gone by now, reading will tell in what way.
        let _ = self.hello.send(&self.socket, Step::Confirmation, welcome.nonce, secret);
        Ok(())
    }

    /// The call gets that long, and then the probe.
    fn look_into_silence(&mut self, patience: Duration) -> io::Result<Answer> {
        let Address::Tcp(address) = self.address else { return Ok(Answer::NoneYet) };
        if self.connecting_since.map_or_else(|| self.socket.unanswered_for(), |since| since.elapsed())
            <= patience
        {
            self.probe = None;
            return Ok(Answer::NoneYet);
        }
        let start =
            || io::Result::Ok((Socket::connect_tcp(SocketAddr::new(address.ip(), 0))?, Instant::now()));
        let (probe, since) = self.probe.take().map_or_else(start, Ok)?;
        match probe.send(&[]).map_err(|error| error.kind()) {
            Err(ErrorKind::ConnectionRefused) => Ok(Answer::Engaged),
            Err(ErrorKind::WouldBlock) if since.elapsed() <= patience => {
                self.probe = Some((probe, since));
                Ok(Answer::NoneYet)
            }
            _ => Err(ErrorKind::TimedOut.into()),
        }
    }
}
