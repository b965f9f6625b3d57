//! Short, eager and rendezvous messages, their order, probes and tickets.

use rankwire_engine::World;
use rankwire_engine::{ANY_SOURCE, ANY_TAG, Engine, Envelope, RequestId};
use rankwire_job::control::Control;
use rankwire_settings::Settings;
use rankwire_sys::topology::Topology;

use crate::support::Shape::Dense;
use crate::support::*;

fn around(limits: &[usize]) -> Vec<usize> {
    limits.iter().flat_map(|&limit| [limit - 1, limit, limit + 1]).collect()
}

/// Sends one message to a receive that is posted first, and one that is unexpected.
fn send_twice([a, b]: [Rank; 2], eager_limit: usize, data: Shape, room: Shape) {
    let mut receive = b.receive(a.me as i32, 5, room);
    let mut send = a.send(b, 5, 1, data);
    let len = send.memory().buffer.len();
    settle([a, b]);
    assert!(!send.check().unwrap().cancelled);
    receive.assert_got(1, len);

    let mut send = a.send(b, 6, 2, data);
    settle([a, b]);
    assert_eq!(send.check().is_some(), len <= eager_limit, "{data:?} took the wrong protocol");
    let mut receive = b.receive(ANY_SOURCE, ANY_TAG, room);
    settle([a, b]);
    assert!(send.check().is_some());
    receive.assert_got(2, len);
    assert_eq!(receive.check().map(|outcome| (outcome.source, outcome.tag)), Some((a.me as i32, 6)));
}

#[test]
fn lengths_around_the_default_limits_arrive() {
    let base = Settings::default();
    let lengths = around(&[1, 32, base.short_limit, 32 << 10, base.eager_limit, 2 << 20]);
    for (cores, settings) in variants(base) {
        let pair = start(cores, &settings);
        lengths.iter().for_each(|&len| send_twice(pair, settings.eager_limit, Dense(len), Dense(len)));
    }
}

#[test]
fn every_shape_arrives_through_queue_and_ring_and_from_self() {
    for (cores, settings) in
        [0, 2].into_iter().flat_map(|shm_rings| variants(Settings { shm_rings, ..small() }))
    {
        let [a, b] = start(cores, &settings);
        for len in around(&[1, 32, 64, SHORT, 1024, EAGER, 4096]) {
            for (data, room) in SHAPES.into_iter().flat_map(|data| SHAPES.map(|room| (data, room))) {
                send_twice([a, b], EAGER, data(len), room(len));
                send_twice([a, a], EAGER, data(len), room(len));
            }
        }
    }
}

#[test]
fn a_receive_stores_what_fits_and_no_more() {
    for (cores, settings) in variants(small()) {
        let [a, b] = start(cores, &settings);
        for len in [2, SHORT, EAGER, 3 * EAGER] {
            for room in SHAPES.into_iter().flat_map(|shape| [0, 1, len / 2, len - 1, len + 9].map(shape)) {
                send_twice([a, b], EAGER, Dense(len), room);
                send_twice([b, b], EAGER, Dense(len), room);
            }
        }
    }
}

#[test]
fn limits_of_zero_leave_only_empty_messages_eager() {
    let pair = start(Cores::Plenty, &Settings { shm_eager_limit: Some(0), ..small() });
    [0, 1, SHORT].into_iter().for_each(|len| send_twice(pair, 0, Dense(len), Dense(len)));
}

#[test]
fn the_inline_path_takes_only_short_messages_that_are_next() {
    let [a, b] = start(Cores::Plenty, &small());
    make_busy(a, b);
    let try_send = |len| a.lane.try_send(a.outgoing(b, 1, 7), &Memory::of_message(7, Dense(len)).buffer);
    assert!(!try_send(SHORT + 1));
    assert!(try_send(SHORT));
    let (room, too_little) = (Memory::blank(Dense(SHORT)), Memory::blank(Dense(SHORT - 1)));
    assert_eq!(b.lane.try_receive(0, envelope(0, 2), &room.buffer), None);
    assert_eq!(b.lane.try_receive(0, envelope(0, 1), &too_little.buffer), None);
    assert_eq!(b.lane.try_receive(0, envelope(0, 1), &room.buffer).unwrap().len, SHORT);
    assert!(room.holds(content(7, SHORT)) && too_little.holds(&[]));
}

#[test]
fn a_synchronous_send_waits_for_its_receive() {
    let [a, b] = start(Cores::Plenty, &small());
    for len in [0, 1, EAGER] {
        let mut send = a.start_send(a.outgoing(b, 0, 3), Dense(len), true);
        settle([a, b]);
        assert_eq!(send.check(), None);
        let mut receive = b.receive(0, 0, Dense(len));
        settle([a, b]);
        assert!(send.check().is_some());
        receive.assert_got(3, len);
    }
}

#[test]
fn order_holds_across_protocols_and_the_switch_to_a_ring() {
    let len = |number: u32| [0, SHORT, EAGER + 1, 1, EAGER][number as usize % 5];
    for (cores, settings) in variants(small()).chain(variants(Settings::default())) {
        for is_posted_first in [false, true] {
            let [a, b] = start(cores, &settings);
            let post = || (0..600).map(|_| b.receive(0, 0, Dense(EAGER + 1))).collect::<Vec<_>>();
            let early = is_posted_first.then(post);
            let mut sends: Vec<_> = (0..600).map(|number| a.send(b, 0, number, Dense(len(number)))).collect();
            settle([a, b]);
            let mut receives = early.unwrap_or_else(post);
            settle([a, b]);
            (0..).zip(&mut receives).for_each(|(number, receive)| receive.assert_got(number, len(number)));
            assert!(sends.iter_mut().all(|send| send.check().is_some()));
        }
    }
}

#[test]
fn a_claimed_message_goes_to_no_other_receive() {
    let [a, b] = start(Cores::Plenty, &small());
    for len in [0, SHORT, EAGER, LONG] {
        assert_eq!(b.lane.probe(rankwire_engine::ANYONE, &envelope(ANY_SOURCE, ANY_TAG)), None);
        let _sends = [1, 2].map(|number| a.send(b, 4, number, Dense(len)));
        settle([a, b]);
        assert_eq!(b.lane.probe(rankwire_engine::ANYONE, &envelope(0, 5)), None);
        assert_eq!(b.lane.probe(rankwire_engine::ANYONE, &Envelope { context: 16, ..envelope(0, 4) }), None);
        let probed = b.lane.probe(rankwire_engine::ANYONE, &envelope(0, ANY_TAG)).unwrap();
        assert_eq!((probed.source, probed.tag, probed.signature, probed.len), (0, 4, 1, len));
        let (claim, claimed) = b.lane.claim(&envelope(ANY_SOURCE, 4)).unwrap();
        assert_eq!(claimed, probed);
        let mut second = b.receive(0, 4, Dense(len));
        let mut first = Transfer::new(Dense(len), |buffer| claim.receive(buffer, 0));
        settle([a, b]);
        first.assert_got(1, len);
        second.assert_got(2, len);
    }
}

#[test]
fn a_receive_takes_over_an_eager_message_that_has_partly_arrived() {
    let [a, b] = start(Cores::Plenty, &small());
    let _send = a.send(b, 0, 1, Dense(EAGER));
    settle([b]);
    assert_eq!(b.lane.probe(rankwire_engine::ANYONE, &envelope(0, 0)).unwrap().len, EAGER);
    let mut receive = b.receive(0, 0, Dense(EAGER));
    assert_eq!(receive.check(), None);
    settle([a, b]);
    receive.assert_got(1, EAGER);
}

#[test]
fn a_request_id_names_its_operation_until_it_is_retired() {
    let [a, b] = start(Cores::Plenty, &small()).map(|rank| rank.in_lane(2));
    let room = Memory::blank(Dense(1));
    let post = || b.lane.receive(envelope(0, 0), room.buffer.clone(), 77).into_request_id().ok().unwrap();
    let request = post();
    assert_eq!(request.lane(b.lane.engine()).number(), 2);
    assert_eq!(request.check(b.lane, true).unwrap(), None);
    let _send = a.send(b, 0, 1, Dense(1));
    settle([a, b]);
    for retire in [false, true] {
        let (outcome, owner) = request.check(b.lane, retire).unwrap().unwrap();
        assert_eq!((outcome.signature, owner), (1, 77));
    }
    let successor = post();
    for unknown in [request, RequestId(0), RequestId(u32::MAX)] {
        assert!(unknown.check(b.lane, false).is_err() && unknown.cancel(b.lane).is_err());
    }
    successor.detach(b.lane).unwrap();
    assert!(successor.check(b.lane, false).is_err());
    let _send = a.send(b, 0, 2, Dense(1));
    settle([a, b]);
    assert!(room.holds(content(2, 1)));
}

#[test]
fn ranks_with_unlike_shared_settings_do_not_start() {
    let first = Control::create(2, &Topology::flat(2)).unwrap();
    let second = Control::open(first.fd().try_clone_to_owned().unwrap(), 2).unwrap();
    let [world, same_world] = [&first, &second].map(|control| World::on_one_host(control, &small()));
    Engine::start(first, world, 0, small()).unwrap();
    let refusal = Engine::start(second, same_world, 1, Settings { credits: 3, ..small() }).err().unwrap();
    assert!(refusal.to_string().contains("RANKWIRE_CREDITS"));
}
