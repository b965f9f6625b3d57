//! MPI over libfabric's `tcp` provider. `scripts/test-verbs` has `verbs`.

use std::process::Command;

use crate::support::{Run, compile, mpiexec, passes, shell};

type Variable = (&'static str, &'static str);

const FABRIC: [Variable; 3] =
    [("RANKWIRE_TRANSPORTS", "fabric"), ("FI_PROVIDER", "tcp"), ("RANKWIRE_IFACE", "lo")];
const FEW_DESCRIPTORS: Variable = ("RANKWIRE_FABRIC_DESCRIPTORS", "8");
const NO_PROVIDER: Variable = ("FI_PROVIDER", "nosuch");

#[track_caller]
fn passes_on_fabric(ranks: usize, file: &str, case: &str, variables: &[Variable]) {
    passes(ranks, file, case, &[&FABRIC, variables].concat());
}

/// Checks that this network carries the bytes between cliques, which have a letter each.
fn carriers(network: &str, cliques: &str, variables: &[Variable]) -> Command {
    let mut command = mpiexec(cliques.len(), compile("network.c"));
    command.args(["carriers", network, cliques]).envs(FABRIC).envs(variables.iter().copied());
    command
}

#[test]
fn counters_show_that_the_fabric_carried_the_bytes() {
    assert_eq!(carriers("fabric", "abc", &[]).succeeds().stdout, "ok\n");
    let mixed = [("RANKWIRE_TRANSPORTS", "shm,tcp,fabric"), ("RANKWIRE_CLIQUES", "(0,1)(2,3)")];
    assert_eq!(carriers("fabric", "aabb", &mixed).succeeds().stdout, "ok\n");
}

#[test]
fn tcp_takes_over_if_there_is_no_provider_and_it_is_allowed() {
    let either = [NO_PROVIDER, ("RANKWIRE_TRANSPORTS", "fabric,tcp")];
    assert_eq!(carriers("tcp", "ab", &either).succeeds().stdout, "ok\n");
    let outcome = carriers("fabric", "ab", &[NO_PROVIDER]).run();
    let message = "libfabric has no suitable provider on the interface lo with FI_PROVIDER=nosuch";
    assert!(outcome.status != 0 && outcome.stderr.contains(message), "{outcome}");
}

#[test]
fn messages_arrive_whole_and_in_order_by_every_protocol() {
    let unusual = [FEW_DESCRIPTORS, ("RANKWIRE_CREDITS", "0"), ("RANKWIRE_FABRIC_COMPLETION", "polled")];
    for variables in [&[][..], &unusual, &[FEW_DESCRIPTORS, ("RANKWIRE_FABRIC_EAGER_LIMIT", "15m")]] {
        for (ranks, case) in [(2, "modes"), (4, "order"), (2, "strided")] {
            passes_on_fabric(ranks, "point_to_point.c", case, variables);
        }
    }
    for (ranks, case) in [(3, "persistent"), (2, "probes"), (2, "cancel")] {
        passes_on_fabric(ranks, "point_to_point.c", case, &[]);
    }
}

#[test]
fn collectives_windows_and_partitions_work() {
    passes_on_fabric(5, "collectives.c", "all_forms", &[FEW_DESCRIPTORS]);
    passes_on_fabric(2, "partitioned.c", "shapes", &[]);
    for case in ["epochs", "datatypes", "locks"] {
        passes_on_fabric(3, "window_access.c", case, &[("FLAVOR", "create")]);
    }
}

#[test]
fn threads_share_the_endpoint() {
    passes_on_fabric(2, "objects.c", "threads", &[]);
    passes_on_fabric(2, "progress.c", "transfer", &[("RANKWIRE_PROGRESS", "thread")]);
    for case in ["transfer", "queued_sends", "synchronous", "cancelled", "long_accesses"] {
        passes_on_fabric(2, "progress.c", case, &[]);
    }
}

#[test]
fn sessions_and_spawned_jobs_end_in_good_order() {
    for (ranks, case) in [(3, "again"), (2, "sends_left_behind"), (2, "finalize_at_exit")] {
        passes_on_fabric(ranks, "sessions.c", case, &[]);
    }
    passes_on_fabric(2, "network.c", "freed_requests", &[]);
    passes_on_fabric(2, "processes.c", "arguments", &[]);
}

#[test]
fn a_rank_that_computes_is_not_lost() {
    let mut command = mpiexec(2, compile("network.c"));
    command.arg("slow_receiver").envs(FABRIC).env("RANKWIRE_NETWORK_TIMEOUT", "1");
    assert_eq!(command.succeeds().stdout, "ok\n");
}

#[test]
fn tcp_takes_over_a_link_that_the_provider_fails() {
    let variables = [
        ("RANKWIRE_TRANSPORTS", "fabric,tcp"),
        ("FI_PROVIDER", "sockets"),
        ("RANKWIRE_NETWORK_TIMEOUT", "1"),
    ];
    for failure in ["break", "kill -STOP $PPID; sleep 2; kill -CONT $PPID"] {
        let mut command = mpiexec(2, compile("network.c"));
        let outcome = command.args(["failing_fabric", failure]).envs(FABRIC).envs(variables).run();
        let warning = "over TCP, since libfabric's sockets has failed";
        assert!(
            outcome.status == 0 && outcome.stdout == "ok\n" && outcome.stderr.contains(warning),
            "{outcome}"
        );
    }
}

#[test]
fn a_large_job_has_libfabric_make_room_for_all_its_ranks() {
    let script = r#"unset FI_UNIVERSE_SIZE; show='[ $PMI_RANK != 0 ] || echo ${FI_UNIVERSE_SIZE-unset}'
        for options in '-n 2' '-n 1025' '-n 1025 -genv FI_UNIVERSE_SIZE 9'; do mpiexec -timeout 100 $options sh -c "$show"; done"#;
    assert_eq!(shell(script).succeeds().stdout, "unset\n1025\n9\n");
}
