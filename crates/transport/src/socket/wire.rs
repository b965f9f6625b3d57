//! What comes before each payload on a connection.

use crate::Header;
use crate::network::{LONGEST_PAYLOAD, Malformed, Token};

pub const PREFIX: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefix {
    Frame {
        header: Header,
        len: usize,
    },
    /// The next bytes of what the receiver expects under that token.
    Bulk {
        token: Token,
        len: usize,
    },
    Farewell,
    /// It only moves what follows.
    Filler,
    /// The first on each connection: what the sender calls its end of the session, and the bytes that it has had.
    Opening {
        session: u64,
        received: u64,
    },
}

impl Prefix {
    pub fn encode(self) -> [u8; PREFIX] {
        let (kind, len, [first, second, third]) = match self {
            Prefix::Frame { header, len } => (1, len, header),
            Prefix::Bulk { token, len } => (2, len, [token, 0, 0]),
            Prefix::Farewell => (3, 0, [0; 3]),
            Prefix::Filler => (4, 0, [0; 3]),
            Prefix::Opening { session, received } => (5, 0, [session, received, 0]),
        };
        let words = [kind | (len as u64) << 8, first, second, third].map(u64::to_le_bytes);
        words.as_flattened().try_into().expect("it is four words")
    }

    pub fn decode(bytes: &[u8; PREFIX]) -> Result<Prefix, Malformed> {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        match (word(0) as u8, (word(0) >> 8) as usize) {
            (1, len @ ..=LONGEST_PAYLOAD) => Ok(Prefix::Frame { header: [word(1), word(2), word(3)], len }),
            (2, len @ 1..=LONGEST_PAYLOAD) => Ok(Prefix::Bulk { token: word(1), len }),
            (3, 0) => Ok(Prefix::Farewell),
            (4, 0) => Ok(Prefix::Filler),
            (5, 0) => Ok(Prefix::Opening { session: word(1), received: word(2) }),
            _ => Err(Malformed),
        }
    }
}
