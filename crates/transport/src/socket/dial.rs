//! Calling a peer. Its addresses are tried side by side, each a little after the one before.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use rankwire_sys::socket::{Watched, Watcher};

use super::attempt::{Address, Answer, Attempt};
use super::greeting::{Greeting, Name};
use crate::Secret;

const STAGGER: Duration = Duration::from_millis(250);
/// Once a call is through, the peer is most likely computing, and more calls would only fill its queue.
const STAGGER_ONCE_CONNECTED: Duration = Duration::from_secs(5);
/// A peer with too many callers hangs up on some.
const RETRIES: u32 = 8;

pub struct Dial {
    caller: Name,
    called: Name,
    secret: Secret,
    untried: VecDeque<Address>,
    attempts: Vec<Attempt>,
    /// When the newest attempt began, unless one has failed since.
    last_start: Option<Instant>,
    retries: u32,
    /// How often the peer has been found engaged.
    pub engagements: u32,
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
            last_start: None,
            engagements: 0,
            retries: 0,
            failures,
        }
    }

    /// Call it when the watcher reports `token`, and a few times a second.
    pub fn advance(&mut self, watcher: &Watcher, token: u64, timeout: Duration) -> Progress {
        loop {
            for mut attempt in std::mem::take(&mut self.attempts) {
                match attempt.advance(self.secret, timeout) {
                    Ok(Answer::Welcome) => return Progress::Connected(attempt.socket),
                    Ok(Answer::NoneYet) => self.attempts.push(attempt),
                    Ok(Answer::Engaged) => {
                        self.engagements += 1;
                        self.untried.push_back(attempt.address);
                    }
                    Err(error) => self.fail(attempt.address, error),
                }
            }
            let stagger = if self.attempts.iter().any(Attempt::is_connected) {
                STAGGER_ONCE_CONNECTED
            } else {
                STAGGER
            };
            let is_due = self.last_start.is_none_or(|start| start.elapsed() >= stagger);
            let Some(address) = is_due.then(|| self.untried.pop_front()).flatten() else {
                let is_over = self.untried.is_empty() && self.attempts.is_empty();
                return if is_over { Progress::Failed } else { Progress::Pending };
            };
            self.last_start = Some(Instant::now());
            let hello = Greeting::new(self.caller, self.called);
            match Attempt::start(address, hello, self.secret, watcher, token, timeout) {
                Ok(attempt) => self.attempts.push(attempt),
                // A Unix socket says so when its queue is full.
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
            self.last_start = None;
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
