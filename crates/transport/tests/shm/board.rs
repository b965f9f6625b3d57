use std::sync::Arc;

use rankwire_settings::Settings;
use rankwire_sys::cpu;
use rankwire_transport::Peer;
use rankwire_transport::shm::{Board, Segment};

use crate::{clique, run};

const WORDS: usize = Board::CAPACITY / 8;

fn words(member: usize, round: u64) -> [u64; WORDS] {
    std::array::from_fn(|word| round << 32 | (member * WORDS + word) as u64)
}

fn join_all(segments: &[Arc<Segment>]) -> Vec<Board> {
    let number = Board::reserve(&segments[0], segments.len()).unwrap();
    let join = |(me, segment): (usize, &Arc<Segment>)| {
        Board::join(segment, number, (0..segments.len() as Peer).collect(), me)
    };
    segments.iter().enumerate().map(join).collect()
}

/// Nobody spins, so a lost wake-up hangs it.
#[test]
fn every_member_reads_every_post_of_every_round() {
    for (members, cores, rounds) in [(2, 2, 2000), (5, 5, 300), (5, 1, 300), (256, 1, 3)] {
        let segments = clique(members, cores, &Settings::default());
        // The board's order is not the clique's.
        let peers = Vec::from_iter((0..members as Peer).rev());
        let number = Board::reserve(&segments[members - 1], members).unwrap();
        run(&segments, |peer, segment| {
            let me = members - 1 - peer as usize;
            let (board, page) = (Board::join(segment, number, peers.clone(), me), segment.own_page());
            for number in 0..rounds {
                let mut round = board.post(number as u32 + 1, 7, &words(me, number));
                round.wake_members();
                page.doorbell.sleep_until(false, || round.is_complete());
                assert_eq!(round.dissenter(), None);
                (0..members).for_each(|member| assert_eq!(round.posts().read(member), words(member, number)));
            }
        });
    }
}

#[test]
fn every_member_gets_the_summary_of_its_own_round() {
    let segments = clique(5, 1, &Settings::default());
    let boards = join_all(&segments);
    run(&segments, |me, segment| {
        for number in 0..2000 {
            let mut round = boards[me as usize].post(number as u32 + 1, 7, &words(me as usize, number));
            if round.is_last() {
                round.wake_members();
            }
            segment.own_page().doorbell.sleep_until(false, || round.has_summary() || round.is_complete());
            // Some rounds have none, as barriers do.
            if number % 3 != 0 {
                assert_eq!(round.posts().summary(|| round.posts().read(4)), words(4, number));
            }
        }
    });
}

#[test]
fn a_summary_is_made_once_and_is_gone_when_the_board_is_handed_out_again() {
    let segments = clique(2, 1, &Settings::default());
    for value in [1, 2] {
        let boards = join_all(&segments);
        let [mut first, second] = [0, 1].map(|me| boards[me].post(1, 0, &[]));
        assert!(first.is_complete() && !second.has_summary());
        assert_eq!(first.posts().summary(|| [value]), [value]);
        assert!(second.has_summary());
        assert_eq!(second.posts().summary(|| unreachable!()), [value]);
    }
}

#[test]
fn a_member_with_another_signature_is_named() {
    let boards = join_all(&clique(3, 3, &Settings::default()));
    let mut rounds = [0, 1, 2].map(|me| boards[me].post(1, [5, u32::MAX, 5][me], &[]));
    assert!(rounds.iter_mut().all(|round| round.is_complete()));
    assert_eq!(
        rounds.map(|round| round.dissenter()),
        [Some((1, u32::MAX)), Some((2, 5)), Some((1, u32::MAX))]
    );
}

#[test]
fn a_board_is_handed_out_again_blank_once_its_last_member_has_left() {
    let segments = clique(2, 2, &Settings::default());
    let mut boards = join_all(&segments);
    boards.iter().for_each(|board| _ = board.post(1, 0, &[]));
    assert_eq!(std::iter::from_fn(|| Board::reserve(&segments[0], 2)).count(), 15);
    boards.pop();
    assert_eq!(Board::reserve(&segments[0], 2), None);
    boards.pop();
    assert!(!join_all(&segments)[0].post(1, 0, &[]).is_complete());
}

#[test]
fn an_old_post_is_no_rival_when_the_numbers_of_calls_come_round() {
    let boards = join_all(&clique(2, 2, &Settings::default()));
    for call in [1, 2] {
        boards.iter().for_each(|board| _ = board.post(call, 7, &[]));
    }
    assert_eq!(boards[0].rival(1), None);
    boards[1].post(1, 9, &[]);
    assert_eq!(boards[0].rival(1), Some((1, 9)));
}

#[test]
#[should_panic(expected = "too long")]
fn a_post_is_not_cut_short_in_silence() {
    join_all(&clique(1, 1, &Settings::default()))[0].post(1, 0, &[0; WORDS + 1]);
}

#[test]
fn a_member_is_the_last_on_its_core_once_those_beside_it_have_posted() {
    let boards = join_all(&clique(3, 1, &Settings::default()));
    let allowed = cpu::allowed().unwrap();
    let (first, last) = (allowed[0], allowed[allowed.len() - 1]);
    for (board, cpu) in boards.iter().zip([first, first, last]) {
        cpu::bind(0, &[cpu]).unwrap();
        board.take_census();
    }
    let round = boards[0].post(1, 0, &[]);
    assert!(!round.is_last_on_core());
    boards[1].post(1, 0, &[]);
    assert_eq!(round.is_last_on_core(), first != last);
}

/// Ranks that are not members may need the core.
#[test]
fn nobody_is_the_last_on_its_core_on_a_board_of_some_ranks() {
    let boards = join_all(&clique(3, 1, &Settings::default())[..2]);
    let rounds = [0, 1].map(|me| boards[me].post(1, 0, &[]));
    assert!(!rounds[1].is_last_on_core());
}
