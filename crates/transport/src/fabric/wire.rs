//! The layout of a message: a head, and then parts that each have a prefix.

use crate::network::{ALWAYS_WHOLE, Landing, Malformed, Token, Words};
use crate::{Header, Peer, Secret};

pub const HEAD_BYTES: usize = 40;
pub const PREFIX_BYTES: usize = 32;

/// Shows that a message from one rank to another was made by a holder of the job's secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(u128);

impl Tag {
    pub fn new(secret: Secret, from: Peer, to: Peer) -> Tag {
        let signature = secret.sign("fabric 2", [from, to].map(Peer::to_le_bytes).as_flattened());
        Tag(u128::from_le_bytes(std::array::from_fn(|byte| signature[byte])))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One or more parts follow the head.
    Parts,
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
    pub kind: Kind,
}

impl Head {
    pub fn write(self, out: &mut [u8]) {
        let kind = match self.kind {
            Kind::Parts => 1,
            Kind::Goodbye => 2,
            Kind::Signal(Signal::Credit) => 3,
            Kind::Signal(Signal::Ping) => 4,
            Kind::Signal(Signal::Farewell) => 5,
        };
        let tag = self.tag.0;
        write(
            [tag as u64, (tag >> 64) as u64, u64::from(self.from) | kind << 32, self.number, self.limit],
            out,
        );
    }

    /// Who a message claims to be from, and its proof.
    pub fn claim(message: &[u8]) -> Option<(Peer, Tag)> {
        let ([low, high, mixed], _) = split(message).ok()?;
        Some((mixed as Peer, Tag(u128::from(high) << 64 | u128::from(low))))
    }

    /// A message's head and the bytes after it.
    pub fn parse(message: &[u8]) -> Result<(Head, &[u8]), Malformed> {
        let (from, tag) = Head::claim(message).ok_or(Malformed)?;
        let ([_, _, mixed, number, limit], bytes) = split(message)?;
        let kind = match (mixed >> 32, bytes.len()) {
            (1, 1..) => Kind::Parts,
            (2, 0) => Kind::Goodbye,
            (3, 0) => Kind::Signal(Signal::Credit),
            (4, 0) => Kind::Signal(Signal::Ping),
            (5, 0) => Kind::Signal(Signal::Farewell),
            _ => return Err(Malformed),
        };
        Ok((Head { tag, from, number, limit, kind }, bytes))
    }
}

/// What the bytes of a part are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The start of a frame whose whole payload is `len` bytes.
    Frame { header: Header, len: usize },
    /// The next bytes of that payload.
    More,
    /// The next bytes of the bulk data that the receiver expects under this token.
    Bulk(Token),
    /// All of that bulk data has been written to its landing. On a stream the last write says so itself.
    Landed(Token),
    /// On a detour: bytes for that offset in exposed memory.
    Put(Landing, u64),
    /// On a detour: its words are an offset, a length and a token. The answer is bulk data, or `Landed` if there is none.
    Get(Landing),
}

impl Part {
    /// Writes the prefix of a part with that many bytes.
    pub fn write(self, bytes: usize, out: &mut [u8]) {
        let (kind, len, [first, second, third]) = match self {
            Part::Frame { header, len } => (1, len, header),
            Part::More => (2, 0, [0; 3]),
            Part::Bulk(token) => (3, 0, [token, 0, 0]),
            Part::Landed(token) => (4, 0, [token, 0, 0]),
            Part::Put([address, key], offset) => (5, 0, [address, key, offset]),
            Part::Get([address, key]) => (6, 0, [address, key, 0]),
        };
        write([bytes as u64 | kind << 32 | (len as u64) << 40, first, second, third], out);
    }

    /// Takes the first part and its bytes off `rest`.
    pub fn take<'a>(rest: &mut &'a [u8]) -> Result<(Part, &'a [u8]), Malformed> {
        let ([mixed, first, second, third], mut after) = split(rest)?;
        let (bytes, len) =
            (after.split_off(..mixed as u32 as usize).ok_or(Malformed)?, (mixed >> 40) as usize);
        let header = [first, second, third];
        let part = match ((mixed >> 32) as u8, bytes.len()) {
            (1, start) if (len.min(ALWAYS_WHOLE)..=len).contains(&start) => Part::Frame { header, len },
            (2, 1..) => Part::More,
            (3, 1..) => Part::Bulk(first),
            (4, 0) => Part::Landed(first),
            (5, 1..) => Part::Put([first, second], third),
            (6, len) if len == size_of::<Words>() => Part::Get([first, second]),
            _ => return Err(Malformed),
        };
        *rest = after;
        Ok((part, bytes))
    }
}

fn write<const N: usize>(words: [u64; N], out: &mut [u8]) {
    out[..8 * N].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
}

fn split<const N: usize>(bytes: &[u8]) -> Result<([u64; N], &[u8]), Malformed> {
    let (words, _) = bytes.as_chunks();
    Ok((words.first_chunk().ok_or(Malformed)?.map(u64::from_le_bytes), &bytes[8 * N..]))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::network::LONGEST_PAYLOAD;

    /// A part, and a number of bytes that it may have.
    fn parts() -> impl Strategy<Value = (Part, usize)> {
        let frame =
            |(header, len, start): (Header, usize, usize)| (Part::Frame { header, len }, start.min(len));
        prop_oneof![
            (any::<Header>(), prop_oneof![0..200usize, 0..=LONGEST_PAYLOAD], ALWAYS_WHOLE..200)
                .prop_map(frame),
            (Just(Part::More), 1..200usize),
            (any::<Token>().prop_map(Part::Bulk), 1..200usize),
            (any::<Token>().prop_map(Part::Landed), Just(0)),
            (any::<(Landing, u64)>().prop_map(|(at, offset)| Part::Put(at, offset)), 1..200usize),
            (any::<Landing>().prop_map(Part::Get), Just(24)),
        ]
    }

    fn kinds() -> impl Strategy<Value = Kind> {
        let signals = prop_oneof![Just(Signal::Credit), Just(Signal::Ping), Just(Signal::Farewell)];
        prop_oneof![Just(Kind::Parts), Just(Kind::Goodbye), signals.prop_map(Kind::Signal)]
    }

    proptest! {
            #![proptest_config(ProptestConfig {
                cases: 2000,
                rng_seed: RngSeed::Fixed(4),
                failure_persistence: None,
                ..ProptestConfig::default()
            })]

            #[test]
            fn a_head_is_read_as_it_was_written(tag: u128, from: Peer, number: u64, limit: u64, kind in kinds()) {
                let head = Head { tag: Tag(tag), from, number, limit, kind };
                let mut message = vec![7; HEAD_BYTES + usize::from(kind == Kind::Parts)];
                head.write(&mut message);
                prop_assert_eq!(Head::claim(&message), Some((from, Tag(tag))));
                prop_assert_eq!(Head::parse(&message).ok(), Some((head, &message[HEAD_BYTES..])));
                prop_assert!(Head::parse(&message[..message.len() - 1]).is_err());
            }

            #[test]
            fn parts_are_read_as_they_were_written(parts in vec(parts(), 1..5)) {
                let mut message = Vec::new();
                for &(part, len) in &parts {
                    let start = message.len();
                    message.resize(start + PREFIX_BYTES + len, 7);
                    part.write(len, &mut message[start..]);
                }
                let mut rest = &message[..];
                for (part, len) in parts {
                    prop_assert_eq!(Part::take(&mut rest).ok(), Some((part, &vec![7; len][..])));
                }
                prop_assert!(rest.is_empty());
            }

            #[test]
            fn whatever_is_accepted_keeps_the_promises_to_the_sink(
                mut message in vec(any::<u8>(), 0..200),
                stated in 0..150u8,
                kind in 0..8u8,
                len in 0..150u8,
            ) {
                if let Some(field) = message.get_mut(..8) {
                    field.copy_from_slice(&[stated, 0, 0, 0, kind, len, 0, 0]);
                }
                let mut rest = &message[..];
                if let Ok((part, bytes)) = Part::take(&mut rest) {
                    prop_assert_eq!(PREFIX_BYTES + bytes.len() + rest.len(), message.len());
                    match part {
                        Part::Frame { len, .. } if len <= ALWAYS_WHOLE => prop_assert_eq!(bytes.len(), len),
                        Part::Frame { len, .. } => prop_assert!(bytes.len() <= len),
                        Part::Get(_) => prop_assert_eq!(bytes.len(), 24),
    Part::More | Part::Bulk(_) | Part::Put(..) => prop_assert!(!bytes.is_empty()),
                        Part::Landed(_) => prop_assert!(bytes.is_empty()),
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
