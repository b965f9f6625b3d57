//! The head that every message begins with.

use crate::network::{ALWAYS_WHOLE, Malformed, Token};
use crate::{Header, Peer, Secret};

pub const HEAD_BYTES: usize = 64;

/// The longest message, with its head. `ofi_rxm` sends this much without a protocol of its own.
pub const LONGEST_MESSAGE: usize = 16 << 10;

/// Shows that a message from one rank to another was made by a holder of the job's secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(u128);

impl Tag {
    pub fn new(secret: Secret, from: Peer, to: Peer) -> Tag {
        let signature = secret.sign("fabric 1", [from, to].map(Peer::to_le_bytes).as_flattened());
        Tag(u128::from_le_bytes(std::array::from_fn(|byte| signature[byte])))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    /// The start of a frame whose whole payload is `len` bytes.
    Frame {
        header: Header,
        len: usize,
    },
    /// The next bytes of that payload.
    More,
    /// The next bytes of the bulk data that the receiver expects under this token.
    Bulk(Token),
    /// All of that bulk data has been written to its landing.
    Landed(Token),
    /// The sender's last numbered message. It needs no credit.
    Goodbye,
    Signal(Signal),
}

/// A message that has no number and needs no credit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    /// Only carries the limit.
    Credit,
    /// Asks for any message in return.
    Ping,
    /// Answers a goodbye that has not crossed with our own.
    Farewell,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub tag: Tag,
    pub from: Peer,
    /// Its place among the messages from the sender to the receiver.
    pub number: u64,
    /// The receiver may send the messages that are numbered below this.
    pub limit: u64,
    pub body: Body,
}

impl Head {
    pub fn to_bytes(self) -> [u8; HEAD_BYTES] {
        let (kind, len, [first, second, third]) = match self.body {
            Body::Frame { header, len } => (1, len, header),
            Body::More => (2, 0, [0; 3]),
            Body::Bulk(token) => (3, 0, [token, 0, 0]),
            Body::Landed(token) => (4, 0, [token, 0, 0]),
            Body::Goodbye => (5, 0, [0; 3]),
            Body::Signal(Signal::Credit) => (6, 0, [0; 3]),
            Body::Signal(Signal::Ping) => (7, 0, [0; 3]),
            Body::Signal(Signal::Farewell) => (8, 0, [0; 3]),
        };
        let mixed = u64::from(self.from) | kind << 32 | (len as u64) << 40;
        let tag = self.tag.0;
        let words = [tag as u64, (tag >> 64) as u64, mixed, self.number, self.limit, first, second, third];
        let words = words.map(u64::to_le_bytes);
        std::array::from_fn(|byte| words.as_flattened()[byte])
    }

    /// Who a message claims to be from, and its proof.
    pub fn claim(message: &[u8]) -> Option<(Peer, Tag)> {
        let ([low, high, mixed, ..], _) = split(message)?;
        Some((mixed as Peer, Tag(u128::from(high) << 64 | u128::from(low))))
    }

    /// A message's head and the bytes after it.
    pub fn parse(message: &[u8]) -> Result<(Head, &[u8]), Malformed> {
        let (from, tag) = Head::claim(message).ok_or(Malformed)?;
        let ([_, _, mixed, number, limit, header @ ..], bytes) = split(message).ok_or(Malformed)?;
        let len = (mixed >> 40) as usize;
        let body = match ((mixed >> 32) as u8, bytes.len()) {
            (1, start) if (len.min(ALWAYS_WHOLE)..=len).contains(&start) => Body::Frame { header, len },
            (2, 1..) => Body::More,
            (3, 1..) => Body::Bulk(header[0]),
            (4, 0) => Body::Landed(header[0]),
            (5, 0) => Body::Goodbye,
            (6, 0) => Body::Signal(Signal::Credit),
            (7, 0) => Body::Signal(Signal::Ping),
            (8, 0) => Body::Signal(Signal::Farewell),
            _ => return Err(Malformed),
        };
        Ok((Head { tag, from, number, limit, body }, bytes))
    }
}

fn split(message: &[u8]) -> Option<([u64; 8], &[u8])> {
    let (head, bytes) = message.split_first_chunk::<HEAD_BYTES>()?;
    let (words, _) = head.as_chunks();
    Some((std::array::from_fn(|word| u64::from_le_bytes(words[word])), bytes))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::network::LONGEST_PAYLOAD;

    /// A body, and a number of bytes that may follow it.
    fn bodies() -> impl Strategy<Value = (Body, usize)> {
        let frame =
            |(header, len, start): (Header, usize, usize)| (Body::Frame { header, len }, start.min(len));
        let signals = prop_oneof![Just(Signal::Credit), Just(Signal::Ping), Just(Signal::Farewell)];
        prop_oneof![
            (any::<Header>(), prop_oneof![0..200usize, 0..=LONGEST_PAYLOAD], ALWAYS_WHOLE..200)
                .prop_map(frame),
            (Just(Body::More), 1..200usize),
            (any::<Token>().prop_map(Body::Bulk), 1..200usize),
            (any::<Token>().prop_map(Body::Landed), Just(0)),
            Just((Body::Goodbye, 0)),
            (signals.prop_map(Body::Signal), Just(0)),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_head_is_read_as_it_was_written(tag: u128, from: Peer, number: u64, limit: u64, (body, len) in bodies()) {
            let head = Head { tag: Tag(tag), from, number, limit, body };
            let bytes = vec![7; len];
            let message = [&head.to_bytes()[..], &bytes].concat();
            prop_assert_eq!(Head::claim(&message), Some((from, Tag(tag))));
            prop_assert_eq!(Head::parse(&message).ok(), Some((head, &bytes[..])));
        }

        #[test]
        fn whatever_is_accepted_keeps_the_promises_to_the_sink(
            mut message in vec(any::<u8>(), 0..200),
            kind in 0..10u8,
            len in 0..150u8,
        ) {
            if let Some(field) = message.get_mut(20..24) {
                field.copy_from_slice(&[kind, len, 0, 0]);
            }
            if let Ok((head, bytes)) = Head::parse(&message) {
                prop_assert_eq!(HEAD_BYTES + bytes.len(), message.len());
                match head.body {
                    Body::Frame { len, .. } if len <= ALWAYS_WHOLE => prop_assert_eq!(bytes.len(), len),
                    Body::Frame { len, .. } => prop_assert!(bytes.len() <= len),
                    Body::More | Body::Bulk(_) => prop_assert!(!bytes.is_empty()),
                    _ => prop_assert!(bytes.is_empty()),
                }
            }
        }
    }

    #[test]
    fn a_tag_is_good_for_one_job_and_one_direction() {
        let tag = Tag::new(Secret([1, 2]), 0, 1);
        assert_ne!(tag, Tag::new(Secret([1, 3]), 0, 1));
        assert_ne!(tag, Tag::new(Secret([1, 2]), 1, 0));
        assert_ne!(tag, Tag::new(Secret([1, 2]), 0, 2));
    }
}
