//! A blocking send's message in two frames.

use rankwire_engine::Outcome;
use rankwire_settings::Settings;

use crate::support::Shape::Dense;
use crate::support::*;

const LEN: usize = 13_001;

fn busy_pair(settings: &Settings) -> [Rank; 2] {
    let [a, b] = start(Cores::Plenty, settings);
    make_busy(a, b);
    [a, b]
}

fn send_blocking(from: Rank, to: Rank, number: u32, shape: Shape) {
    assert!(
        from.lane.try_send_blocking(from.outgoing(to, 1, number), &Memory::of_message(number, shape).buffer)
    );
}

fn receive_blocking(at: Rank, from: Rank, tag: i32, room: &Memory) -> Option<Outcome> {
    at.lane.try_receive_blocking(from.me, envelope(from.me as i32, tag), &room.buffer)
}

/// Takes the message, and returns whether it came in one frame.
fn came_whole(at: Rank, from: Rank, number: u32, shape: Shape) -> bool {
    let room = Memory::blank(shape);
    let whole = at.lane.try_receive(from.me, envelope(from.me as i32, 1), &room.buffer);
    let outcome = whole.or_else(|| receive_blocking(at, from, 1, &room)).expect("a short path takes it");
    assert_eq!((outcome.signature, outcome.len, outcome.received), (number, LEN, LEN));
    assert!(room.holds(content(number, LEN)));
    whole.is_some()
}

#[test]
fn only_a_message_to_a_peer_that_has_answered_goes_in_halves() {
    for (data, room) in SHAPES.into_iter().flat_map(|data| SHAPES.map(|room| (data, room))) {
        let [a, b] = busy_pair(&Settings::default());
        let is_whole = |from, to, number| {
            send_blocking(from, to, number, data(LEN));
            came_whole(to, from, number, room(LEN + 5))
        };
        let found =
            [(a, b, 1), (a, b, 2), (b, a, 3), (a, b, 4)].map(|(from, to, number)| is_whole(from, to, number));
        assert_eq!(found, [false, true, false, false]);
    }
}

#[test]
fn the_long_path_gets_halves_that_are_unexpected_or_too_long() {
    let [a, b] = busy_pair(&Settings::default());
    for (number, (room, is_unexpected)) in
        (1..).zip([(LEN, false), (LEN, true), (LEN - 1, false), (10, true)])
    {
        make_busy(a, b);
        send_blocking(a, b, number, Dense(LEN));
        let (other_tag, too_little) = (Memory::blank(Dense(LEN)), Memory::blank(Dense(LEN - 1)));
        assert_eq!(receive_blocking(b, a, 2, &other_tag).or(receive_blocking(b, a, 1, &too_little)), None);
        assert!(other_tag.holds(&[]) && too_little.holds(&[]));
        if is_unexpected {
            settle([b]);
        }
        let mut receive = b.receive(0, 1, Dense(room));
        settle([b]);
        receive.assert_got(number, LEN);
    }
}

#[test]
fn a_receive_that_has_taken_the_start_waits_for_a_rest_that_is_late_or_in_many_frames() {
    let [a, b] = busy_pair(&Settings { eager_limit: LEN, ..small() });
    let mut send = a.send(b, 1, 9, Dense(LEN));
    assert_eq!(send.check(), None);
    let receiver = std::thread::spawn(move || {
        let room = Memory::blank(Dense(LEN));
        receive_blocking(b, a, 1, &room).is_some_and(|outcome| outcome.received == LEN)
            && room.holds(content(9, LEN))
    });
    a.wait(&mut send);
    assert!(receiver.join().unwrap());
}

#[test]
fn credit_and_room_come_back_over_many_laps() {
    let [a, b] =
        busy_pair(&Settings { memory_cap: 8 << 20, shm_ring_size: Some(128 << 10), ..Settings::default() });
    let mut in_halves = 0;
    for number in 0..600 {
        for (from, to) in [(a, b), (b, a)] {
            send_blocking(from, to, number, Dense(LEN));
            let room = Memory::blank(Dense(LEN));
            if to.lane.try_receive(from.me, envelope(from.me as i32, 1), &room.buffer).is_some() {
                assert!(room.holds(content(number, LEN)));
                continue;
            }
            // A whole message takes the long path when credit is due.
            if receive_blocking(to, from, 1, &room).is_some() {
                assert!(room.holds(content(number, LEN)));
                in_halves += 1;
            } else {
                let mut receive = to.receive(from.me as i32, 1, Dense(LEN));
                settle([to]);
                receive.assert_got(number, LEN);
            }
            settle([from]);
        }
    }
    assert!(in_halves > 100, "{in_halves}");
}
