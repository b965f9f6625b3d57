//! The node phases of communicators that span cliques.

use super::moves::{check_allgather, check_bcast, check_gather, check_scatter};
use super::node::{warm_up, without_messages};
use super::reductions::{check_allreduce, check_reduce};
use super::*;

const SUM: Arithmetic = Arithmetic::Sum(Layout::Dense);

fn in_cliques(cliques: &str, tuning: &str) -> Settings {
    Settings { cliques: Some(cliques.into()), ..tuned(tuning) }
}

#[test]
fn only_the_network_carries_messages() {
    for form in [Form::Blocking, Form::Nonblocking] {
        job(12, 12, in_cliques("(0..3)(4..7)(8..11)", "coll.forward_ranks=4,wait.spins=0"), move |comm| {
            assert!(warm_up(comm));
            without_messages(comm, form, Barrier);
            for case in
                [cases(&ARITHMETIC, &[1, 30, 500]), cases(&[SUM, Arithmetic::Exact], &[5003])].concat()
            {
                check_allreduce(comm, case, |plan| without_messages(comm, form, plan));
            }
            for case in cases(&LENGTHS, &LAYOUTS) {
                check_allgather(comm, case, |plan| without_messages(comm, form, plan));
            }
            for root in [0, 6] {
                let bcast = |buffer| without_messages(comm, form, Bcast { buffer, root: Root::Rank(root) });
                check_bcast(comm, root, 5003, bcast);
                check_reduce(comm, root, (Arithmetic::Exact, 5003, true), |plan| {
                    without_messages(comm, form, plan)
                });
                for case in cases(&[Lengths::Even(7)], &LAYOUTS) {
                    check_gather(comm, root, case, |ends| without_messages(comm, form, Gather(ends)));
                    check_scatter(comm, root, case, |ends| without_messages(comm, form, Scatter(ends)));
                }
            }
        });
    }
}

#[test]
fn a_persistent_call_has_flags_in_each_clique() {
    job(8, 1, in_cliques("(0..3)(4..7)", ""), |comm| {
        for count in [3, 9000] {
            let (input, output) =
                (Layout::Dense.array(&words(comm.rank(), count)), Layout::Dense.blank(count));
            let start =
                comm.clone().persist(Allreduce { reduction: SUM.of(&input), output: output.items.clone() });
            let sent = comm.runtime.engine.counters().shm.messages;
            (0..5).for_each(|_| wait(comm, &start()).unwrap());
            assert_eq!(comm.runtime.engine.counters().shm.messages, sent);
            output.assert_is(&SUM.expected(0..8, count));
        }
    });
}

#[test]
fn cliques_differ_in_which_nonblocking_calls_take_the_flags() {
    job(8, 1, in_cliques("(0..3)(4..7)", ""), |comm| {
        assert!(warm_up(comm));
        let counts = [1, 40, 2100].repeat(10);
        let arrays =
            Vec::from_iter(counts.iter().map(|&count| Layout::Dense.array(&words(comm.rank(), count))));
        // Only the first clique has a long queue.
        let start = |array: &Array| {
            let promise =
                comm.clone().start(Allreduce { reduction: SUM.of(array), output: array.items.clone() });
            (comm.rank() >= 4).then(|| wait(comm, &promise).unwrap());
            promise
        };
        Vec::from_iter(arrays.iter().map(start)).iter().for_each(|promise| wait(comm, promise).unwrap());
        arrays.into_iter().zip(counts).for_each(|(sum, count)| sum.assert_is(&SUM.expected(0..8, count)));
    });
}

#[test]
fn a_clique_whose_leader_has_failed_gets_an_error_and_no_garbage() {
    job(6, 1, in_cliques("(0..2)(3..5)", ""), |comm| {
        assert!(warm_up(comm));
        let array = Layout::Dense.blank(if comm.rank() < 3 { 5000 } else { 5001 });
        let result = comm.run(&Bcast { buffer: array.buffer(), root: Root::Rank(0) });
        assert_eq!(result.is_err(), comm.rank() >= 3);
        without_messages(comm, Form::Blocking, Barrier);
    });
}
