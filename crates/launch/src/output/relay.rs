//! Reads the streams that are bound for one file, and writes their lines to it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use mio::unix::pipe::Receiver;
use mio::{Events, Interest, Poll, Token, Waker};
use rankwire_sys::process;

use super::merger::Merger;

/// How long whole lines wait for another rank to finish one. A person at a terminal would rather see
/// them soon, and may well have ended that line by pressing Enter.
const PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_ON_TERMINAL: Duration = Duration::from_millis(500);

/// A pipe's usual capacity.
const READ_SIZE: usize = 64 << 10;

// The tokens below this are sources.
const STOP: Token = Token(usize::MAX - 1);

pub struct Relay {
    file: File,
    poll: Poll,
    sources: Vec<Receiver>,
    /// The sources that may have more to read.
    readable: BTreeSet<usize>,
    merger: Merger,
    stopper: Stopper,
}

/// Ends a relay from another thread.
#[derive(Clone)]
pub struct Stopper {
    waker: Arc<Waker>,
    last_words: Arc<OnceLock<String>>,
}

impl Stopper {
    pub fn stop(&self, last_words: String) -> io::Result<()> {
        self.last_words.get_or_init(|| last_words);
        self.waker.wake()
    }
}

impl Relay {
    /// The file `is_watched` if what is written to it ends up on a terminal.
    pub fn new(file: File, is_watched: bool) -> io::Result<Self> {
        let poll = Poll::new()?;
        let stopper =
            Stopper { waker: Arc::new(Waker::new(poll.registry(), STOP)?), last_words: Arc::default() };
        let merger = Merger::new(if is_watched { PATIENCE_ON_TERMINAL } else { PATIENCE });
        Ok(Self { file, poll, sources: Vec::new(), readable: BTreeSet::new(), merger, stopper })
    }

    /// Adds a source, whose lines will start with `label`.
    pub fn add(&mut self, reader: OwnedFd, label: String) -> io::Result<()> {
        let mut source = Receiver::from(reader);
        source.set_nonblocking(true)?;
        self.poll.registry().register(&mut source, Token(self.merger.add(label)), Interest::READABLE)?;
        self.sources.push(source);
        Ok(())
    }

    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Relays until it is stopped, or cannot write.
    pub fn run(&mut self) -> io::Result<()> {
        let (mut events, mut buffer) = (Events::with_capacity(256), vec![0; READ_SIZE]);
        let last_words = loop {
            if let Some(last_words) = self.stopper.last_words.get() {
                break last_words.clone();
            }
            self.wait(&mut events)?;
            self.take_turns(&mut buffer, false)?;
        };
        // End of file may never come, if a rank has handed its stream to a process outside the job.
        self.readable = (0..self.sources.len()).collect();
        while !self.readable.is_empty() {
            self.take_turns(&mut buffer, true)?;
        }
        let own = self.merger.add(String::new());
        self.merger.push(own, last_words.as_bytes());
        self.write()
    }

    fn wait(&mut self, events: &mut Events) -> io::Result<()> {
        let timeout = if self.readable.iter().any(|&source| self.merger.has_room(source)) {
            Some(Duration::ZERO)
        } else {
            self.merger.deadline().map(|deadline| deadline.saturating_duration_since(Instant::now()))
        };
        match self.poll.poll(events, timeout) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => self
                .readable
                .extend(events.iter().map(|event| event.token()).filter(|&t| t != STOP).map(usize::from)),
        }
        Ok(())
    }

    /// Reads once from each source, so that a flood from one starves no other.
    fn take_turns(&mut self, buffer: &mut [u8], is_last_call: bool) -> io::Result<()> {
        let Self { readable, merger, sources, .. } = self;
        readable.retain(|&source| {
            if !merger.has_room(source) {
                return true;
            }
            match sources[source].read(buffer) {
                Ok(count @ 1..) => {
                    merger.push(source, &buffer[..count]);
                    return true;
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock && !is_last_call => {}
                _ => merger.end(source),
            }
            false
        });
        self.write()
    }

    fn write(&mut self) -> io::Result<()> {
        process::write_all(self.file.as_fd(), self.merger.take(Instant::now()))
    }
}
