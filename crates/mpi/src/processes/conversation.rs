//! Lists of words over a stream, with progress made while it waits.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use rankwire_engine::Lane;
use rankwire_sys::socket::Socket;

/// Starts every list. It changes with the descriptions' format.
const VERSION: u64 = u64::from_le_bytes(*b"rankwir1");
/// Enough for a group of millions.
const MOST_WORDS: u64 = 1 << 24;

pub struct Conversation {
    socket: Socket,
    lane: &'static Lane,
    deadline: Option<Instant>,
}

impl Conversation {
    pub fn new(socket: Socket, lane: &'static Lane, patience: Option<Duration>) -> Conversation {
        Conversation { socket, lane, deadline: None }.within(patience)
    }

    /// From now on it fails with `TimedOut` after that long.
    pub fn within(self, patience: Option<Duration>) -> Conversation {
        Conversation { deadline: patience.and_then(|patience| Instant::now().checked_add(patience)), ..self }
    }

    pub fn say(&self, words: &[u64]) -> io::Result<()> {
        let bytes: Vec<u8> =
            [VERSION, words.len() as u64].iter().chain(words).flat_map(|word| word.to_le_bytes()).collect();
        self.transfer(bytes.len(), |done| self.socket.send(&bytes[done..]))
    }

    /// It reads no byte past the list.
    pub fn hear(&self) -> io::Result<Vec<u64>> {
        match self.read(2)?[..] {
            [VERSION, len @ ..=MOST_WORDS] => self.read(len as usize),
            _ => Err(io::Error::other("the other side is not this version of Rankwire")),
        }
    }

    fn read(&self, words: usize) -> io::Result<Vec<u64>> {
        let mut bytes = vec![0; words * 8];
        self.transfer(bytes.len(), |done| self.socket.receive(&mut bytes[done..]))?;
        Ok(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }

    fn transfer(&self, len: usize, mut step: impl FnMut(usize) -> io::Result<usize>) -> io::Result<()> {
        let mut done = 0;
        while done < len {
            done += self.lane.poll_for(|| match step(done) {
                Ok(0) => Some(Err(ErrorKind::UnexpectedEof.into())),
                Err(error) if error.kind() == ErrorKind::WouldBlock => self
                    .deadline
                    .filter(|&deadline| Instant::now() > deadline)
                    .map(|_| Err(ErrorKind::TimedOut.into())),
                result => Some(result),
            })?;
        }
        Ok(())
    }
}
