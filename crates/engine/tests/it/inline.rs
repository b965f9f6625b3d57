//! What the inline path takes, and what it must leave to the general one.

use rankwire_engine::{ANY_SOURCE, ANY_TAG, ANYONE, Envelope, Peer};

use crate::support::*;

const TINY: Shape = Shape::Dense(8);

fn busy_ranks<const N: usize>() -> [Rank; N] {
    let ranks = start::<N>(Cores::Plenty, &small());
    ranks[1..].iter().for_each(|&other| make_busy(ranks[0], other));
    ranks
}

/// The number of the message that the inline path gives to that receive.
fn inline(rank: Rank, source: i32, tag: i32) -> Option<u32> {
    let (memory, peer) = (Memory::blank(TINY), Peer::try_from(source).unwrap_or(ANYONE));
    let number = rank.lane.try_receive(peer, envelope(source, tag), &memory.buffer)?.signature;
    assert!(memory.holds(content(number, 8)));
    Some(number)
}

fn post(rank: Rank, pattern: Envelope) -> Transfer {
    Transfer::new(TINY, |buffer| rank.lane.receive(pattern, buffer, 0))
}

#[test]
fn receives_that_want_other_messages_leave_it_open() {
    let [a, b] = busy_ranks();
    let elsewhere = Envelope { context: 16, ..envelope(ANY_SOURCE, ANY_TAG) };
    let _pending: Vec<_> =
        (100..130).map(|tag| envelope(1, tag)).chain([elsewhere]).map(|it| post(a, it)).collect();
    for (number, (source, tag)) in (0..).zip([(1, 5), (ANY_SOURCE, 5), (1, ANY_TAG), (ANY_SOURCE, ANY_TAG)]) {
        b.send(a, 5, number, TINY);
        assert_eq!(inline(a, source, tag), Some(number));
    }
}

#[test]
fn an_earlier_receive_gets_the_message() {
    for rival in
        [envelope(1, 5), envelope(ANY_SOURCE, 5), envelope(1, ANY_TAG), envelope(ANY_SOURCE, ANY_TAG)]
    {
        for others in [0, 3, 30] {
            let [a, b] = busy_ranks();
            let _pending: Vec<_> = (100..100 + others).map(|tag| post(a, envelope(1, tag))).collect();
            let mut earlier = post(a, rival);
            b.send(a, 5, 7, TINY);
            assert_eq!([inline(a, 1, 5), inline(a, ANY_SOURCE, ANY_TAG)], [None; 2]);
            settle([a]);
            earlier.assert_got(7, 8);
        }
    }
}

#[test]
fn an_earlier_message_is_not_overtaken_and_an_unrelated_one_is_no_obstacle() {
    let [a, b] = busy_ranks();
    b.send(a, 5, 1, TINY);
    settle([a]);
    b.send(a, 6, 2, TINY);
    b.send(a, 5, 3, TINY);
    assert_eq!([inline(a, 1, 6), inline(a, 1, 5), inline(a, 1, 5)], [Some(2), Some(1), Some(3)]);
}

#[test]
fn any_source_takes_its_senders_in_turn() {
    let [a, b, c] = busy_ranks();
    for _ in 0..4 {
        b.send(a, 0, 1, TINY);
        c.send(a, 0, 2, TINY);
    }
    let senders = [(); 8].map(|()| inline(a, ANY_SOURCE, 0).unwrap());
    assert!(senders.windows(2).all(|pair| pair[0] != pair[1]), "{senders:?}");
}

#[test]
fn a_stream_of_inline_receives_does_not_starve_a_pending_one() {
    let [a, b, c] = busy_ranks();
    let mut pending = post(a, envelope(2, 9));
    c.send(a, 9, 4, TINY);
    for _ in 0..2 * a.lane.engine().tuning.message.inline_turns {
        b.send(a, 0, 1, TINY);
        a.wait(&mut a.receive(1, 0, TINY));
    }
    pending.assert_got(4, 8);
}

#[test]
fn a_short_synchronous_send_brings_its_data_to_a_posted_receive() {
    let [a, b] = busy_ranks();
    let mut receive = a.receive(1, 0, Shape::Sparse(SHORT));
    let mut send = b.start_send(b.outgoing(a, 0, 3), Shape::Dense(SHORT), true);
    assert_eq!(send.check(), None);
    // The sender makes no progress here, so the data came with the RTS.
    settle([a]);
    receive.assert_got(3, SHORT);
    settle([b]);
    assert!(send.check().is_some_and(|outcome| outcome.fault.is_none()));
}
