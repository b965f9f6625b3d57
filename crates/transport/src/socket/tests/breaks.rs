//! Two sessions on a model of TCP, whose connection breaks at any byte.

use proptest::test_runner::RngSeed;

use super::super::session::Session;
use super::*;

/// One end, with its kernel.
struct Side {
    session: Session,
    common: Common,
    record: Record,
    /// Written, and lost if the connection breaks.
    in_flight: VecDeque<u8>,
    /// Acknowledged, and not read yet.
    arrived: VecDeque<u8>,
    /// What the program has sent, by token. It overwrites each buffer that it gets back.
    lent: Vec<Option<Buffer>>,
    frames_due: Vec<(Header, Vec<u8>)>,
    bulk_due: Vec<(Token, Buffer, Vec<u8>)>,
}

struct Pair([Side; 2]);

#[derive(Clone, Debug)]
enum Act {
    Send { len: usize, is_bulk: bool, holes: [bool; 2] },
    Write(usize),
    Carry(usize),
    Read(usize),
    Acknowledge,
    Copy(usize),
    Break,
}

impl Pair {
    fn new(staging: usize) -> Pair {
        let mut pair = Pair([(); 2].map(|()| Side {
            session: Session::default(),
            common: Common::new(staging),
            record: Record::default(),
            in_flight: VecDeque::new(),
            arrived: VecDeque::new(),
            lent: Vec::new(),
            frames_due: Vec::new(),
            bulk_due: Vec::new(),
        }));
        pair.act(0, Act::Break);
        pair
    }

    fn act(&mut self, who: usize, act: Act) {
        let [one, other] = self.0.get_disjoint_mut([who, 1 - who]).unwrap();
        let (outbox, common) = (&mut one.session.outbox, &mut one.common);
        match act {
            Act::Send { len, is_bulk, holes } => {
                let token = one.lent.len() as Token;
                let bytes = Vec::from_iter((0..len).map(|index| (index % 251) as u8 ^ token as u8));
                let data = buffer(&bytes, holes[0]);
                if is_bulk && len > 0 {
                    let into = buffer(&vec![0; len], holes[1]);
                    other.session.inbox.expect(&into, len, token);
                    outbox.push_bulk(token, &data, len, token);
                    other.bulk_due.push((token, into, bytes));
                } else {
                    let header = [u64::from(holes[1]), token, 3];
                    outbox.push_data(header, &data, token, common);
                    outbox.push_words([0; 3], [token; 3], common);
                    other.frames_due.extend([(header, bytes), ([0; 3], token.to_ne_bytes().repeat(3))]);
                }
                one.lent.push(Some(data));
            }
            Act::Write(most) if !outbox.is_empty() && one.session.may_write() => {
                let give = |pieces: &[IoSlice]| {
                    let before = one.in_flight.len();
                    one.in_flight.extend(pieces.iter().flat_map(|piece| piece.iter()).take(most));
                    Ok(one.in_flight.len() - before)
                };
                one.session.outbox.write(common, give).unwrap();
            }
            Act::Write(_) => {}
            Act::Carry(most) => other.arrived.extend(one.in_flight.drain(..most.min(one.in_flight.len()))),
            Act::Read(most) => one.read(most),
            Act::Acknowledge => one.session.acknowledge_all_but(one.in_flight.len(), common),
            Act::Copy(most) => one.session.outbox.log.own(most, common),
            Act::Break => [one, other].into_iter().zip([7, 8]).for_each(|(side, name)| side.reconnect(name)),
        }
        for side in &mut self.0 {
            for token in side.common.finished.drain(..) {
                let data = side.lent[token as usize].take().expect("a send finishes once");
                data.unpack(0, &vec![0xee; data.len()]);
            }
        }
    }

    /// Lets the traffic run out, and checks what has come.
    fn finish(mut self) {
        let is_busy = |Side { session, arrived, .. }: &Side| {
            !(session.outbox.is_empty() && session.outbox.log.unacknowledged() == 0 && arrived.is_empty())
        };
        for round in 0.. {
            assert!(round < 100_000, "the traffic has stopped");
            if !self.0.iter().any(is_busy) {
                break;
            }
            for act in
                [Act::Write(usize::MAX), Act::Carry(usize::MAX), Act::Read(usize::MAX), Act::Acknowledge]
            {
                (0..2).for_each(|who| self.act(who, act.clone()));
            }
        }
        for Side { record, frames_due, bulk_due, lent, common, .. } in self.0 {
            assert!(
                record.frames.iter().map(|(header, payload, _)| (*header, payload.to_vec())).eq(frames_due)
            );
            assert!(record.finished.iter().eq(bulk_due.iter().map(|(token, ..)| token)));
            assert!(bulk_due.iter().all(|(_, into, bytes)| into.to_vec() == *bytes));
            assert!(lent.iter().all(Option::is_none));
            assert_eq!(common.kept, 0);
        }
    }
}

impl Side {
    fn try_read(&mut self, most: usize) -> io::Result<bool> {
        self.session
            .read(0, &mut self.common, &mut self.record, |pieces| take(&mut self.arrived, most, pieces))
    }

    fn read(&mut self, most: usize) {
        if !self.arrived.is_empty() {
            self.try_read(most).unwrap();
        }
    }

    fn reconnect(&mut self, name: u64) {
        while !self.arrived.is_empty() {
            self.read(usize::MAX);
        }
        self.session.close();
        self.in_flight = self.session.open(name, None).into();
    }
}

fn acts() -> impl Strategy<Value = Act> {
    let amount = || prop_oneof![1..40usize, 1..50_000usize];
    let len =
        prop_oneof![4 => 0..100usize, 2 => 2000..2100usize, 2 => 0..20_000usize, 1 => 32_000..140_000usize];
    prop_oneof![
        2 => (len, any::<bool>(), any::<[bool; 2]>()).prop_map(|(len, is_bulk, holes)| Act::Send { len, is_bulk, holes }),
        4 => amount().prop_map(Act::Write),
        4 => amount().prop_map(Act::Carry),
        4 => amount().prop_map(Act::Read),
        2 => Just(Act::Acknowledge),
        2 => amount().prop_map(Act::Copy),
        1 => Just(Act::Break),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(17),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn everything_arrives_once_and_in_order_whatever_befalls_the_connection(
        script in vec((0..2usize, acts()), 1..200),
        staging in 100..5000usize,
    ) {
        let mut pair = Pair::new(staging);
        script.into_iter().for_each(|(who, act)| pair.act(who, act));
        pair.finish();
    }
}

/// The opening, a short frame, words, a lent frame, words again and bulk data. The second break cuts the replay.
#[test]
fn a_connection_may_break_at_every_byte() {
    let sends = [(9, false), (2048, false), (70, true)];
    for cut in 0..=PREFIX + (PREFIX + 9) + (2 * PREFIX + 2048) + (PREFIX + 70) + 2 * (PREFIX + 24) {
        let mut pair = Pair::new(200);
        for (len, is_bulk) in sends {
            pair.act(0, Act::Send { len, is_bulk, holes: [false; 2] });
        }
        for carried in [cut, cut % 100] {
            pair.act(1, Act::Carry(PREFIX));
            let release = [Act::Acknowledge, Act::Copy(usize::MAX), Act::Copy(1000)][cut % 3].clone();
            let write = || Act::Write(usize::MAX);
            for act in [Act::Read(PREFIX), write(), write(), Act::Carry(carried), release, Act::Break] {
                pair.act(0, act);
            }
        }
        pair.finish();
    }
}

#[test]
fn a_long_payload_is_not_copied_if_it_is_acknowledged_first() {
    let mut pair = Pair::new(200);
    for act in [Act::Send { len: 50_000, is_bulk: true, holes: [false; 2] }, Act::Write(usize::MAX)] {
        pair.act(0, act);
    }
    assert!(pair.0[0].lent[0].is_some() && pair.0[0].common.kept <= 2 * PREFIX);
    [Act::Carry(usize::MAX), Act::Acknowledge].into_iter().for_each(|act| pair.act(0, act));
    assert!(pair.0[0].lent[0].is_none() && pair.0[0].common.kept == 0);
}

#[test]
fn an_opening_that_does_not_fit_ends_the_session() {
    let outcome = |opening: Prefix| {
        let mut pair = Pair::new(200);
        pair.act(1, Act::Carry(PREFIX));
        let send = Act::Send { len: 12, is_bulk: false, holes: [false; 2] };
        for act in [send, Act::Write(100), Act::Carry(PREFIX + 40), Act::Acknowledge, Act::Break] {
            pair.act(0, act);
        }
        let side = &mut pair.0[0];
        side.session.open(7, Some(5));
        side.arrived = opening.encode().into();
        side.try_read(PREFIX).ok().map(|_| side.session.inbox.has_had_farewell)
    };
    let opening = |session, received| outcome(Prefix::Opening { session, received });
    assert_eq!(
        [39, 40, 100, 101].map(|received| opening(8, received)),
        [None, Some(false), Some(false), None]
    );
    // A stranger's session, one that is over, and a peer that has left.
    assert_eq!([opening(9, 40), opening(5, 40), outcome(Prefix::Farewell)], [None, Some(true), Some(true)]);
    assert_eq!(outcome(Prefix::Filler), None);
}
