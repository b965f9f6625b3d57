//! The caps on unexpected messages.

use rankwire_engine::LANES;
use rankwire_settings::Settings;

use crate::support::Shape::Dense;
use crate::support::*;

/// Two ranks, of which each may send the other `bytes` and `credits` messages in a lane.
fn pair(bytes: usize, credits: usize) -> [Rank; 2] {
    start(Cores::Plenty, &Settings { memory_cap: bytes * LANES * 2, credits, ..small() })
}

/// Sends 200 unexpected messages, receives them, and returns how many went eagerly.
fn flood([a, b]: [Rank; 2], len: usize) -> usize {
    let mut sends: Vec<_> = (0..200).map(|number| a.send(b, 0, number, Dense(len))).collect();
    settle([a, b]);
    let eager = sends.iter_mut().filter_map(Transfer::check).count();
    for number in 0..200 {
        let mut receive = b.receive(0, 0, Dense(len));
        settle([a, b]);
        receive.assert_got(number, len);
    }
    assert!(sends.iter_mut().all(|send| send.check().is_some()));
    eager
}

#[test]
fn credits_cap_the_number_of_messages() {
    for (bytes, credits) in [(1 << 20, 0), (1 << 20, 1), (1 << 20, 3), (1000, 7), (100, 60), (150, 40)] {
        assert_eq!(flood(pair(bytes, credits), 0), credits, "with a window of {bytes} bytes");
    }
}

#[test]
fn the_memory_cap_caps_their_bytes() {
    for (bytes, len) in [(0, 1), (99, 100), (800, 8), (1000, 100), (5000, 2000)] {
        assert_eq!(flood(pair(bytes, 1 << 16), len), bytes / len);
    }
}

#[test]
fn credit_comes_back() {
    let ranks = pair(1600, 1 << 16);
    // A receiver may sit on a quarter.
    (0..5).for_each(|_| assert!((12..=16).contains(&flood(ranks, 100))));
}

#[test]
fn a_rank_that_only_sends_sees_its_credit_return() {
    let [a, b] = pair(1 << 20, 4);
    for number in 0..100 {
        assert!(a.send(b, 0, number, Dense(8)).check().is_some());
        let mut receive = b.receive(0, 0, Dense(8));
        settle([b]);
        receive.assert_got(number, 8);
    }
}

#[test]
fn a_send_behind_exhausted_credit_can_still_match() {
    let [a, b] = pair(1 << 20, 2);
    let _sends: Vec<_> = (0..500).map(|tag| a.send(b, tag, tag as u32, Dense(8))).collect();
    for tag in (0..500).rev() {
        let mut receive = b.receive(0, tag, Dense(8));
        settle([a, b]);
        receive.assert_got(tag as u32, 8);
    }
}
