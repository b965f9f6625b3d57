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
                move_house([a, b]);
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
    move_house([a, b]);
    b.in_lane(3).receive(0, 0, Shape::Dense(8)).assert_got(1, 8);
}

#[test]
fn a_board_keeps_its_posts() {
    let ranks: [Rank; 2] = start(Cores::Plenty, &small());
    let number = ranks[0].lane.engine().reserve_board(2).unwrap();
    let boards = ranks.map(|rank| rank.lane.engine().join_board(number, 0..2, rank.me as usize));
    let mut early = boards[1].post(1, 0, &[11]);
    move_house(ranks);
    assert!(!early.is_complete());
    let mut late = boards[0].post(1, 0, &[10]);
    assert!(early.is_complete() && late.is_complete());
    assert_eq!((early.read(0), late.read(1)), ([10], [11]));
}
