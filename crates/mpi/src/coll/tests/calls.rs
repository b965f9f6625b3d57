//! Whole calls: the choice of algorithm, barriers, background collectives and errors.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::moves::{check_allgather, check_alltoall, check_bcast, check_gather, check_scatter};
use super::node::warm_up;
use super::reductions::{check_allreduce, check_reduce};
use super::*;
use crate::Class;

/// Enough barriers to go from messages to flags. `arrivals` is zero before and after.
pub fn check_barriers(comm: &Comm, ranks: usize, arrivals: &AtomicUsize) {
    for _ in 0..8 {
        arrivals.fetch_add(1, Ordering::Relaxed);
        comm.run(&Barrier).unwrap();
        assert_eq!(arrivals.load(Ordering::Relaxed), ranks);
        comm.run(&Barrier).unwrap();
        arrivals.fetch_sub(1, Ordering::Relaxed);
        comm.run(&Barrier).unwrap();
    }
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_come() {
    static ARRIVALS: AtomicUsize = AtomicUsize::new(0);
    with_each_algorithm(Operation::Barrier, |comm| check_barriers(comm, comm.size(), &ARRIVALS));
}

fn check_every_call(comm: &Comm, count: usize) {
    let root = comm.size() / 2;
    for case in cases(&[Lengths::Even(count), Lengths::Uneven], &[Layout::Dense]) {
        check_gather(comm, root, case, |ends| comm.run(&Gather(ends)).unwrap());
        check_scatter(comm, root, case, |ends| comm.run(&Scatter(ends)).unwrap());
        check_allgather(comm, case, |plan| comm.run(&plan).unwrap());
        check_alltoall(comm, case, |plan| comm.run(&plan).unwrap());
    }
    let total = count * comm.size();
    check_bcast(comm, root, total, |buffer| comm.run(&Bcast { buffer, root: Root::Rank(root) }).unwrap());
    for case in cases(&[Arithmetic::Sum(Layout::Dense)], &[total]) {
        check_reduce(comm, root, case, |plan| comm.run(&plan).unwrap());
        check_allreduce(comm, case, |plan| comm.run(&plan).unwrap());
    }
}

#[test]
fn calls_on_both_sides_of_every_threshold() {
    for (ranks, cores, counts) in [(2, 2, [1, 9000]), (8, 1, [1, 1100]), (9, 9, [1, 1100]), (35, 1, [2, 33])]
    {
        job(ranks, cores, Settings::default(), move |comm| {
            counts.into_iter().for_each(|count| check_every_call(comm, count))
        });
    }
}

#[test]
fn background_collectives_overlap() {
    on_1_to_9_ranks(|comm| {
        let (mix, counts) = (Arithmetic::Mix, [1, 2100, 37]);
        let inputs = counts.map(|count| mix.layout().array(&words(comm.rank(), count)));
        let plan = |input: &Array| Allreduce { reduction: mix.of(input), output: input.items.clone() };
        let promises = inputs.each_ref().map(|input| comm.clone().start(plan(input)));
        check_allreduce(comm, (mix, 3, false), |plan| comm.run(&plan).unwrap());
        promises.iter().rev().for_each(|promise| wait(comm, promise).unwrap());
        inputs
            .into_iter()
            .zip(counts)
            .for_each(|(input, count)| input.assert_is(&mix.expected(0..comm.size(), count)));
    });
}

#[test]
fn a_rank_that_is_always_the_last_to_post_still_makes_progress() {
    job(2, 1, Settings::default(), |comm| {
        assert!(warm_up(comm));
        let (array, mode) = (Layout::Dense.blank(1), crate::p2p::Mode::Synchronous);
        let other = Layout::Dense.blank(1);
        // The barriers are every second collective, of the even numbers in one turn and the odd ones in the other.
        for _ in 0..2 {
            let mut transfer = match comm.rank() {
                0 => comm.start_receive(array.buffer(), crate::p2p::Source::Rank(1), 0, 0),
                _ => comm.start_send(&array.buffer(), Some(0), 0, mode, 0).unwrap(),
            };
            for _ in 0..64 {
                comm.run(&Bcast { buffer: other.buffer(), root: Root::Rank(0) }).unwrap();
                if comm.rank() == 0 {
                    std::thread::sleep(Duration::from_millis(2));
                }
                comm.run(&Barrier).unwrap();
            }
            assert!(transfer.check().is_some() || comm.rank() == 1 && transfer.wait().fault.is_none());
            comm.run(&Barrier).unwrap();
        }
    });
}

#[test]
fn persistent_collectives_start_in_any_order() {
    on_1_to_9_ranks(|comm| {
        let (roots, arrays) = ([0, comm.size() - 1], [(); 2].map(|()| Layout::Dense.blank(1)));
        let plan = |which: usize| Bcast { buffer: arrays[which].buffer(), root: Root::Rank(roots[which]) };
        let starters = [0, 1].map(|which| comm.clone().persist(plan(which)));
        for round in 0..4 {
            let data = |which: usize, rank: usize| [round, which as u8, rank as u8, 0, 0, 0, 0, 0];
            let promises = [comm.rank() % 2, 1 - comm.rank() % 2].map(|which| {
                arrays[which].buffer().unpack(0, &data(which, comm.rank()));
                starters[which]()
            });
            promises.iter().for_each(|promise| wait(comm, promise).unwrap());
            (0..2).for_each(|which| assert_eq!(arrays[which].buffer().to_vec(), data(which, roots[which])));
        }
    });
}

fn allreduce(comm: &Comm, count: usize) -> Result {
    let array = Layout::Dense.array(&words(0, count));
    comm.run(&Allreduce { reduction: Arithmetic::Sum(Layout::Dense).of(&array), output: array.items.clone() })
}

#[test]
fn ranks_that_disagree_are_told_and_go_on() {
    job(2, 1, Settings::default(), |comm| {
        for has_flags in [false, true] {
            let comm = &dup(comm).unwrap();
            assert!(!has_flags || warm_up(comm));
            let error = if comm.rank() == 0 { comm.run(&Barrier) } else { allreduce(comm, 1) }.unwrap_err();
            let sides = ["rank 0 is in a barrier", "rank 1 is in an allreduce"];
            assert!(
                error.class == Class::NotSame && sides.iter().all(|it| error.message.contains(it)),
                "{error}"
            );

            let error = allreduce(comm, 1 + comm.rank()).unwrap_err();
            assert!(error.message.contains("16") && error.message.contains('8'), "{error}");
            assert!(comm.rank() == 1 || error.class == Class::Truncate);
            allreduce(comm, 1).unwrap();
        }
    });
}

#[test]
fn a_root_with_too_little_room_reports_truncation() {
    job(3, 1, Settings::default(), |comm| {
        let (own, array) = (Layout::Dense.array(&words(comm.rank(), 2)), Layout::Sparse.blank(3));
        let all = (comm.rank() == 0).then(|| Blocks::Even(array.items.clone(), 1));
        let result =
            comm.run(&Gather(Rooted { root: Root::Rank(0), own: Some(own.buffer()), all, is_even: true }));
        assert_eq!(result.err().map(|error| error.class), (comm.rank() == 0).then_some(Class::Truncate));
        if comm.rank() == 0 {
            array.assert_is(&[0, 1, 2].map(|rank| words(rank, 1)[0]));
        }
    });
}
