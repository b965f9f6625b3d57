//! Sessions, partitioned communication, tools, the newest functions and MPICH's extensions.

use crate::support::{NETWORKS, Run, compile, compile_with, mpiexec, passes, shell};

#[test]
fn sessions_start_again_and_make_communicators() {
    for (ranks, case) in [(3, "again"), (5, "halves"), (2, "buffers"), (2, "errors")] {
        passes(ranks, "sessions.c", case, &[]);
    }
    passes(2, "sessions.c", "again", &[("RANKWIRE_PROGRESS", "thread")]);
}

#[test]
fn starting_a_session_waits_for_no_other_rank() {
    for variables in &NETWORKS[..2] {
        passes(2, "sessions.c", "local", variables);
    }
}

#[test]
fn a_session_may_end_late_or_with_sends_under_way() {
    passes(2, "sessions.c", "finalize_at_exit", &[]);
    passes(2, "sessions.c", "sends_left_behind", &[]);
}

#[test]
fn leaving_with_a_session_open_ends_the_job() {
    mpiexec(2, compile("sessions.c")).arg("unfinished").fails(1, "rank 1 exited without");
}

#[test]
fn partitions_arrive_however_each_side_divides_the_data() {
    for case in ["shapes", "early", "empty", "rounds"] {
        passes(2, "partitioned.c", case, &[]);
        passes(2, "partitioned.c", case, &[("RANKWIRE_CREDITS", "0")]);
    }
}

#[test]
fn tools_read_counters_and_settings() {
    passes(1, "tools.c", "counters", &[("RANKWIRE_CREDITS", "4")]);
    passes(1, "tools.c", "controls", &[("RANKWIRE_EAGER_LIMIT", "32k")]);
}

#[test]
fn tools_write_settings_and_listen_before_the_start() {
    for model in ["world", "session"] {
        passes(
            2,
            "early_tool.c",
            model,
            &[("RANKWIRE_EAGER_LIMIT", "32k"), ("MPICH_SHMLONGVLONGTHRESH", "48k")],
        );
    }
}

#[test]
fn events_tell_of_matching_and_protocols() {
    for network in NETWORKS {
        passes(2, "events.c", "matching", network);
        passes(2, "events.c", "protocols", &[network, &[("RANKWIRE_SHM_DIRECT", "0")]].concat());
    }
    passes(1, "events.c", "credit", &[("RANKWIRE_CREDITS", "4")]);
}

#[test]
fn event_callbacks_run_one_at_a_time_on_the_programs_threads() {
    for case in ["types", "callbacks", "overflow", "finalize", "threads"] {
        passes(1, "events.c", case, &[]);
    }
    passes(2, "events.c", "helper", &[]);
}

#[test]
fn the_newest_and_the_removed_functions_work() {
    for case in ["buffers", "statuses", "error_codes", "types", "abi", "null_names", "removed"] {
        passes(2, "additions.c", case, &[]);
    }
    let mut bound = shell(r#"mpiexec -bind-to hwthread -n 2 "$1" resources"#);
    assert_eq!(bound.arg(compile("additions.c")).succeeds().stdout, "ok\n");
}

#[test]
fn extensions_work_or_say_that_they_do_not() {
    for case in ["polling", "closures", "queries", "streams", "equality"] {
        passes(2, "extensions.c", case, &[]);
    }
}

#[test]
fn one_job_may_mix_the_two_abis() {
    let mut job = mpiexec(2, compile("collectives.c"));
    job.args(["all_forms", ":", "-n", "2"]).arg(compile_with("mpicc_abi", "collectives.c")).arg("all_forms");
    assert_eq!(job.succeeds().stdout, "ok\n");
}
