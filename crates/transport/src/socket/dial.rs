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
/// A peer with too many callers hangs up on some, and a call may be reset. It gets the timeout, or at least so many tries.
const RETRIES: u32 = 8;
/// A longer time between two looks is our own absence, which is not held against the peer.
const LONGEST_STEP: Duration = Duration::from_secs(1);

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
    /// After a break: how long the peer's host has not answered, as of when.
    silence: Option<(Duration, Instant)>,
}

pub enum Progress {
    Pending,
    Connected(Watched, Address),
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
            silence: None,
        }
    }

    /// The peer has been reached before, so its addresses are tried again and again, until that silence has grown to the timeout.
    pub fn persist(&mut self, silence: Duration) {
        self.silence = Some((silence, Instant::now()));
    }

    /// Whether the peer may have our hello.
    pub fn is_through(&self) -> bool {
        self.attempts.iter().any(Attempt::is_connected)
    }

    fn has_timed_out(&mut self, timeout: Duration) -> bool {
        let Some((silence, last_look)) = &mut self.silence else { return false };
        let through = self.attempts.iter().filter(|attempt| attempt.is_connected());
        let longer = *silence + last_look.elapsed().min(LONGEST_STEP);
        *silence = through.map(|attempt| attempt.socket.unanswered_for()).min().unwrap_or(longer);
        *last_look = Instant::now();
        *silence > timeout
    }

    /// Call it when the watcher reports `token`, and a few times a second.
    pub fn advance(&mut self, watcher: &Watcher, token: u64, timeout: Duration) -> Progress {
        // The kernel's tries grow ever rarer, and would miss a network that comes back.
        let patience = if self.silence.is_some() { timeout / 4 } else { timeout };
        loop {
            for mut attempt in std::mem::take(&mut self.attempts) {
                match attempt.advance(self.secret, patience) {
                    Ok(Answer::Welcome) => return Progress::Connected(attempt.socket, attempt.address),
                    Ok(Answer::NoneYet) => self.attempts.push(attempt),
                    Ok(Answer::Engaged) => {
                        self.engagements += 1;
                        self.silence = self.silence.map(|(_, last_look)| (Duration::ZERO, last_look));
                        self.untried.push_back(attempt.address);
                    }
                    Err(error) => self.fail(attempt.address, error, timeout),
                }
            }
            if self.has_timed_out(timeout) {
                return Progress::Failed;
            }
            let stagger = if self.is_through() { STAGGER_ONCE_CONNECTED } else { STAGGER };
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
                Err(error) => self.fail(address, error, timeout),
            }
        }
    }

    fn fail(&mut self, address: Address, error: io::Error, timeout: Duration) {
        use ErrorKind::*;
        let may_retry = self.retries < RETRIES || STAGGER * self.retries < timeout;
        match error.kind() {
            BrokenPipe | ConnectionReset | ConnectionAborted | UnexpectedEof if may_retry => {
                self.retries += 1;
                self.untried.push_back(address);
            }
            TimedOut | HostUnreachable | NetworkUnreachable | NetworkDown | AddrNotAvailable
                if self.silence.is_some() && !self.found_nobody() =>
            {
                self.untried.push_back(address)
            }
            _ => {
                self.failures.push((address, error));
                self.last_start = None;
            }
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
