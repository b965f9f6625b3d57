//! Calling a peer. Its addresses are tried side by side, each a little after the one before.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use rankwire_sys::socket::{Kind, Socket, Watched, Watcher};

use super::greeting::{Arriving, Greeting, Name, Step};
use crate::Secret;

const STAGGER: Duration = Duration::from_millis(250);
/// A peer with too many callers hangs up on some.
const RETRIES: u32 = 8;

#[derive(Clone, Copy)]
pub enum Address {
    /// The Unix socket that belongs to the peer's name.
    Local,
    Tcp(SocketAddr),
}

pub fn local_name(Name { job, rank }: Name) -> String {
    format!("rankwire-{job:016x}-{rank}")
}

struct Attempt {
    socket: Watched,
    address: Address,
    hello: Greeting,
    /// When it began, until it is connected. After that only the peer's program decides how long it takes.
    connecting_since: Option<Instant>,
    welcome: Arriving,
}

pub struct Dial {
    caller: Name,
    called: Name,
    secret: Secret,
    untried: VecDeque<Address>,
    attempts: Vec<Attempt>,
    next_start: Instant,
    retries: u32,
    failures: Vec<(Address, io::Error)>,
}

pub enum Progress {
    Pending,
    Connected(Watched),
    Failed,
}

impl Dial {
    pub fn new(caller: Name, called: Name, secret: Secret, addresses: VecDeque<Address>) -> Dial {
        let (attempts, failures) = Default::default();
        Dial {
            caller,
            called,
            secret,
            untried: addresses,
            attempts,
            next_start: Instant::now(),
            retries: 0,
            failures,
        }
    }

    /// Call it when the watcher reports `token`, and a few times a second.
    pub fn advance(&mut self, watcher: &Watcher, token: u64, timeout: Duration) -> Progress {
        let now = Instant::now();
        loop {
            for mut attempt in std::mem::take(&mut self.attempts) {
                let is_late =
                    |attempt: &Attempt| attempt.connecting_since.is_some_and(|since| now - since > timeout);
                match attempt.advance(self.secret) {
                    Ok(()) => return Progress::Connected(attempt.socket),
                    Err(error) if error.kind() != ErrorKind::WouldBlock => self.fail(attempt.address, error),
                    Err(_) if is_late(&attempt) => self.fail(attempt.address, ErrorKind::TimedOut.into()),
                    Err(_) => self.attempts.push(attempt),
                }
            }
            if self.untried.is_empty() || now < self.next_start {
                let is_over = self.untried.is_empty() && self.attempts.is_empty();
                return if is_over { Progress::Failed } else { Progress::Pending };
            }
            let address = self.untried.pop_front().expect("it is not empty");
            self.next_start = now + STAGGER;
            let socket = match address {
                Address::Local => Socket::connect(Kind::Stream, &local_name(self.called)),
                Address::Tcp(address) => Socket::connect_tcp(address),
            };
            match socket.and_then(|socket| watcher.watch(socket, token)) {
                Ok(socket) => {
                    let (hello, welcome) = (Greeting::new(self.caller, self.called), Arriving::default());
                    self.attempts.push(Attempt {
                        socket,
                        address,
                        hello,
                        connecting_since: Some(now),
                        welcome,
                    });
                }
                // So many are dialling the peer that its queue is full.
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.untried.push_back(address),
                Err(error) => self.fail(address, error),
            }
        }
    }

    fn fail(&mut self, address: Address, error: io::Error) {
        use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        if matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof) && self.retries < RETRIES {
            self.retries += 1;
            self.untried.push_back(address);
        } else {
            self.failures.push((address, error));
            self.next_start = self.next_start.checked_sub(STAGGER).unwrap_or(self.next_start);
        }
    }

    /// Whether it has failed because the peer's host says that nobody listens.
    pub fn found_nobody(&self) -> bool {
        self.failures.iter().any(|(_, error)| error.kind() == ErrorKind::ConnectionRefused)
    }

    /// Each address that has failed, and why.
    pub fn report(&self) -> String {
        let describe = |(address, error): &(Address, io::Error)| match address {
            Address::Local => format!("its Unix socket: {error}"),
            Address::Tcp(address) => format!("{address}: {error}"),
        };
        self.failures.iter().map(describe).collect::<Vec<_>>().join("; ")
    }
}

impl Attempt {
    /// Gives `WouldBlock` until the handshake is done.
    fn advance(&mut self, secret: Secret) -> io::Result<()> {
        if self.connecting_since.is_some() {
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
}
