//! Closing and reopening shared memory under transfers.

use crate::support::*;

#[test]
fn transfers_survive_a_move_at_every_step() {
    for (cores, settings) in variants(small()) {
        let [a, b] = start(cores, &settings);
        for (len, shape) in
            [SHORT, EAGER, 3 * EAGER].into_iter().flat_map(|len| SHAPES.map(|shape| (len, shape)))
        {
            for steps in 0..8 {
                make_busy(a, b);
                let (mut send, mut receive) = (a.send(b, 0, 1, shape(len)), b.receive(0, 0, shape(len)));
                (0..steps).for_each(|step| _ = [b, a][step % 2].lane.progress());
                move_house([a, b], steps as u64);
                settle([a, b]);
                assert!(send.check().is_some());
                receive.assert_got(1, len);
            }
        }
    }
}

#[test]
fn a_message_to_a_lane_that_is_not_open_yet_survives() {
    let [a, b] = start(Cores::Plenty, &small());
    let _send = a.in_lane(3).send(b, 0, 1, Shape::Dense(8));
    move_house([a, b], 0);
    b.in_lane(3).receive(0, 0, Shape::Dense(8)).assert_got(1, 8);
}

#[test]
fn a_move_gives_a_sender_no_fresh_credit() {
    let [a, b] = start(Cores::Plenty, &rankwire_settings::Settings { credits: 2, ..small() });
    let mut sends = Vec::from_iter((0..3).map(|number| {
        move_house([a, b], 0);
        a.send(b, 0, number, Shape::Dense(8))
    }));
    settle([a, b]);
    assert_eq!(Vec::from_iter(sends.iter_mut().map(|send| send.check().is_some())), [true, true, false]);
    for number in 0..3 {
        let mut receive = b.receive(0, 0, Shape::Dense(8));
        settle([a, b]);
        receive.assert_got(number, 8);
    }
}

#[test]
fn a_move_gives_all_ranks_one_new_secret() {
    let [a, b] = start(Cores::Plenty, &small());
    let secret = |rank: Rank| rank.lane.engine().directory().own.secret();
    let before = secret(a);
    move_house([a, b], 0);
    assert!(secret(a) != before && secret(a) == secret(b));
}
