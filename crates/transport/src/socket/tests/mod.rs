//! Outboxes, inboxes and greetings, with a stream that is cut anywhere or holds anything.

mod breaks;

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Write};

use proptest::collection::vec;
use proptest::prelude::*;
use rankwire_datatype::{Buffer, Datatype, Named};

use super::greeting::{Flaw, Greeting, LEN, Name, Step, VERSION, obstacle};
use super::inbox::Inbox;
use super::log::Common;
use super::outbox::Outbox;
use super::wire::{PREFIX, Prefix};
use crate::network::{ALWAYS_WHOLE, Ending, LONGEST_PAYLOAD, Malformed, Sink, Token};
use crate::{Header, Peer, Secret};

/// Memory that outlives the test, seen whole or as every other byte.
fn buffer(bytes: &[u8], has_holes: bool) -> Buffer {
    let every_other = Datatype::resized(&Datatype::named(Named::Byte), 0, 2).unwrap();
    let datatype = if has_holes { every_other } else { Datatype::named(Named::Byte) };
    // SAFETY: the memory is leaked, and has two bytes for each item.
    let buffer = unsafe { Buffer::new(vec![0; 2 * bytes.len()].leak().as_mut_ptr(), bytes.len(), &datatype) };
    buffer.unpack(0, bytes);
    buffer
}

#[derive(Default)]
struct Record {
    /// Each with the bytes of its payload that have come.
    frames: Vec<(Header, Buffer, usize)>,
    finished: Vec<Token>,
}

impl Sink for Record {
    fn frame(&mut self, peer: Peer, header: Header, len: usize, start: &[u8]) -> Result<(), Malformed> {
        assert!((len.min(ALWAYS_WHOLE)..=len).contains(&start.len()) && len <= LONGEST_PAYLOAD);
        self.frames.push((header, buffer(&vec![0; len], header[0] % 2 == 1), 0));
        self.more(peer, start)
    }

    fn more(&mut self, _: Peer, bytes: &[u8]) -> Result<(), Malformed> {
        let (_, payload, arrived) = self.frames.last_mut().unwrap();
        payload.unpack(*arrived, bytes);
        *arrived += bytes.len();
        Ok(())
    }

    fn place_for_more(&mut self, _: Peer) -> Option<Buffer> {
        let (_, payload, arrived) = self.frames.last()?;
        payload.contiguous_part(*arrived..payload.len())
    }

    fn placed(&mut self, _: Peer, len: usize) {
        self.frames.last_mut().unwrap().2 += len;
    }

    fn finished(&mut self, token: Token) {
        self.finished.push(token);
    }

    fn ended(&mut self, _: Peer, _: Ending) {}
}

fn take(stream: &mut VecDeque<u8>, most: usize, pieces: &mut [IoSliceMut]) -> io::Result<usize> {
    let places = pieces.iter_mut().flat_map(|piece| piece.iter_mut()).take(most);
    match places.map_while(|place| stream.pop_front().map(|byte| *place = byte)).count() {
        0 => Err(ErrorKind::WouldBlock.into()),
        count => Ok(count),
    }
}

const SECRET: Secret = Secret([1, 2]);

fn hello() -> Greeting {
    Greeting::new(Name { job: 7, rank: 0 }, Name { job: 7, rank: 1 })
}

proptest! {
    #[test]
    fn no_stream_writes_past_what_is_expected(
        prefixes in vec((0..7u64, prop_oneof![0..30u64, (1u64 << 24)..(1 << 56)], 0..2u64, vec(any::<u8>(), 0..30)), 1..6),
    ) {
        let (mut inbox, mut record, memory) = (Inbox::default(), Record::default(), buffer(&[9; 64], false));
        inbox.expect(&memory, 20, 0);
        let mut stream = VecDeque::new();
        for (kind, len, token, rest) in prefixes {
            stream.extend([kind | len << 8, token, 0, 0].map(u64::to_le_bytes).as_flattened().iter().chain(&rest));
        }
        while inbox.read(0, &mut [0; 200], &mut record, |pieces| take(&mut stream, 7, pieces)).is_ok() {}
        prop_assert_eq!(&memory.to_vec()[20..], &[9; 44]);
    }

    #[test]
    fn a_greeting_with_any_bit_changed_is_refused(bit in 0..LEN * 8) {
        let mut bytes = hello().encode(Step::Hello, [0; 2], SECRET);
        bytes[bit / 8] ^= 1 << (bit % 8);
        let flaw = Greeting::decode(&bytes, Step::Hello, [0; 2], SECRET).unwrap_err();
        prop_assert_eq!(flaw, match bit / 8 {
            0..8 => Flaw::Foreign,
            8..12 => Flaw::Version(VERSION ^ 1 << (bit - 64)),
            12 => Flaw::Representation("it has another byte order"),
            13 => Flaw::Representation("its addresses have another size"),
            14..16 => Flaw::Representation(obstacle([0, 8, 0, 0]).unwrap()),
            _ => Flaw::Unproven,
        });
    }
}

#[test]
fn a_greeting_holds_only_for_its_step_its_challenge_and_its_secret() {
    let greeting = hello();
    let bytes = greeting.encode(Step::Welcome, [5, 6], SECRET);
    assert_eq!(Greeting::decode(&bytes, Step::Welcome, [5, 6], SECRET), Ok(greeting));
    for (step, challenge, secret) in [
        (Step::Confirmation, [5, 6], SECRET),
        (Step::Welcome, [5, 7], SECRET),
        (Step::Welcome, [5, 6], Secret([1, 3])),
    ] {
        assert_eq!(Greeting::decode(&bytes, step, challenge, secret), Err(Flaw::Unproven));
    }
}

#[test]
fn a_long_payload_never_starts_just_above_its_place_in_a_page() {
    let memory = buffer(&[7; 5 * 4096], false);
    let page = memory.host_address().unwrap().align_offset(4096);
    for (offset, expected) in [(0, 32), (1, 64), (16, 64), (31, 64), (32, 32), (4000, 32)] {
        let (mut outbox, mut stream, mut common) = (Outbox::default(), VecDeque::new(), Common::new(200));
        outbox.push_data(
            [0; 3],
            &memory.contiguous_part(page + offset..page + offset + 8000).unwrap(),
            0,
            &mut common,
        );
        let give = |pieces: &[IoSlice]| stream.write_vectored(pieces);
        assert!(outbox.write(&mut common, give).unwrap());
        assert_eq!(stream.len() - 8000, expected);
        let (mut inbox, mut record) = (Inbox::default(), Record::default());
        while inbox.read(0, &mut [0; 200], &mut record, |pieces| take(&mut stream, 50, pieces)).is_ok() {}
        assert_eq!(Vec::from_iter(record.frames.iter().map(|(_, payload, _)| payload.to_vec())), [[7; 8000]]);
    }
}

#[test]
fn a_frame_that_passes_only_in_part_goes_on_where_it_stopped() {
    for most in 0..=PREFIX + 9 {
        let (mut outbox, mut stream, mut common) = (Outbox::default(), VecDeque::new(), Common::new(200));
        let give = |frame: &[u8]| {
            if most == 0 { Err(ErrorKind::WouldBlock.into()) } else { stream.write(&frame[..most]) }
        };
        let has_gone = outbox.pass([2; 3], &buffer(b"123456789", true), 5, &mut common, give);
        assert_eq!((has_gone, outbox.log.unwritten()), (most == PREFIX + 9, PREFIX + 9 - most));
        if !has_gone {
            outbox.write(&mut common, |pieces| stream.write_vectored(pieces)).unwrap();
        }
        assert_eq!(common.finished, if has_gone { vec![] } else { vec![5] });
        assert_eq!(stream, [&Prefix::Frame { header: [2; 3], len: 9 }.encode()[..], b"123456789"].concat());
    }
}

#[test]
fn an_oversized_frame_is_refused_by_its_prefix() {
    let encode = |len| Prefix::Frame { header: [1, 2, 3], len }.encode();
    assert!(
        Prefix::decode(&encode(LONGEST_PAYLOAD)).is_ok()
            && Prefix::decode(&encode(LONGEST_PAYLOAD + 1)).is_err()
    );
}
