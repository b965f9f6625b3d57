//! Who copies the data of a long message.

use rankwire_settings::Settings;

use crate::support::Shape::Dense;
use crate::support::*;

/// Passes a long message from the first rank to the second. Returns whether its receive ended with no progress.
fn ends_at_once<const N: usize>(ranks: [Rank; N], len: usize) -> bool {
    let (a, b) = (ranks[0], ranks[1]);
    let mut send = a.send(b, 0, 1, Dense(len));
    settle([b]);
    let mut receive = b.receive(0, 0, Dense(len));
    let has_ended = receive.check().is_some();
    settle([a, b]);
    receive.assert_got(1, len);
    assert!(send.check().is_some());
    has_ended
}

#[test]
fn only_a_direct_copy_ends_a_receive_at_once() {
    for (cores, settings) in variants(small()) {
        let is_direct = settings.shm_direct && settings.shm_direct_threshold.is_some();
        assert_eq!(ends_at_once(start::<2>(cores, &settings), LONG), is_direct, "{cores:?} {settings:?}");
    }
}

#[test]
fn the_copy_is_direct_above_192_kib_with_more_than_four_ranks_on_a_core() {
    assert!(!ends_at_once(start::<4>(Cores::Oversubscribed, &small()), 193 << 10));
    assert!(!ends_at_once(start::<5>(Cores::Oversubscribed, &small()), 192 << 10));
    assert!(ends_at_once(start::<5>(Cores::Oversubscribed, &small()), 193 << 10));
}

#[test]
fn a_threshold_below_the_eager_limit_lowers_it() {
    let [a, b] = start(Cores::Plenty, &Settings { shm_direct_threshold: Some(10), ..small() });
    let mut sends = [10, 11].map(|len| a.send(b, 0, 1, Dense(len)));
    assert_eq!(sends.each_mut().map(|send| send.check().is_some()), [true, false]);
    let mut receives = [10, 11].map(|len| b.receive(0, 0, Dense(len)));
    settle([b]);
    receives[0].assert_got(1, 10);
    receives[1].assert_got(1, 11);
    settle([a, b]);
}

/// Runs a stream for some turns, and returns its send and its receive.
fn stream([a, b]: [Rank; 2], turns: usize) -> (Transfer, Transfer) {
    let transfers = (a.send(b, 0, 1, Dense(LONG)), b.receive(0, 0, Dense(LONG)));
    b.lane.progress();
    for _ in 0..turns {
        a.lane.progress();
        b.lane.progress();
    }
    transfers
}

fn finish_alone(rank: Rank, receive: &mut Transfer) {
    until(|| {
        rank.lane.progress();
        receive.check().is_some()
    });
}

#[test]
fn a_receiver_fetches_what_a_busy_sender_does_not_stream() {
    let [a, b] = start(Cores::Plenty, &small());
    for turns in [0, 1, 3] {
        let (mut send, mut receive) = stream([a, b], turns);
        finish_alone(b, &mut receive);
        receive.assert_got(1, LONG);
        // Chunks that come late must not land in a buffer that the program has back.
        receive.memory().reuse(LONG);
        settle([a, b]);
        assert!(send.check().is_some() && receive.memory().holds(&[0; LONG]));
    }
}

#[test]
fn a_fetch_and_a_stream_meet_in_the_middle() {
    let tuning = Some("message.stall=0ns,message.rescued_at_once=1k".into());
    let [a, b] = start(Cores::Plenty, &Settings { tuning, ..small() });
    let (mut send, mut receive) = stream([a, b], 0);
    until(|| {
        a.lane.progress();
        b.lane.progress();
        receive.check().is_some()
    });
    receive.assert_got(1, LONG);
    receive.memory().reuse(LONG);
    settle([a, b]);
    assert!(send.check().is_some() && receive.memory().holds(&[0; LONG]));
}

/// A sender may wake during the fetch, stream the rest and reuse its buffer. The stream then
/// repairs what the fetch has read, but not the chunks that had come before.
#[test]
fn a_fetch_leaves_alone_the_chunks_that_have_arrived() {
    let [a, b] = start(Cores::Plenty, &small());
    let (send, mut receive) = stream([a, b], 1);
    send.memory().reuse(1024);
    finish_alone(b, &mut receive);
    receive.assert_got(1, LONG);
    settle([a, b]);
}

#[test]
fn a_short_message_passes_a_long_stream() {
    let [a, b] = start(Cores::Plenty, &Settings { shm_direct: false, ..small() });
    let (_long_send, mut long) = stream([a, b], 1);
    let (_short_send, mut short) = (a.send(b, 1, 2, Dense(SHORT)), b.receive(0, 1, Dense(SHORT)));
    a.lane.progress();
    settle([b]);
    short.assert_got(2, SHORT);
    assert_eq!(long.check(), None);
    settle([a, b]);
    long.assert_got(1, LONG);
}

#[test]
fn detached_transfers_run_to_their_end() {
    for (cores, settings) in variants(small()) {
        let [a, b] = start(cores, &settings);
        for len in [EAGER, LONG] {
            let (send, _data) = a.send(b, 0, 1, Dense(len)).into_parts();
            let (receive, room) = b.receive(0, 0, Dense(len)).into_parts();
            send.detach();
            receive.detach();
            settle([a, b]);
            assert!(room.holds(content(1, len)));
        }
    }
}
