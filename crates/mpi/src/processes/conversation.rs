//! Lists of words over a stream, with progress made while it waits.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use rankwire_engine::{Lane, VERSION, obstacle, representation};
use rankwire_seal::{Offer, Seal};
use rankwire_sys::host;
use rankwire_sys::socket::Socket;

/// Enough for a group of millions.
const MOST_WORDS: u64 = 1 << 26;

/// A conversation, and a seal that only its two sides have.
pub type Meeting = (Conversation, Seal);

pub struct Conversation {
    socket: Socket,
    lane: &'static Lane,
    deadline: Option<Instant>,
    /// Two sides that both speak first would wait for room forever.
    speaks_first: bool,
}

fn to_bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn to_words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}

impl Conversation {
    pub fn new(socket: Socket, lane: &'static Lane, speaks_first: bool) -> Conversation {
        Conversation { socket, lane, deadline: None, speaks_first }
    }

    /// For two sides with no roles. Chance decides who speaks first.
    pub fn between_equals(socket: Socket, lane: &'static Lane) -> io::Result<Conversation> {
        let (talk, ours) = (Conversation::new(socket, lane, true), host::random());
        talk.say(&[ours])?;
        Ok(Conversation { speaks_first: talk.hear_exactly::<1>()? < [ours], ..talk })
    }

    /// From now on it fails with `TimedOut` after that long.
    pub fn within(self, patience: Option<Duration>) -> Conversation {
        Conversation { deadline: patience.and_then(|patience| Instant::now().checked_add(patience)), ..self }
    }

    /// `token` is what both sides have proved that they know, if anything.
    pub fn agree_on_seal(self, token: &[u8]) -> io::Result<Meeting> {
        let offer = Offer::default();
        let theirs = self.trade(&to_words(&offer.public()))?;
        let seal = offer.agree(&to_bytes(&theirs), token).ok_or(ErrorKind::InvalidData)?;
        Ok((self, seal))
    }

    pub fn trade(&self, ours: &[u64]) -> io::Result<Vec<u64>> {
        if self.speaks_first {
            self.say(ours)?;
            return self.hear(MOST_WORDS);
        }
        let theirs = self.hear(MOST_WORDS)?;
        self.say(ours).map(|()| theirs)
    }

    pub fn say(&self, words: &[u64]) -> io::Result<()> {
        let mark = u64::from(VERSION) << 32 | u64::from(u32::from_le_bytes(representation()));
        let bytes = to_bytes(&[&[mark, words.len() as u64], words].concat());
        self.transfer(bytes.len(), |done| self.socket.send(&bytes[done..]))
    }

    pub fn hear_exactly<const N: usize>(&self) -> io::Result<[u64; N]> {
        self.hear(N as u64)?.try_into().map_err(|_| ErrorKind::InvalidData.into())
    }

    /// It reads no byte past the list.
    fn hear(&self, most: u64) -> io::Result<Vec<u64>> {
        match self.read(2)?[..] {
            [mark, len] if mark >> 32 == u64::from(VERSION) && len <= most => {
                match obstacle((mark as u32).to_le_bytes()) {
                    Some(obstacle) => Err(io::Error::other(obstacle)),
                    None => self.read(len as usize),
                }
            }
            _ => Err(io::Error::other("the other side is not this version of Rankwire")),
        }
    }

    fn read(&self, words: usize) -> io::Result<Vec<u64>> {
        let mut bytes = vec![0; words * 8];
        self.transfer(bytes.len(), |done| self.socket.receive(&mut bytes[done..]))?;
        Ok(to_words(&bytes))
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
