//! Collectives through shared memory.

use rankwire_engine::{CollectiveBuffer, NODES};

use super::moves::{check_allgather, check_alltoall, check_bcast, check_gather, check_scatter};
use super::reductions::{check_allreduce, check_reduce, check_reduce_scatter, check_scan};
use super::*;
use crate::Class;

const SUM: Arithmetic = Arithmetic::Sum(Layout::Dense);

/// Makes calls of both forms until the communicator has asked for flags. Returns whether it got them for both.
pub fn warm_up(comm: &Arc<Comm>) -> bool {
    for form in [Form::Blocking, Form::Nonblocking] {
        (0..=comm.coll_tuning.warm_up).for_each(|_| run_as(comm, form, Barrier).unwrap());
    }
    comm.nodes.iter().all(|node| node.usable(comm).is_some())
}

/// Returns the call's result, and whether this rank has sent any message to its clique for it.
pub fn run_counting(comm: &Arc<Comm>, form: Form, plan: impl Collective) -> (Result, bool) {
    let sent = || comm.runtime.engine.counters().shm.messages;
    let before = sent();
    (run_as(comm, form, plan), sent() != before)
}

#[track_caller]
pub fn without_messages(comm: &Arc<Comm>, form: Form, plan: impl Collective) {
    let (result, has_sent) = run_counting(comm, form, plan);
    result.unwrap();
    assert!(!has_sent);
}

/// The words of a slot and of a cell.
fn rooms(comm: &Arc<Comm>) -> [usize; 2] {
    check_allreduce(comm, (SUM, 1000, false), |plan| comm.run(&plan).unwrap());
    let buffer = comm.nodes[0].usable(comm).unwrap().buffer.get().unwrap().as_ref().unwrap();
    [buffer.slot_bytes() / 8, buffer.cell_bytes() / 8]
}

/// A header takes two words.
fn around(room: usize) -> [usize; 5] {
    [room - 2, room - 1, room, room + 1, 2 * room + 3]
}

fn check_every_call(comm: &Arc<Comm>, form: Form) {
    let ([slot, cell], size) = (rooms(comm), comm.size());
    let few = [Lengths::Even(0), Lengths::Even(1), Lengths::Uneven];
    for case in cases(&[&few[..], &around(cell).map(Lengths::Even)].concat(), &LAYOUTS) {
        check_alltoall(comm, case, |plan| without_messages(comm, form, plan));
    }
    for case in cases(&[&few[..], &[slot - 2, slot - 1].map(Lengths::Even)].concat(), &LAYOUTS) {
        check_allgather(comm, case, |plan| without_messages(comm, form, plan));
    }
    for case in
        cases(&[SUM], &[0, 1, 6, 7, 30, 31, 2048 / (size - 1), 2049, size * cell / 2 + 9, size * cell + 1])
    {
        check_allreduce(comm, case, |plan| without_messages(comm, form, plan));
    }
    for (count, in_place) in [(0, false), (3, true), (2 * cell + 3, false), (2 * cell + 3, true)] {
        let division = |rank: usize| count / (rank % 3 + 1) * usize::from(rank != 1);
        check_reduce_scatter(comm, (SUM, division, in_place), |plan| without_messages(comm, form, plan));
    }
    for (root, count) in [(0, 1024 * size), (size - 1, 3 * slot + 1)].into_iter().filter(|_| size > 2) {
        let bcast = |buffer| without_messages(comm, form, Bcast { buffer, root: Root::Rank(root) });
        check_bcast(comm, root, count, bcast);
        check_reduce(comm, root, (SUM, count, root == 0), |plan| without_messages(comm, form, plan));
    }
}

#[test]
fn every_call_in_one_piece_and_in_several() {
    for (ranks, cores, form) in [(2, 1, Form::Blocking), (3, 3, Form::Blocking), (6, 1, Form::Nonblocking)] {
        job(ranks, cores, Settings::default(), move |comm| {
            assert!(warm_up(comm));
            check_every_call(comm, form);
        });
    }
}

#[test]
fn a_persistent_call_has_flags_of_its_own() {
    job(3, 1, Settings::default(), |comm| {
        let (counts, order) = ([3, 9000], [comm.rank() % 2, 1 - comm.rank() % 2]);
        let [inputs, outputs] =
            [0, 1].map(|_| counts.map(|count| Layout::Dense.array(&words(comm.rank(), count))));
        let plan =
            |at: usize| Allreduce { reduction: SUM.of(&inputs[at]), output: outputs[at].items.clone() };
        let starters = [0, 1].map(|at| comm.clone().persist(plan(at)));
        let sent = comm.runtime.engine.counters().shm.messages;
        (0..3).for_each(|_| {
            order.map(|at| starters[at]()).iter().for_each(|promise| wait(comm, promise).unwrap())
        });
        assert_eq!(comm.runtime.engine.counters().shm.messages, sent);
        outputs.into_iter().zip(counts).for_each(|(sum, count)| sum.assert_is(&SUM.expected(0..3, count)));
    });
}

#[test]
fn nonblocking_calls_take_their_turns_beside_blocking_ones() {
    job(5, 1, Settings::default(), |comm| {
        // The first of them come before the flags.
        let counts = [1, 40, 2100, 70_000].repeat(5);
        let arrays =
            Vec::from_iter(counts.iter().map(|&count| Layout::Dense.array(&words(comm.rank(), count))));
        let start = |array: &Array| {
            let promise =
                comm.clone().start(Allreduce { reduction: SUM.of(array), output: array.items.clone() });
            check_allreduce(comm, (SUM, 50, false), |plan| comm.run(&plan).unwrap());
            promise
        };
        Vec::from_iter(arrays.iter().map(start))
            .iter()
            .rev()
            .for_each(|promise| wait(comm, promise).unwrap());
        arrays.into_iter().zip(counts).for_each(|(sum, count)| sum.assert_is(&SUM.expected(0..5, count)));
    });
}

#[test]
fn a_long_queue_of_nonblocking_calls_takes_messages_on_all_ranks() {
    job(3, 1, Settings::default(), |comm| {
        assert!(warm_up(comm));
        // The others wait for each call before they start the next.
        for eager in [0..1, 1..3, 0..3] {
            let arrays = Vec::from_iter((0..40).map(|count| Layout::Dense.array(&words(comm.rank(), count))));
            let start = |array: &Array| {
                let promise =
                    comm.clone().start(Allreduce { reduction: SUM.of(array), output: array.items.clone() });
                (!eager.contains(&comm.rank())).then(|| wait(comm, &promise).unwrap());
                promise
            };
            let sent = comm.runtime.engine.counters().shm.messages;
            let promises = Vec::from_iter(arrays.iter().map(start));
            promises.iter().for_each(|promise| wait(comm, promise).unwrap());
            assert!(eager.len() == 3 || comm.runtime.engine.counters().shm.messages != sent);
            arrays.into_iter().enumerate().for_each(|(count, sum)| sum.assert_is(&SUM.expected(0..3, count)));
            without_messages(comm, Form::Nonblocking, Barrier);
        }
    });
}

#[test]
fn the_next_start_of_a_persistent_call_that_turns_to_messages_is_no_mismatch() {
    job(3, 1, Settings::default(), |comm| {
        let me = comm.rank();
        let block = |from, to| words(3 * from + to, if from * to == 2 { 100_000 } else { 1 });
        let (_send, from) = Lengths::Uneven.lay_out(Layout::Dense, &[0, 1, 2].map(|to| block(me, to)));
        let expected = [0, 1, 2].map(|from| block(from, me));
        let (receive, into) = Lengths::Uneven.lay_out(Layout::Dense, &blanked(&expected, None));
        let start = comm.clone().persist(Alltoall { send: Some(from), receive: into });
        for _ in 0..5 {
            let promise = start();
            while me == 2 && promise.get().is_none() {
                std::thread::sleep(Duration::from_millis(5));
                comm.lane.progress();
            }
            wait(comm, &promise).unwrap();
        }
        receive.assert_is(&expected.concat());
    });
}

#[test]
fn a_call_that_was_abandoned_before_its_start_fails_at_once() {
    job(2, 1, Settings::default(), |comm| {
        assert!(warm_up(comm));
        if comm.rank() == 0 {
            comm.forgo(Form::Nonblocking);
        } else {
            comm.lane.wait_for(|| comm.runtime.faults.has_any().then_some(()));
            assert!(comm.clone().start(Barrier).get().is_some_and(|end| end.result.is_err()));
        }
        run_as(comm, Form::Nonblocking, Barrier).unwrap();
    });
}

#[test]
fn a_sum_has_the_same_bits_on_every_tree_in_whatever_order_the_ranks_come() {
    let deep = "node.fan_in=2,node.top=1";
    for (ranks, topology, tuning, rounds) in [
        (7, "core:1", "", 200),
        (19, "core:19", "", 20),
        (13, "l3:3 core:2", deep, 20),
        (36, "socket:2 l3:3 core:6", "", 12),
    ] {
        job(ranks, 1, Settings { topology: Some(topology.into()), ..tuned(tuning) }, move |comm| {
            assert!(warm_up(comm));
            for round in 0..rounds {
                std::thread::sleep(Duration::from_micros(mix(round, comm.rank() as u64) >> 57));
                let case = (SUM, [1, 30, 40, 500][round as usize % 4], false);
                check_allreduce(comm, case, |plan| without_messages(comm, Form::Blocking, plan));
            }
        });
    }
}

#[test]
fn other_operations_and_scans_take_the_flags_while_they_are_short() {
    job(5, 1, Settings::default(), |comm| {
        assert!(warm_up(comm));
        for case @ (_, count, in_place) in cases(&ARITHMETIC[1..3], &[3, 129]) {
            let form = if in_place { Form::Blocking } else { Form::Nonblocking };
            let check =
                |(result, has_sent): (Result, bool), sends| assert!(result.is_ok() && has_sent == sends);
            check_allreduce(comm, case, |plan| check(run_counting(comm, form, plan), count > 128));
            // Nobody needs the last rank's operand.
            let sends = count > 128 && comm.rank() < 4;
            check_scan(comm, case, true, |plan| check(run_counting(comm, form, plan), sends));
        }
    });
}

#[test]
fn forced_onto_the_flags_long_blocks_go_in_pieces_and_long_folds_take_messages() {
    let tuning = "node.buffer_share=64k,coll.gather=node,coll.scatter=node,coll.scan=node";
    job(4, 1, tuned(tuning), |comm| {
        assert!(warm_up(comm));
        let [slot, cell] = rooms(comm);
        for case in cases(
            &[around(slot), around(cell)]
                .as_flattened()
                .iter()
                .map(|&it| Lengths::Even(it))
                .collect::<Vec<_>>(),
            &LAYOUTS,
        ) {
            check_gather(comm, 1, case, |ends| without_messages(comm, Form::Blocking, Gather(ends)));
            check_scatter(comm, 3, case, |ends| without_messages(comm, Form::Nonblocking, Scatter(ends)));
        }
        for count in [slot, slot + 1] {
            check_scan(comm, (Arithmetic::Mix, count, true), false, |plan| {
                let (result, has_sent) = run_counting(comm, Form::Blocking, plan);
                assert!(result.is_ok() && has_sent == (count > slot));
            });
        }
    });
}

#[test]
fn a_short_broadcast_waits_for_nobody_when_the_flags_are_set_up() {
    job(3, 1, Settings::default(), |comm| {
        let (array, mode) = (Layout::Dense.blank(1), crate::p2p::Mode::Standard);
        let bcasts = || {
            (0..2 * comm.coll_tuning.warm_up)
                .for_each(|_| comm.run(&Bcast { buffer: array.buffer(), root: Root::Rank(1) }).unwrap())
        };
        if comm.rank() == 1 {
            bcasts();
            for to in [0, 2] {
                assert!(
                    comm.start_send(&array.buffer(), Some(to), 0, mode, 0).unwrap().wait().fault.is_none()
                );
            }
        } else {
            assert!(
                comm.start_receive(array.buffer(), crate::p2p::Source::Rank(1), 0, 0).wait().fault.is_none()
            );
            bcasts();
        }
    });
}

#[test]
fn blocks_fail_where_a_rank_expects_another_length_and_keep_to_their_places() {
    job(3, 1, Settings::default(), |comm| {
        assert!(warm_up(comm));
        let (me, long) = (comm.rank(), rooms(comm)[1] + 9);
        let (sent, room) = ([2, long, 2 * long], [long, long, 3][me]);
        let (send, receive) = (Layout::Dense.array(&words(me, 3 * sent[me])), Layout::Dense.blank(3 * room));
        let [from, into] =
            [(&send, sent[me]), (&receive, room)].map(|(it, each)| Blocks::Even(it.items.clone(), each));
        let error = comm.run(&Alltoall { send: Some(from), receive: into }).unwrap_err();
        assert_eq!(error.class, [Class::Truncate, Class::Truncate, Class::Other][me]);
        let block = |rank: usize| {
            let mut block = words(rank, 3 * sent[rank])[me * sent[rank]..][..sent[rank]].to_vec();
            block.resize(room, BLANK);
            block
        };
        receive.assert_is(&[0, 1, 2].map(block).concat());
        check_alltoall(comm, (Lengths::Even(3), Layout::Dense, false), |plan| {
            without_messages(comm, Form::Blocking, plan)
        });
    });
}

#[test]
fn all_turn_to_messages_if_one_has_uneven_blocks_that_do_not_fit() {
    job(3, 1, Settings::default(), |comm| {
        assert!(warm_up(comm));
        let (me, long) = (comm.rank(), rooms(comm)[1]);
        let block = |from, to| words(3 * from + to, if (from, to) == (1, 2) { long } else { 2 });
        let (_send, from) = Lengths::Uneven.lay_out(Layout::Dense, &[0, 1, 2].map(|to| block(me, to)));
        let expected = [0, 1, 2].map(|from| block(from, me));
        let (receive, into) = Lengths::Uneven.lay_out(Layout::Sparse, &blanked(&expected, None));
        let ran = run_counting(comm, Form::Blocking, Alltoall { send: Some(from), receive: into });
        assert!(matches!(ran, (Ok(()), true)));
        receive.assert_is(&expected.concat());
    });
}

#[test]
fn many_ranks_turn_to_messages_for_blocks_longer_than_a_cell() {
    job(129, 1, Settings::default(), |comm| {
        assert!(warm_up(comm));
        let most = rooms(comm)[1] - 2;
        for (count, in_place) in [(most, true), (most + 1, false)] {
            check_alltoall(comm, (Lengths::Even(count), Layout::Dense, in_place), |plan| {
                let (result, has_sent) = run_counting(comm, Form::Blocking, plan);
                assert!(result.is_ok() && has_sent == (count > most));
            });
        }
    });
}

#[test]
fn unlike_reductions_fail_everywhere_however_long_they_are() {
    for cores in [1, 3] {
        job(3, cores, Settings::default(), |comm| {
            assert!(warm_up(comm));
            for (usual, odd) in [(1, 100), (100, 101), (100, 100 + (1 << 18)), (1 << 18, 1 << 19)] {
                let array = Layout::Dense.blank(if comm.rank() == 1 { odd } else { usual });
                let error = comm
                    .run(&Allreduce { reduction: SUM.of(&array), output: array.items.clone() })
                    .unwrap_err();
                assert!(
                    error.class == Class::Truncate && error.message.contains(&(8 * usual).to_string()),
                    "{error}"
                );
                check_allreduce(comm, (SUM, 100, false), |plan| without_messages(comm, Form::Blocking, plan));
            }
        });
    }
}

#[test]
fn flags_and_buffers_are_handed_out_again_and_later_communicators_do_without() {
    job(3, 1, Settings::default(), |world| {
        assert!(warm_up(world));
        for _ in 0..2 {
            let comms = Vec::from_iter((0..NODES / 2 + 2).map(|_| dup(world).unwrap()));
            assert_eq!(comms.iter().filter(|comm| warm_up(comm)).count(), NODES / 2 - 1);
            let has_buffer = |comm: &&Arc<Comm>| {
                let mut has_sent = false;
                check_allreduce(comm, (SUM, 99, false), |plan| {
                    has_sent = run_counting(comm, Form::Blocking, plan).1
                });
                !has_sent
            };
            assert_eq!(comms.iter().filter(has_buffer).count(), 8);
            drop(comms);
            world.run(&Barrier).unwrap();
        }
    });
}

#[test]
fn the_shortcut_for_a_tiny_allreduce_goes_by_the_table() {
    for (cliques, tuning, is_taken) in
        [("*", "", true), ("*", "coll.allreduce=doubling", false), ("(0,1)(2,3)", "", false)]
    {
        job(4, 1, Settings { cliques: Some(cliques.into()), ..tuned(tuning) }, move |comm| {
            assert!(warm_up(comm));
            check_allreduce(comm, (SUM, 30, false), |plan| {
                let (kernel, input) = (plan.reduction.kernel().unwrap(), plan.reduction.input.buffer());
                // SAFETY: the input is that many doubles, for which the kernel was found.
                let tried = unsafe { comm.try_allreduce(kernel, 30, &input, &plan.output.buffer()) };
                assert_eq!(tried.is_some(), is_taken);
                tried.unwrap_or_else(|| comm.run(&plan)).unwrap();
            });
        });
    }
}

#[test]
fn no_item_is_split_between_pieces() {
    let mut dense = Named::ALL.iter().filter(|it| it.is_dense() && it.size() > 0);
    assert!(dense.all(|it| CollectiveBuffer::ALIGNMENT.is_multiple_of(it.size())));
}
