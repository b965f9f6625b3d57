//! The caps on unexpected messages.

use rankwire_engine::{ANY_SOURCE, ANY_TAG, OVERHEAD};
use rankwire_settings::Settings;

use crate::support::Shape::Dense;
use crate::support::*;

fn job<const N: usize>(memory_cap: usize, credits: usize) -> [Rank; N] {
    start(Cores::Plenty, &Settings { memory_cap, credits, ..small() })
}

fn held_by(rank: Rank) -> usize {
    rank.lane.engine().counters().unexpected as usize
}

/// Sends 400 unexpected messages, receives them, and returns how many went before their receives.
fn flood([a, b]: [Rank; 2], len: usize) -> usize {
    let mut sends: Vec<_> = (0..400).map(|number| a.send(b, 0, number, Dense(len))).collect();
    settle([a, b]);
    let eager = sends.iter_mut().filter_map(Transfer::check).count();
    for number in 0..400 {
        let mut receive = b.receive(a.me as i32, 0, Dense(len));
        settle([a, b]);
        receive.assert_got(number, len);
    }
    assert!(sends.iter_mut().all(|send| send.check().is_some()));
    eager
}

#[test]
fn credits_cap_the_number_of_messages() {
    for (cap, credits) in [(1 << 20, 0), (1 << 20, 1), (1 << 20, 3), (20_000, 7), (100_000, 60)] {
        let ranks = job(cap, credits);
        assert_eq!(flood(ranks, 0), credits, "under a cap of {cap} bytes");
        assert!(flood(ranks, 0) <= credits);
    }
}

#[test]
fn the_memory_cap_counts_payload_and_overhead() {
    for (cap, len) in [(0, 1), (700, 100), (80_000, 0), (100_000, 100), (500_000, 2000)] {
        let (held, cost) = (flood(job(cap, 1 << 16), len), len + OVERHEAD);
        assert!((cap / 2 / cost..=cap / cost).contains(&held), "{held} of {len} bytes under {cap}");
    }
}

#[test]
fn credit_follows_whoever_sends() {
    const CAP: usize = 200_000;
    let [receiver, senders @ ..] = job::<12>(CAP, 1 << 16);
    for sender in senders {
        let bytes = flood([sender, receiver], 100) * (100 + OVERHEAD);
        assert!((CAP / 5..=CAP).contains(&bytes), "rank {} got {bytes} bytes", sender.me);
    }
}

#[test]
fn a_rank_that_only_sends_sees_its_credit_return() {
    let [a, b] = job(1 << 20, 4);
    for number in 0..100 {
        assert!(a.send(b, 0, number, Dense(8)).check().is_some());
        let mut receive = b.receive(0, 0, Dense(8));
        settle([b]);
        receive.assert_got(number, 8);
    }
}

#[test]
fn receives_in_any_order_find_their_sends_within_the_cap() {
    for len in [8, LONG] {
        let [a, b] = job(20 * OVERHEAD, 1 << 16);
        let _sends: Vec<_> = (0..200).map(|tag| a.send(b, tag, tag as u32, Dense(len))).collect();
        for tag in (0..200).rev() {
            let mut receive = b.receive([0, ANY_SOURCE][tag as usize % 2], tag, Dense(len));
            settle([a, b]);
            receive.assert_got(tag as u32, len);
            assert!(held_by(b) <= 20);
        }
    }
}

#[test]
fn a_probe_finds_a_parked_send_and_keeps_the_order() {
    let [a, b] = job(1 << 20, 2);
    let _sends: Vec<_> = (0..50).map(|tag| a.send(b, tag, tag as u32, Dense(8))).collect();
    until(|| {
        settle([a, b]);
        b.lane.probe(rankwire_engine::ANYONE, &envelope(0, 40)).is_some()
    });
    for number in 0..50 {
        let mut receive = b.receive(0, ANY_TAG, Dense(8));
        settle([a, b]);
        receive.assert_got(number, 8);
    }
}

#[test]
fn a_send_that_waits_for_credit_gets_it_after_a_move() {
    let ranks @ [a, b] = job(1 << 20, 1 << 16);
    let mut sends: Vec<_> = (0..100).map(|number| a.send(b, 0, number, Dense(EAGER))).collect();
    assert!(a.lane.engine().counters().credit_waits > 0);
    move_house(ranks, 1);
    settle(ranks);
    assert!(sends.iter_mut().all(|send| send.check().is_some()));
}
