//! A connection between two of our processes, usually through the standard streams of ssh.
//!
//! The far end opens with a greeting, since a login script may have printed anything before it. Then
//! both send frames: a length, a message and a newline. No call waits, unless it says so.
//!
//! The greeting holds a public key, and so does the first frame in answer. All later ones are sealed, for
//! srun authenticates its streams but sends them in clear.
//! A link with no greeting stays within one machine.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use mio::unix::pipe::{Receiver, Sender};
use mio::{Interest, Registry, Token};
use rankwire_sys::socket::await_any;
use serde::Serialize;
use serde::de::DeserializeOwned;

use rankwire_seal::{Offer, Seal};

/// Both ends must have the same. The last number counts changes to the messages within a release.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/8");
const GREETING: &str = "\x01rankwire ";

const MAX_FRAME: usize = 256 << 20;
const MAX_BANNER: usize = 1 << 20;
const READ_SIZE: usize = 64 << 10;
/// How much of a command's standard error is kept, to say why it failed.
const MAX_COMPLAINTS: usize = 2048;
/// How long after its output has closed a command may still say why.
const COMPLAINT_DELAY: Duration = Duration::from_millis(500);
/// A login may take longer than a short network timeout allows.
const MIN_LOGIN_TIME: Duration = Duration::from_secs(20);

/// Why a link is of no more use.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Broken(pub String);

fn garbled() -> Broken {
    Broken("the connection carries something other than Rankwire's messages".into())
}

pub fn other_version(version: &str) -> Broken {
    Broken(format!("it has version {version:.40?} of Rankwire, and this is {VERSION:?}"))
}

pub struct Link {
    reader: Receiver,
    writer: Sender,
    incoming: Vec<u8>,
    outgoing: VecDeque<u8>,
    awaits_greeting: bool,
    /// The messages that wait for the greeting's key.
    held: Vec<Vec<u8>>,
    /// Set from our greeting until its answer.
    offer: Option<Offer>,
    seal: Option<Seal>,
    /// Where no ssh or srun vouches for the far end, a secret that it must have.
    token: Vec<u8>,
    silence: Duration,
    /// The standard error of the command that carries the link.
    complainer: Option<Receiver>,
    complaints: Vec<u8>,
}

impl Link {
    pub fn new(reader: OwnedFd, writer: OwnedFd) -> io::Result<Self> {
        let (reader, writer) = (Receiver::from(reader), Sender::from(writer));
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        let (incoming, outgoing, complaints) = Default::default();
        Ok(Self {
            reader,
            writer,
            incoming,
            outgoing,
            awaits_greeting: false,
            held: Vec::new(),
            offer: None,
            seal: None,
            token: Vec::new(),
            silence: Duration::ZERO,
            complainer: None,
            complaints,
        })
    }

    pub fn over(socket: impl AsFd) -> io::Result<Self> {
        Self::new(socket.as_fd().try_clone_to_owned()?, socket.as_fd().try_clone_to_owned()?)
    }

    /// The link of a process that was started from afar.
    pub fn over_standard_streams() -> io::Result<Self> {
        Self::new(io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?)
    }

    /// A second link to the same far end, for last words.
    pub fn try_clone(&self) -> io::Result<Self> {
        let link =
            Self::new(self.reader.as_fd().try_clone_to_owned()?, self.writer.as_fd().try_clone_to_owned()?)?;
        Ok(Self { seal: self.seal.clone(), ..link })
    }

    /// The other end must then be the first to send a message.
    pub fn greet(&mut self) {
        let key = hex::encode(self.offer.insert(Offer::default()).public());
        self.send_bytes(format!("{GREETING}{VERSION} {key}\n").as_bytes());
    }

    /// Both ends call it, before the greeting.
    pub fn require_token(&mut self, token: [u8; 32]) {
        self.token = token.into();
    }

    /// Holds back all messages until the far end has greeted.
    pub fn await_greeting(&mut self) {
        self.awaits_greeting = true;
    }

    pub fn awaits_greeting(&self) -> bool {
        self.awaits_greeting
    }

    pub fn hear_complaints_from(&mut self, reader: OwnedFd) -> io::Result<()> {
        self.complainer.insert(reader.into()).set_nonblocking(true)
    }

    /// On each event, receive until there is nothing more, and flush.
    pub fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        registry.register(&mut self.reader, token, Interest::READABLE)?;
        registry.register(&mut self.writer, token, Interest::WRITABLE)?;
        self.complainer.as_mut().map_or(Ok(()), |reader| registry.register(reader, token, Interest::READABLE))
    }

    /// Queues a message for the next flush.
    pub fn send(&mut self, message: &impl Serialize) {
        let bytes = postcard::to_stdvec(message).expect("every message has an encoding");
        if self.awaits_greeting { self.held.push(bytes) } else { self.send_frame(&bytes) }
    }

    fn send_frame(&mut self, bytes: &[u8]) {
        let sealed = self.seal.as_ref().map(|seal| seal.close(bytes));
        let bytes = sealed.as_deref().unwrap_or(bytes);
        self.send_bytes(&u32::try_from(bytes.len()).unwrap_or(u32::MAX).to_le_bytes());
        self.send_bytes(bytes);
        // srun passes on whole lines only.
        self.send_bytes(b"\n");
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.outgoing.extend(bytes);
    }

    /// Writes as much as there is room for.
    pub fn flush(&mut self) {
        while !self.outgoing.is_empty() {
            match self.writer.write(self.outgoing.as_slices().0) {
                Ok(count) => drop(self.outgoing.drain(..count)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // The far end has gone, but its last words may be yet to read.
                Err(error) => {
                    self.note(&error);
                    self.outgoing.clear();
                }
            }
        }
    }

    /// If the link is a socket, the far end reads its end. It can still write.
    pub fn end_output(&mut self) {
        let socket = self.writer.as_fd().try_clone_to_owned().map(UnixStream::from);
        // If it is none, or closed, there is nobody to tell.
        let _ = socket.and_then(|socket| socket.shutdown(Shutdown::Write));
    }

    pub fn is_flushed(&self) -> bool {
        self.outgoing.is_empty() && self.held.is_empty()
    }

    /// The next message, if all of it has arrived.
    pub fn receive<M: DeserializeOwned>(&mut self) -> Result<Option<M>, Broken> {
        loop {
            if self.pass_greeting()?
                && let Some(message) = self.take_frame()?
            {
                return Ok(Some(message));
            }
            if !self.read()? {
                return Ok(None);
            }
        }
    }

    /// What has arrived, whatever it is.
    pub fn receive_bytes(&mut self) -> Result<Option<Vec<u8>>, Broken> {
        Ok((!self.incoming.is_empty() || self.read()?).then(|| std::mem::take(&mut self.incoming)))
    }

    /// Waits for the next message. It is for short exchanges, since it does not wait for room to send.
    pub fn wait<M: DeserializeOwned>(&mut self, patience: Duration) -> Result<M, Broken> {
        let start = Instant::now();
        loop {
            if let Some(message) = self.receive()? {
                return Ok(message);
            }
            self.flush();
            let left = patience.checked_sub(start.elapsed()).ok_or_else(|| self.give_up(patience))?;
            await_any([self.reader.as_fd()], if self.is_flushed() { left } else { Duration::from_millis(1) });
        }
    }

    /// Adds to the time in which nothing has arrived, and gives up at the timeout.
    pub fn count_silence(&mut self, time: Duration, timeout: Duration) -> Result<(), Broken> {
        self.silence += time;
        let limit = if self.awaits_greeting { timeout.max(MIN_LOGIN_TIME) } else { timeout };
        if self.silence < limit { Ok(()) } else { Err(self.give_up(limit)) }
    }

    fn give_up(&self, time: Duration) -> Broken {
        let said =
            self.last_words().filter(|_| self.awaits_greeting).map(|words| format!(", after: {words}"));
        Broken(format!("no answer for {} s{}", time.as_secs(), said.unwrap_or_default()))
    }

    /// Whether frames follow.
    fn pass_greeting(&mut self) -> Result<bool, Broken> {
        if !self.awaits_greeting {
            return Ok(true);
        }
        let start = self.incoming.windows(GREETING.len()).position(|bytes| bytes == GREETING.as_bytes());
        let rest = &self.incoming[start.map_or(self.incoming.len(), |start| start + GREETING.len())..];
        let Some(end) = rest.iter().position(|&byte| byte == b'\n') else {
            let is_endless = self.incoming.len() > MAX_BANNER;
            return if is_endless { Err(Broken("the login prints without end".into())) } else { Ok(false) };
        };
        let line = String::from_utf8_lossy(&rest[..end]);
        let (version, key) = line.split_once(' ').unwrap_or((&line, ""));
        if version != VERSION {
            return Err(other_version(version));
        }
        let (offer, key) = (Offer::default(), hex::decode(key).unwrap_or_default());
        self.incoming = rest[end + 1..].to_vec();
        self.send_frame(&offer.public());
        (self.seal, self.awaits_greeting) =
            (Some(offer.agree(&key, &self.token).ok_or_else(garbled)?), false);
        std::mem::take(&mut self.held).iter().for_each(|message| self.send_frame(message));
        // What the login has printed does not explain a later failure.
        self.read_complaints();
        self.complaints.clear();
        Ok(true)
    }

    fn take_frame<M: DeserializeOwned>(&mut self) -> Result<Option<M>, Broken> {
        let Some((length, rest)) = self.incoming.split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(*length) as usize;
        match rest.get(length) {
            None if length <= MAX_FRAME => Ok(None),
            Some(b'\n') => {
                let frame = &rest[..length];
                let bytes = self.seal.as_ref().map_or_else(|| Some(frame.to_vec()), |seal| seal.open(frame));
                let bytes = bytes.ok_or_else(garbled)?;
                self.incoming.drain(..size_of::<u32>() + length + 1);
                let Some(offer) = self.offer.take() else {
                    return postcard::from_bytes(&bytes).map(Some).map_err(|_| garbled());
                };
                self.seal = Some(offer.agree(&bytes, &self.token).ok_or_else(garbled)?);
                self.take_frame()
            }
            _ => Err(garbled()),
        }
    }

    /// Whether there was anything to read.
    fn read(&mut self) -> Result<bool, Broken> {
        let mut bytes = [0; READ_SIZE];
        match self.reader.read(&mut bytes) {
            Ok(count @ 1..) => {
                self.incoming.extend_from_slice(&bytes[..count]);
                self.silence = Duration::ZERO;
                Ok(true)
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.read_complaints();
                Ok(false)
            }
            end => {
                end.err().inspect(|error| self.note(error));
                Err(self.explain_end())
            }
        }
    }

    /// No command tells why a call of our own has failed.
    fn note(&mut self, error: &io::Error) {
        if self.awaits_greeting && !self.token.is_empty() && self.complaints.is_empty() {
            self.complaints = format!("cannot call its agent: {error}").into();
        }
    }

    fn explain_end(&mut self) -> Broken {
        let start = Instant::now();
        while let (Some(reader), Some(left)) =
            (&self.complainer, COMPLAINT_DELAY.checked_sub(start.elapsed()))
        {
            await_any([reader.as_fd()], left);
            self.read_complaints();
        }
        Broken(self.last_words().unwrap_or_else(|| "the connection was closed".into()))
    }

    fn read_complaints(&mut self) {
        let Some(reader) = &mut self.complainer else { return };
        let read = reader.take(MAX_BANNER as u64).read_to_end(&mut self.complaints);
        if !read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            self.complainer = None;
        }
        self.complaints.drain(..self.complaints.len().saturating_sub(MAX_COMPLAINTS));
    }

    /// The last lines of standard error, or else of what came in place of the greeting, as one line.
    fn last_words(&self) -> Option<String> {
        let use_banner = self.awaits_greeting && self.complaints.trim_ascii().is_empty();
        let text = String::from_utf8_lossy(if use_banner { &self.incoming } else { &self.complaints });
        let mut lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        // srun follows the cause with a line for each node whose task it has seen end.
        let is_echo = |line: &&str| line.starts_with("srun: error: ") && line.contains(": task");
        if !lines.iter().all(is_echo) {
            lines.retain(|line| !is_echo(line));
        }
        let words = lines[lines.len().saturating_sub(3)..].join("; ").replace(char::is_control, " ");
        (!words.is_empty()).then(|| format!("{words:.500}"))
    }
}

/// The end that is read.
impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

#[cfg(test)]
mod tests;
