//! Progress for a rank that is outside MPI.

use crate::support::{NETWORKS, passes};

const FILE: &str = "progress.c";

#[test]
fn nobody_waits_for_a_rank_that_computes() {
    let pairs = [
        "transfer",
        "contiguous",
        "queued_sends",
        "synchronous",
        "cancelled",
        "ready_partition",
        "passive_target",
        "long_accesses",
        "after_a_fork",
        "rounding",
    ];
    for variables in NETWORKS {
        for (ranks, case) in pairs.map(|case| (2, case)).into_iter().chain([(4, "allreduce"), (4, "relayed")])
        {
            passes(ranks, FILE, case, variables);
        }
    }
}

#[test]
fn a_long_send_starts_its_data_in_its_own_call() {
    let settings = [
        ("RANKWIRE_PROGRESS", "polling"),
        ("RANKWIRE_EAGER_LIMIT", "256"),
        ("RANKWIRE_SHORT_LIMIT", "256"),
        ("RANKWIRE_TUNING", "wait.linger_per_mib=60s,wait.longest_linger=60s"),
    ];
    passes(2, FILE, "lingering", &[NETWORKS[1], &settings].concat());
}

#[test]
fn the_helper_runs_no_callback_and_sleeps_when_idle() {
    for variables in &NETWORKS[..2] {
        passes(2, FILE, "callbacks_stay_with_the_program", variables);
        passes(2, FILE, "idle", variables);
    }
}

#[test]
fn with_a_progress_thread_operations_finish_while_the_peer_computes() {
    for (ranks, case) in [(2, "transfer"), (4, "allreduce"), (2, "passive_target")] {
        passes(ranks, FILE, case, &[("RANKWIRE_PROGRESS", "thread")]);
    }
    passes(2, FILE, "on_request", &[("RANKWIRE_PROGRESS", "polling")]);
}

#[test]
fn a_thread_exists_only_if_needed_or_asked_for_and_sleeps() {
    for variable in
        [("RANKWIRE_PROGRESS", "Thread"), ("MPIR_CVAR_ASYNC_PROGRESS", "1"), ("MPICH_SHM_SINGLETHREAD", "0")]
    {
        passes(2, FILE, "falls_asleep", &[variable]);
    }
    passes(2, FILE, "waiters_fall_asleep", &[("RANKWIRE_PROGRESS", "polling")]);
    passes(2, FILE, "no_thread", &[]);
    for variable in [("RANKWIRE_PROGRESS", "polling"), ("MPICH_SHM_SINGLETHREAD", "1")] {
        passes(2, FILE, "no_thread_even_with_requests", &[variable]);
    }
}
