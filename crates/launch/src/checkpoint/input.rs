//! Rank 0's input, where that is a pipe or a terminal. It passes through here, so that a wave knows its place in it.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use mio::unix::pipe::Sender;
use mio::{Events, Interest, Poll, Token};
use rankwire_store::{checksum, extend_checksum};
use rankwire_sys::mutex::lock;
use rankwire_sys::process;
use serde::{Deserialize, Serialize};

use crate::options::checkpoint::Sequel;

const READ_SIZE: usize = 64 << 10;

/// How far the input has come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Place {
    /// The bytes that we have taken from it, and their checksum.
    taken: u64,
    crc32: u32,
    /// The last of those, which the rank has yet to read.
    unread: Vec<u8>,
    has_ended: bool,
    /// Nobody is going to type it again.
    is_typed: bool,
}

impl Place {
    /// Checks and skips what the job has had. A terminal is no source, for nobody types it all again.
    fn skip(&mut self, source: Option<&File>, is_vouched_for: bool) -> io::Result<()> {
        let next = |most| source.map_or(Ok((0, 0)), |source| checksum(source.take(most)));
        let (found, taken) = (next(self.taken)?, self.taken);
        if self.has_ended && found.0 == 0 {
            // The wave has it all.
            return Ok(());
        }
        if found != (taken, self.crc32) {
            return Err(io::Error::other(format!(
                "the standard input does not start with the {taken} bytes that the job had taken from it; \
                give it the same input again, or say `-input rest` if this is what follows"
            )));
        }
        // It may have ended only because its writer was killed. If the rank has read it all, it may have acted on that.
        if self.has_ended && self.unread.is_empty() && !is_vouched_for && next(1)?.0 > 0 {
            return Err(io::Error::other(format!(
                "the standard input goes on after the {taken} bytes at which it had ended, and the job may have seen \
                that end; say `-input same` to pass on the rest all the same, or give it no input"
            )));
        }
        self.has_ended = false;
        Ok(())
    }
}

/// More may arrive at any time.
impl PartialEq for Place {
    fn eq(&self, other: &Place) -> bool {
        self.taken - self.unread.len() as u64 == other.taken - other.unread.len() as u64
    }
}

#[derive(Clone)]
pub struct Input(Arc<Mutex<Feed>>);

struct Feed {
    place: Place,
    /// This much of `unread` has been written to the rank's pipe.
    written: usize,
    ranks_end: OwnedFd,
    is_terminal: bool,
    /// The source and our end of the pipe, until the thread takes them.
    ends: Option<(File, Sender)>,
}

impl Feed {
    fn forget_what_is_read(&mut self) -> io::Result<()> {
        let waiting = process::unread_bytes(&self.ranks_end)?.min(self.written);
        self.place.unread.drain(..self.written - waiting);
        self.written = waiting;
        Ok(())
    }
}

impl Input {
    /// Also returns what rank 0 is to read. `is_terminal` is about mpiexec's own input.
    pub fn new(source: OwnedFd, is_terminal: bool) -> io::Result<(Input, OwnedFd)> {
        let (ranks_end, ours) = crate::output::pipe()?;
        let (place, ends) = (Place::default(), Some((source.into(), ours.into())));
        let feed = Feed { place, written: 0, ranks_end: ranks_end.try_clone()?, is_terminal, ends };
        Ok((Input(Arc::new(Mutex::new(feed))), ranks_end))
    }

    fn feed(&self) -> MutexGuard<'_, Feed> {
        lock(&self.0)
    }

    pub fn place(&self) -> io::Result<Place> {
        let mut feed = self.feed();
        feed.forget_what_is_read().map(|()| feed.place.clone())
    }

    /// Goes on from that place, which for a new job is the default. It may wait for input.
    pub fn start(&self, mut place: Place, sequel: Option<Sequel>) -> io::Result<()> {
        let is_terminal = self.feed().is_terminal;
        let Some((source, mut pipe)) = self.feed().ends.take() else { return Ok(()) };
        place.has_ended &= place.taken > 0 && !place.is_typed && sequel != Some(Sequel::Rest);
        if place.taken > 0 && sequel.map_or(!place.is_typed, |sequel| sequel == Sequel::Same) {
            place.skip((!is_terminal).then_some(&source), sequel.is_some())?;
        }
        place.is_typed = is_terminal;
        self.feed().place = place;
        let (input, poll) = (self.clone(), Poll::new()?);
        pipe.set_nonblocking(true)?;
        poll.registry().register(&mut pipe, Token(0), Interest::WRITABLE)?;
        thread::Builder::new().spawn(move || input.pass_on(source, pipe, poll)).map(drop)
    }

    /// The lock is never held over a wait.
    fn pass_on(&self, mut source: File, mut pipe: Sender, mut poll: Poll) -> io::Result<()> {
        let (mut bytes, mut events) = (vec![0; READ_SIZE], Events::with_capacity(1));
        loop {
            let mut feed = self.feed();
            feed.forget_what_is_read()?;
            if feed.written < feed.place.unread.len() {
                match pipe.write(&feed.place.unread[feed.written..]) {
                    Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
                        drop(feed);
                        let _ = poll.poll(&mut events, None);
                    }
                    count => feed.written += count?,
                }
                continue;
            } else if feed.place.has_ended {
                return Ok(());
            }
            drop(feed);
            let fresh = source.read(&mut bytes).map(|count| &bytes[..count])?;
            let place = &mut self.feed().place;
            (place.taken, place.crc32) =
                (place.taken + fresh.len() as u64, extend_checksum(place.crc32, fresh));
            place.unread.extend_from_slice(fresh);
            place.has_ended = fresh.is_empty();
        }
    }
}
