//! What comes from one peer, put in order and handed to the engine.

use std::collections::{BTreeMap, HashMap};

use rankwire_datatype::Buffer;

use super::credits::{Grant, Senders};
use super::libfabric::Registration;
use super::wire::{Head, Kind, Part};
use crate::Peer;
use crate::network::{Landing, Malformed, Sink, Token};

struct Expected {
    into: Buffer,
    len: usize,
    arrived: usize,
    landing: Option<Registration>,
    /// It answers an access of ours, which finishes even if the peer ends.
    is_answer: bool,
}

/// A peer's access that has come in a message.
pub enum Request {
    Put { at: Landing, offset: u64, bytes: Vec<u8> },
    Get { at: Landing, offset: u64, len: u64, token: Token },
}

pub struct Inbox {
    pub grant: Grant,
    /// Messages that have overtaken another. They are copied, so that they hold no descriptor that the
    /// other may need, and the grant bounds their number.
    early: BTreeMap<u64, (Kind, Vec<u8>)>,
    /// What is still to come of the current frame's payload.
    missing: usize,
    expected: HashMap<Token, Expected>,
    /// Bulk data that is complete, to be reported once its landing is closed.
    pub landed: Vec<(Token, Option<Registration>)>,
    pub requests: Vec<Request>,
    pub has_heard_goodbye: bool,
    /// The peer has taken a detour, and sends again what may have been lost.
    pub has_repeats: bool,
}

impl Inbox {
    pub fn new() -> Inbox {
        Inbox {
            grant: Grant::new(),
            early: BTreeMap::new(),
            missing: 0,
            expected: HashMap::new(),
            landed: Vec::new(),
            requests: Vec::new(),
            has_heard_goodbye: false,
            has_repeats: false,
        }
    }

    pub fn expect(&mut self, token: Token, into: &Buffer, len: usize, landing: Option<Registration>) {
        self.expected
            .insert(token, Expected { into: into.clone(), len, arrived: 0, landing, is_answer: false });
    }

    pub fn expect_answer(&mut self, token: Token, into: &Buffer, len: usize) {
        self.expected
            .insert(token, Expected { into: into.clone(), len, arrived: 0, landing: None, is_answer: true });
    }

    /// Whether messages wait for an earlier one.
    pub fn has_gap(&self) -> bool {
        !self.early.is_empty()
    }

    pub fn expects_bulk(&self) -> bool {
        !self.expected.is_empty()
    }

    /// Takes a numbered message, and any that were waiting for it.
    pub fn take(
        &mut self,
        head: Head,
        bytes: &[u8],
        senders: &mut Senders,
        sink: &mut dyn Sink,
    ) -> Result<(), Malformed> {
        let limit = self.grant.told + u64::from(head.kind == Kind::Goodbye);
        if !(self.grant.taken..limit).contains(&head.number) {
            return if self.has_repeats && head.number < limit { Ok(()) } else { Err(Malformed) };
        }
        if head.number > self.grant.taken {
            return self.keep_early(head, bytes);
        }
        self.deliver(head.from, head.kind, bytes, sink)?;
        self.grant.take_one(senders);
        if self.early.is_empty() { Ok(()) } else { self.take_early(head.from, senders, sink) }
    }

    #[cold]
    fn keep_early(&mut self, head: Head, bytes: &[u8]) -> Result<(), Malformed> {
        let is_new = self.early.insert(head.number, (head.kind, bytes.to_vec())).is_none();
        if is_new || self.has_repeats { Ok(()) } else { Err(Malformed) }
    }

    #[cold]
    fn take_early(
        &mut self,
        peer: Peer,
        senders: &mut Senders,
        sink: &mut dyn Sink,
    ) -> Result<(), Malformed> {
        while let Some((kind, bytes)) = self.early.remove(&self.grant.taken) {
            self.deliver(peer, kind, &bytes, sink)?;
            self.grant.take_one(senders);
        }
        Ok(())
    }

    #[inline(always)]
    fn deliver(
        &mut self,
        peer: Peer,
        kind: Kind,
        mut rest: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<(), Malformed> {
        match kind {
            _ if self.has_heard_goodbye => return Err(Malformed),
            Kind::Parts => {
                while !rest.is_empty() {
                    let (part, bytes) = Part::take(&mut rest)?;
                    self.deliver_part(peer, part, bytes, sink)?;
                }
            }
            Kind::Goodbye if self.missing == 0 => self.has_heard_goodbye = true,
            Kind::Goodbye | Kind::Signal(_) => return Err(Malformed),
        }
        Ok(())
    }

    #[inline(always)]
    fn deliver_part(
        &mut self,
        peer: Peer,
        part: Part,
        bytes: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<(), Malformed> {
        match part {
            Part::More => {
                self.missing = self.missing.checked_sub(bytes.len()).ok_or(Malformed)?;
                sink.more(peer, bytes)
            }
            _ if self.missing > 0 => Err(Malformed),
            Part::Frame { header, len } => {
                self.missing = len - bytes.len();
                sink.frame(peer, header, len, bytes)
            }
            Part::Bulk(token) => self.store(token, bytes),
            Part::Landed(token) => self.land(token),
            Part::Put(at, offset) => self.note_request(Request::Put { at, offset, bytes: bytes.to_vec() }),
            Part::Get(at) => {
                let [offset, len, token] =
                    bytes.as_chunks().0.first_chunk().ok_or(Malformed)?.map(u64::from_ne_bytes);
                self.note_request(Request::Get { at, offset, len, token })
            }
        }
    }

    #[cold]
    fn note_request(&mut self, request: Request) -> Result<(), Malformed> {
        self.requests.push(request);
        self.has_repeats.then_some(()).ok_or(Malformed)
    }

    #[inline(never)]
    fn store(&mut self, token: Token, bytes: &[u8]) -> Result<(), Malformed> {
        let expected = self.expected.get_mut(&token);
        let expected = expected.filter(|it| bytes.len() <= it.len - it.arrived).ok_or(Malformed)?;
        expected.into.unpack(expected.arrived, bytes);
        expected.arrived += bytes.len();
        if expected.arrived == expected.len {
            self.complete(token);
        }
        Ok(())
    }

    /// All of that bulk data has been written to its landing.
    #[inline(never)]
    pub fn land(&mut self, token: Token) -> Result<(), Malformed> {
        self.expected.get(&token).filter(|it| it.landing.is_some() || it.len == 0).ok_or(Malformed)?;
        self.complete(token);
        Ok(())
    }

    fn complete(&mut self, token: Token) {
        self.landed.extend(self.expected.remove(&token).map(|expected| (token, expected.landing)));
    }

    /// Forgets all that was to come, finishes our accesses, and returns the landings that must be closed.
    pub fn abandon(&mut self, finished: &mut Vec<Token>) -> impl Iterator<Item = Registration> {
        self.early.clear();
        finished.extend(self.expected.iter().filter(|(_, it)| it.is_answer).map(|(&token, _)| token));
        self.expected.drain().filter_map(|(_, expected)| expected.landing)
    }
}

#[cfg(test)]
mod tests {
    use super::super::wire::{PREFIX_BYTES, Tag};
    use super::*;
    use crate::network::{ALWAYS_WHOLE, Ending};
    use crate::{Header, Secret};

    impl Sink for Vec<u8> {
        fn frame(&mut self, peer: Peer, _: Header, _: usize, start: &[u8]) -> Result<(), Malformed> {
            self.more(peer, start)
        }

        fn more(&mut self, _: Peer, bytes: &[u8]) -> Result<(), Malformed> {
            self.extend(bytes);
            Ok(())
        }

        fn place_for_more(&mut self, _: Peer) -> Option<Buffer> {
            None
        }

        fn placed(&mut self, _: Peer, _: usize) {}
        fn finished(&mut self, _: Token) {}
        fn ended(&mut self, _: Peer, _: Ending) {}
    }

    /// One without a part is a goodbye.
    type Message = (u64, Option<Part>, &'static [u8]);

    /// A letter stands for a block, which is as long as the shortest start of a frame.
    fn blocks(letters: &[u8]) -> Vec<u8> {
        letters.iter().flat_map(|&letter| [letter; ALWAYS_WHOLE]).collect()
    }

    const fn frame(len: usize) -> Option<Part> {
        Some(Part::Frame { header: [0; 3], len: len * ALWAYS_WHOLE })
    }

    /// The payloads that reach the sink, unless a message is refused. Two blocks are expected under token 9.
    fn outcome(messages: &[Message]) -> Option<Vec<u8>> {
        let (mut inbox, mut senders, mut sink, mut bulk) =
            (Inbox::new(), Senders::new(8), Vec::new(), [0; 2 * ALWAYS_WHOLE]);
        // SAFETY: the array outlives the inbox's use of it.
        inbox.expect(9, &unsafe { Buffer::bytes(bulk.as_mut_ptr(), bulk.len()) }, bulk.len(), None);
        for &(number, part, bytes) in messages {
            let mut bytes = [vec![0; PREFIX_BYTES], blocks(bytes)].concat();
            part.inspect(|part| part.write(bytes.len() - PREFIX_BYTES, &mut bytes));
            let kind = part.map_or(Kind::Goodbye, |_| Kind::Parts);
            let head = Head { tag: Tag::new(Secret([0; 2]), 0, 1), from: 0, number, limit: 0, kind };
            inbox.take(head, &bytes, &mut senders, &mut sink).ok()?;
        }
        Some(sink)
    }

    #[test]
    fn messages_are_delivered_by_number_in_whatever_order_they_come() {
        let messages: [Message; 4] = [
            (0, frame(3), b"a"),
            (1, Some(Part::More), b"b"),
            (2, Some(Part::More), b"c"),
            (3, frame(1), b"d"),
        ];
        let orders = (0..256).map(|digits| [0, 2, 4, 6].map(|shift| digits >> shift & 3));
        for order in orders.filter(|order| (0..4).all(|place| order.contains(&place))) {
            assert_eq!(outcome(&order.map(|place| messages[place])).unwrap(), blocks(b"abcd"));
        }
    }

    #[test]
    fn a_message_that_breaks_the_protocol_is_refused() {
        let cases: [&[Message]; 10] = [
            &[(4, frame(0), b"")],
            &[(0, frame(0), b""), (0, frame(0), b"")],
            &[(2, frame(0), b""), (2, frame(0), b"")],
            &[(0, frame(2), b"a"), (1, Some(Part::More), b"bc")],
            &[(0, frame(2), b"a"), (1, frame(0), b"")],
            &[(0, frame(2), b"a"), (1, None, b"")],
            &[(0, Some(Part::Bulk(8)), b"a")],
            &[(0, Some(Part::Bulk(9)), b"a"), (1, Some(Part::Bulk(9)), b"bc")],
            &[(0, Some(Part::Landed(9)), b"")],
            &[(1, frame(0), b""), (0, None, b"")],
        ];
        for messages in cases {
            assert!(outcome(&messages[..messages.len() - 1]).is_some(), "{messages:?}");
            assert!(outcome(messages).is_none(), "{messages:?}");
        }
    }
}
