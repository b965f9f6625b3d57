//! Cancelling: an operation either has no effect or all of it.

use rankwire_engine::{ANY_SOURCE, ANY_TAG};

use crate::support::Shape::Dense;
use crate::support::*;

fn was_cancelled(transfer: &mut Transfer) -> bool {
    transfer.check().expect("it has not ended").cancelled
}

#[test]
fn a_cancelled_or_dropped_receive_leaves_the_message_to_the_next() {
    let [a, b] = start(Cores::Plenty, &small());
    let [mut cancelled, dropped, mut kept] = [0, ANY_SOURCE, 0].map(|source| b.receive(source, 0, Dense(8)));
    cancelled.cancel();
    assert!(was_cancelled(&mut cancelled));
    drop(dropped);
    let _send = a.send(b, 0, 1, Dense(8));
    settle([a, b]);
    kept.assert_got(1, 8);
    assert!(cancelled.memory().holds(&[]));
}

#[test]
fn transfers_that_have_matched_are_not_cancelled() {
    for (cores, settings) in variants(small()) {
        let [a, b] = start(cores, &settings);
        for len in [8, EAGER, LONG] {
            let (mut send, mut receive) = (a.send(b, 0, 1, Dense(len)), b.receive(0, 0, Dense(len)));
            b.lane.progress();
            send.cancel();
            receive.cancel();
            settle([a, b]);
            assert!(!was_cancelled(&mut send));
            receive.assert_got(1, len);
        }
    }
}

#[test]
fn cancelling_a_rendezvous_removes_that_one_only() {
    let [a, b] = start(Cores::Plenty, &small());
    for to in [b, a] {
        let mut sends = [1, 2, 3].map(|number| a.send(to, 0, number, Dense(LONG)));
        sends[1].cancel();
        sends[1].cancel();
        settle([a, b]);
        assert!(was_cancelled(&mut sends[1]));
        for number in [1, 3] {
            let mut receive = to.receive(0, 0, Dense(LONG));
            settle([a, b]);
            receive.assert_got(number, LONG);
        }
        assert_eq!(to.lane.probe(rankwire_engine::ANYONE, &envelope(ANY_SOURCE, ANY_TAG)), None);
    }
}

#[test]
fn a_claimed_rendezvous_is_not_cancelled() {
    let [a, b] = start(Cores::Plenty, &small());
    let mut send = a.send(b, 0, 1, Dense(LONG));
    settle([a, b]);
    let (claim, _) = b.lane.claim(&envelope(0, 0)).unwrap();
    send.cancel();
    settle([a, b]);
    let mut receive = Transfer::new(Dense(LONG), |buffer| claim.receive(buffer, 0));
    settle([a, b]);
    assert!(!was_cancelled(&mut send));
    receive.assert_got(1, LONG);
}

#[test]
fn a_send_is_cancelled_while_its_receiver_is_away() {
    for has_arrived in [false, true] {
        let [a, b] = start(Cores::Plenty, &small());
        for _ in 0..3 {
            let mut cancelled = a.send(b, 0, 1, Dense(LONG));
            if has_arrived {
                settle([b]);
            }
            cancelled.cancel();
            assert!(was_cancelled(&mut cancelled));
            // This one has the same entry in the sender's table, and matches before the sender hears of the other's end.
            let (mut send, mut receive) = (a.send(b, 0, 2, Dense(LONG)), b.receive(0, 0, Dense(LONG)));
            b.lane.progress();
            a.lane.progress();
            send.cancel();
            settle([a, b]);
            assert!(!was_cancelled(&mut send));
            receive.assert_got(2, LONG);
        }
    }
}
