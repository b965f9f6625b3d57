//! The C interface: point-to-point, collectives, objects and errors.

use crate::support::{Run, compile, mpiexec, passes, shell};

/// Settings that between them reach every way in which a message can travel.
const PATHS: [&[(&str, &str)]; 5] = [
    &[],
    &[("RANKWIRE_CREDITS", "0")],
    &[("RANKWIRE_SHM_DIRECT_THRESHOLD", "1k")],
    &[("RANKWIRE_SHM_DIRECT", "off"), ("RANKWIRE_SHM_RING_SIZE", "4k")],
    &[("RANKWIRE_SHM_RINGS", "0"), ("RANKWIRE_SHM_QUEUE_SIZE", "4k")],
];

#[test]
fn messages_arrive_whole_and_in_order_on_every_path() {
    for variables in PATHS {
        for (ranks, case) in [(2, "modes"), (4, "order"), (2, "strided"), (3, "persistent"), (2, "cancel")] {
            passes(ranks, "point_to_point.c", case, variables);
        }
    }
}

#[test]
fn the_hot_paths_do_what_the_general_ones_do() {
    for variables in PATHS {
        for case in [
            "bad_arguments",
            "bursts",
            "waits",
            "longer_waits",
            "mixed_runs",
            "page_offsets",
            "early_messages",
            "long_reductions",
            "beyond_the_caches",
        ] {
            passes(2, "hot_paths.c", case, variables);
        }
        passes(4, "hot_paths.c", "tiny_messages", variables);
    }
    passes(2, "hot_paths.c", "one_buffer_for_both", &[]);
    passes(4, "hot_paths.c", "fair_runs", &[]);
    passes(4, "hot_paths.c", "fair_waits", &[]);
}

#[test]
fn ranks_that_share_a_core_reduce_exchange_and_wake_each_other() {
    let (cpu, program) = (rankwire_sys::cpu::allowed().unwrap()[0], compile("hot_paths.c"));
    for (ranks, case) in [
        (5, "long_reductions"),
        (7, "uneven_alltoall"),
        (12, "overflowing_alltoall"),
        (6, "late_arrivals"),
        (2, "bursts"),
        (2, "longer_waits"),
        (2, "page_offsets"),
        (2, "early_messages"),
    ] {
        let mut job = shell(&format!(r#"taskset -c {cpu} mpiexec -n {ranks} "$PROGRAM" {case}"#));
        assert_eq!(job.env("PROGRAM", &program).succeeds().stdout, "ok\n");
    }
}

#[test]
fn probes_and_statuses_describe_the_message() {
    for case in ["probes", "nobody", "beyond_four_gigabytes"] {
        passes(2, "point_to_point.c", case, &[]);
    }
}

#[test]
fn collectives_work_in_all_three_forms() {
    for ranks in [1, 2, 5] {
        passes(ranks, "collectives.c", "all_forms", &[]);
        passes(ranks, "collectives.c", "neighbours", &[]);
    }
}

#[test]
fn reductions_keep_signs_order_and_bits() {
    for ranks in [2, 7] {
        for case in ["unsigned_extremes", "rank_order", "reproducible"] {
            passes(ranks, "collectives.c", case, &[]);
        }
    }
}

#[test]
fn communicators_attributes_and_datatypes_work() {
    passes(5, "objects.c", "intercommunicator", &[]);
    for case in ["many_communicators", "attributes", "datatypes", "early_handler"] {
        passes(2, "objects.c", case, &[]);
    }
}

#[test]
fn the_shortcuts_of_local_calls_answer_and_refuse_as_the_calls_do() {
    for case in ["queries", "packing", "attributes"] {
        passes(2, "local_calls.c", case, &[]);
    }
}

#[test]
fn ranks_may_interleave_blocking_and_nonblocking_collectives_differently() {
    passes(3, "objects.c", "interleaved", &[]);
}

#[test]
fn threads_communicate_at_once() {
    passes(2, "objects.c", "threads", &[]);
}

#[test]
fn bad_arguments_and_freed_handles_are_errors() {
    passes(2, "objects.c", "returned_errors", &[]);
    passes(7, "objects.c", "short_broadcast", &[]);
}

#[test]
fn arguments_that_the_standard_forbids_are_refused() {
    for case in ["infos", "datatypes", "topologies", "windows", "requests"] {
        passes(2, "refusals.c", case, &[]);
    }
}

#[test]
fn a_handle_may_be_freed_while_another_thread_uses_it() {
    // The C library then overwrites what is freed.
    let variables = [("MALLOC_PERTURB_", "165"), ("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")];
    passes(1, "freed_in_use.c", "every_kind", &variables);
    passes(2, "freed_in_use.c", "under_a_probe", &variables);
}

#[test]
fn a_fatal_error_names_the_rank_the_call_and_the_argument() {
    let outcome = mpiexec(2, compile("objects.c")).arg("fatal_error").run();
    let message = "rankwire: rank 1: MPI_Send: dest is 5, but the ranks are 0 to 1 (MPI_ERR_RANK)\n";
    assert!(outcome.status != 0 && outcome.stderr.starts_with(message), "{outcome}");
}

#[test]
fn a_profiler_can_replace_a_function() {
    passes(2, "profiler.c", "counts", &[]);
}
