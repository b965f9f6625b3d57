//! Collectives on a table.

use rankwire_engine::Table;

use super::moves::{check_allgather, check_alltoall};
use super::reductions::{check_allreduce, warm_up};
use super::*;
use crate::Class;

fn on_table(comm: &Comm, plan: impl Collective) {
    plan.run_on_board(comm).expect("it takes the table").unwrap()
}

/// The words that a seat holds, if it is shared among that many blocks.
fn piece(comm: &Comm, blocks: usize) -> usize {
    comm.board().unwrap().unwrap().table().seat_bytes / blocks / 8
}

fn around(piece: usize) -> [usize; 6] {
    [0, 1, piece - 1, piece, piece + 1, 2 * piece + 3]
}

#[test]
fn every_call_in_one_piece_and_in_several() {
    for ranks in [2, 3, 6, 9] {
        job(ranks, 1, Settings::default(), move |comm| {
            assert!(warm_up(comm));
            for case in cases(&around(piece(comm, ranks)).map(Lengths::Even), &LAYOUTS) {
                check_alltoall(comm, case, |plan| on_table(comm, plan));
            }
            for case in cases(&[Lengths::Uneven], &LAYOUTS) {
                check_alltoall(comm, case, |plan| on_table(comm, plan));
            }
            let long = Lengths::Even(piece(comm, 1) + 1);
            for case in cases(&[Lengths::Even(0), Lengths::Even(5), Lengths::Uneven, long], &LAYOUTS) {
                check_allgather(comm, case, |plan| on_table(comm, plan));
            }
            for case in cases(&[Arithmetic::Sum(Layout::Dense)], &around(16 << 10)) {
                check_allreduce(comm, case, |plan| on_table(comm, plan));
            }
        });
    }
}

#[test]
fn long_blocks_take_several_trays_at_a_time_or_one_in_pieces() {
    for ranks in [2, 5, 8] {
        job(ranks, 1, Settings::default(), move |comm| {
            assert!(warm_up(comm));
            let seat = piece(comm, 1);
            for case in cases(&[seat / 2, seat, 2 * seat + 3].map(Lengths::Even), &LAYOUTS) {
                check_alltoall(comm, case, |plan| on_table(comm, plan));
            }
        });
    }
}

#[test]
fn long_blocks_fail_where_a_rank_expects_another_length() {
    job(3, 1, Settings::default(), |comm| {
        assert!(warm_up(comm));
        let (me, sent) = (comm.rank(), piece(comm, 1) + 9);
        let room = [sent / 3, sent, sent + 5][me];
        let (send, receive) = (Layout::Dense.array(&words(me, 3 * sent)), Layout::Dense.blank(3 * room));
        let [from, into] =
            [(&send, sent), (&receive, room)].map(|(it, each)| Blocks::Even(it.items.clone(), each));
        let result =
            Alltoall { send: Some(from), receive: into }.run_on_board(comm).expect("it takes the table");
        assert_eq!(
            result.err().map(|error| error.class),
            [Some(Class::Truncate), None, Some(Class::Other)][me]
        );
        let block = |rank: usize| {
            let mut block = words(rank, 3 * sent)[me * sent..][..sent].to_vec();
            block.resize(room, BLANK);
            block
        };
        receive.assert_is(&[0, 1, 2].map(block).concat());
    });
}

#[test]
fn a_sum_has_the_same_bits_in_whatever_order_the_ranks_come() {
    job(7, 1, Settings::default(), |comm| {
        assert!(warm_up(comm));
        for round in 0..300 {
            std::thread::sleep(Duration::from_micros(mix(round, comm.rank() as u64) >> 57));
            check_allreduce(comm, (Arithmetic::Sum(Layout::Dense), 40 + round as usize, false), |plan| {
                on_table(comm, plan)
            });
        }
    });
}

#[test]
fn up_to_eight_ranks_with_a_core_each_reduce_long_vectors_on_trays() {
    for ranks in [2, 3, 5, 8, 9] {
        job(ranks, ranks, Settings::default(), move |comm| {
            assert!(warm_up(comm));
            let batch = piece(comm, 1) / (8 * ranks) * 8 * ranks;
            for case @ (_, count, _) in
                cases(&[Arithmetic::Sum(Layout::Dense)], &[2047, 2048, 2049, batch, 2 * batch + 1])
            {
                check_allreduce(comm, case, |plan| {
                    let result = plan.run_on_board(comm);
                    assert_eq!(result.is_some(), ranks <= 8 && count >= 2048);
                    result.unwrap_or_else(|| comm.run(&plan)).unwrap()
                });
            }
        });
    }
}

#[test]
fn ranks_with_a_core_each_all_fail_if_only_some_have_a_vector_that_long() {
    for (usual, odd) in [(4096, 4097), (1 << 18, 1 << 19), (4096, 1), (4096, 100), (100, 4096)] {
        job(3, 3, Settings::default(), move |comm| {
            assert!(warm_up(comm));
            let array = Layout::Dense.blank(if comm.rank() == 1 { odd } else { usual });
            let reduction = Arithmetic::Sum(Layout::Dense).of(&array);
            comm.run(&Allreduce { reduction, output: array.items.clone() }).unwrap_err();
        });
    }
}

#[test]
fn many_ranks_turn_to_messages_for_long_blocks() {
    job(129, 1, Settings::default(), |comm| {
        assert!(warm_up(comm));
        let most = piece(comm, 1);
        for case @ (lengths, ..) in cases(&[most, most + 1].map(Lengths::Even), &[Layout::Dense]) {
            check_alltoall(comm, case, |plan| {
                let result = plan.run_on_board(comm);
                assert_eq!(result.is_some(), lengths.block(0, 0).len() == most);
                result.unwrap_or_else(|| comm.run(&plan)).unwrap()
            });
        }
    });
}

#[test]
fn unlike_blocks_fail_and_keep_to_their_places() {
    job(3, 1, Settings::default(), |comm| {
        assert!(warm_up(comm));
        let (me, long) = (comm.rank(), piece(comm, 3) + 9);
        let counts = [2, long, 2 * long];
        let send = Layout::Dense.array(&words(me, 3 * counts[me]));
        let receive = Layout::Dense.blank(3 * counts[me]);
        let [from, into] = [&send, &receive].map(|array| Blocks::Even(array.items.clone(), counts[me]));
        let result = comm.run(&Alltoall { send: Some(from), receive: into });
        assert!(matches!(result.unwrap_err().class, Class::Truncate | Class::Other));
        let block = |rank: usize| {
            let mut block = words(rank, 3 * counts[rank])[me * counts[rank]..][..counts[rank]].to_vec();
            block.resize(counts[me], 0);
            block
        };
        receive.assert_is(&[0, 1, 2].map(block).concat());
        check_alltoall(comm, (Lengths::Even(3), Layout::Dense, false), |plan| on_table(comm, plan));
    });
}

#[test]
fn all_turn_to_messages_if_one_has_uneven_blocks_that_do_not_fit() {
    job(3, 1, Settings::default(), |comm| {
        assert!(warm_up(comm));
        let (me, long) = (comm.rank(), piece(comm, 1));
        let block = |from, to| words(3 * from + to, if (from, to) == (1, 2) { long } else { 2 });
        let (_send, from) = Lengths::Uneven.lay_out(Layout::Dense, &[0, 1, 2].map(|to| block(me, to)));
        let expected = [0, 1, 2].map(|from| block(from, me));
        let (receive, into) = Lengths::Uneven.lay_out(Layout::Sparse, &blanked(&expected, None));
        comm.run(&Alltoall { send: Some(from), receive: into }).unwrap();
        receive.assert_is(&expected.concat());
    });
}

#[test]
fn unlike_reductions_fail_everywhere_however_long_they_are() {
    job(3, 1, Settings::default(), |comm| {
        assert!(warm_up(comm));
        let sum = Arithmetic::Sum(Layout::Dense);
        for (usual, odd) in [(1, 100), (100, 101), (100, 100 + (1 << 18)), (1 << 18, 1 << 19)] {
            let array = Layout::Dense.blank(if comm.rank() == 1 { odd } else { usual });
            let error =
                comm.run(&Allreduce { reduction: sum.of(&array), output: array.items.clone() }).unwrap_err();
            assert!(
                error.class == Class::Truncate && error.message.contains(&(8 * usual).to_string()),
                "{error}"
            );
            check_allreduce(comm, (sum, 100, false), |plan| on_table(comm, plan));
        }
    });
}

#[test]
fn a_table_is_handed_out_again_and_later_boards_do_without() {
    job(3, 1, Settings::default(), |world| {
        for _ in 0..2 {
            let comms: Vec<_> = (0..6).map(|_| world.dup().unwrap()).collect();
            assert!(comms.iter().all(|comm| warm_up(comm)));
            assert_eq!(comms.iter().filter(|comm| comm.board().unwrap().unwrap().has_table()).count(), 4);
            for comm in &comms {
                check_allreduce(comm, (Arithmetic::Sum(Layout::Dense), 99, false), |plan| {
                    comm.run(&plan).unwrap()
                });
            }
        }
    });
}

#[test]
fn no_item_is_split_between_pieces() {
    assert!(
        Named::ALL
            .iter()
            .filter(|it| it.is_dense() && it.size() > 0)
            .all(|it| Table::ALIGNMENT.is_multiple_of(it.size()))
    );
}
