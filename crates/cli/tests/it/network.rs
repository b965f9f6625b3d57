//! Cliques and TCP on one machine.

use crate::support::{Run, compile, mpiexec, passes, scratch};

const FILE: &str = "network.c";
const NOLOCAL: (&str, &str) = ("MPIR_CVAR_NOLOCAL", "1");

fn cliques(list: &str) -> (&str, &str) {
    ("RANKWIRE_CLIQUES", list)
}

#[test]
fn counters_show_which_transport_carried_the_bytes() {
    for (variable, letters) in [
        (cliques("*"), "aaaaaa"),
        (cliques("(0,1)(2..4)"), "aabbbc"),
        (cliques("(0,3)(1,4..99)"), "abcabb"),
        (("MPICH_SHM_HIGH", "3"), "aaaabc"),
        (("RANKWIRE_TRANSPORTS", "tcp"), "abcdef"),
        (NOLOCAL, "abcdef"),
    ] {
        let outcome =
            mpiexec(6, compile(FILE)).args(["carriers", "tcp", letters]).envs([variable]).succeeds();
        assert_eq!(outcome.stdout, "ok\n");
    }
}

#[test]
fn a_job_of_one_clique_opens_no_tcp_socket() {
    passes(3, FILE, "no_sockets", &[]);
}

#[test]
fn messages_arrive_whole_and_in_order_by_every_protocol() {
    for setting in [NOLOCAL, ("RANKWIRE_CREDITS", "0"), ("MPICH_TCPLONGVLONGTHRESH", "15m")] {
        for (ranks, case) in [(2, "modes"), (4, "order"), (2, "strided"), (3, "persistent")] {
            passes(ranks, "point_to_point.c", case, &[NOLOCAL, setting]);
        }
    }
    for case in ["probes", "cancel"] {
        passes(2, "point_to_point.c", case, &[NOLOCAL]);
    }
    passes(2, "objects.c", "threads", &[NOLOCAL]);
    passes(2, "point_to_point.c", "modes", &[NOLOCAL, ("RANKWIRE_PROGRESS", "thread")]);
}

#[test]
fn collectives_and_other_jobs_work_across_cliques() {
    for variable in [NOLOCAL, cliques("(0,1)(2..4)"), cliques("(0..3)(4..6)"), cliques("(0,2,4)(1,3,5)")] {
        for case in ["all_forms", "rank_order", "reproducible"] {
            passes(7, "collectives.c", case, &[variable]);
        }
        passes(5, "objects.c", "intercommunicator", &[variable]);
    }
    for case in ["family", "cousins", "freed_early", "freed_requests", "cancel_late"] {
        passes(if case == "family" { 2 } else { 1 }, "processes.c", case, &[NOLOCAL]);
    }
}

#[test]
fn sessions_windows_files_and_sleepers_work_across_cliques() {
    for variable in [NOLOCAL, cliques("(0,1)")] {
        passes(3, "sessions.c", "again", &[variable]);
        passes(3, "window_access.c", "mixed_updates", &[variable, ("FLAVOR", "allocate")]);
        passes(3, "file_model.c", "shared_pointer", &[variable]);
    }
    for case in ["finalize_at_exit", "sends_left_behind"] {
        passes(2, "sessions.c", case, &[NOLOCAL]);
    }
    passes(2, "progress.c", "waiters_fall_asleep", &[NOLOCAL]);
}

#[test]
fn collectives_cross_the_network_as_seldom_as_they_can() {
    for (list, kind) in [("(0..3)(4..7)", "neighbours"), ("(0,2,4,6)(1,3,5,7)", "apart")] {
        assert_eq!(
            mpiexec(8, compile(FILE)).args(["tiers", kind]).envs([cliques(list)]).succeeds().stdout,
            "ok\n"
        );
    }
}

#[test]
fn ranks_that_dial_each_other_at_once_end_up_with_one_connection() {
    (0..5).for_each(|_| passes(8, FILE, "all_dial_at_once", &[NOLOCAL]));
}

#[test]
fn a_busy_socket_leaves_epoll_until_its_rank_sleeps_or_it_is_full() {
    passes(2, FILE, "favourite", &[NOLOCAL]);
}

#[test]
fn a_burst_shares_writes_and_other_sends_leave_at_once() {
    passes(2, FILE, "burst", &[NOLOCAL]);
    passes(2, FILE, "prompt_sends", &[NOLOCAL]);
}

#[test]
fn a_rank_that_computes_is_not_lost() {
    let mut command = mpiexec(2, compile(FILE));
    assert_eq!(
        command.arg("slow_receiver").envs([NOLOCAL, ("RANKWIRE_NETWORK_TIMEOUT", "1")]).succeeds().stdout,
        "ok\n"
    );
}

#[test]
fn broken_connections_are_dialled_again() {
    for setting in [("RANKWIRE_PROGRESS", "polling"), ("RANKWIRE_TUNING", "net.most_kept=100k")] {
        passes(3, FILE, "breaks", &[NOLOCAL, setting]);
    }
}

#[test]
fn stray_clients_harm_nothing() {
    passes(3, FILE, "strays", &[NOLOCAL]);
    passes(2, FILE, "strays_take_all_descriptors", &[NOLOCAL]);
    passes(2, FILE, "strays_at_a_port", &[]);
}

#[test]
fn finalising_sees_freed_requests_through_and_ends_the_network() {
    passes(2, FILE, "freed_requests", &[NOLOCAL]);
    passes(2, FILE, "late_session", &[NOLOCAL]);
}

#[test]
fn a_buffer_that_the_kernel_cannot_read_is_an_error() {
    let outcome = mpiexec(2, compile(FILE)).arg("bad_buffer").envs([NOLOCAL]).run();
    assert!(outcome.status == 1 && outcome.stderr.contains("check its address and count"), "{outcome}");
}

#[test]
fn the_launcher_names_a_dead_rank_before_its_peers_complain() {
    let mut command = mpiexec(3, compile(FILE));
    command.args(["talk_on", "kill -KILL $PPID"]).envs([NOLOCAL]).fails(137, "rank 0 was killed by signal 9");
}

#[test]
fn a_lost_rank_holds_up_no_other_traffic_before_it_ends_the_job() {
    let directory = scratch();
    // A helper would dial again.
    let variables = [NOLOCAL, ("RANKWIRE_PROGRESS", "polling")];
    let outcome = mpiexec(3, compile(FILE)).arg("broken_link").envs(variables).current_dir(&directory).run();
    let is_named = outcome.stderr.contains(": rank 2 on ") && outcome.stderr.contains("without finalising");
    assert!(outcome.status == 1 && outcome.stdout == "the others still talk\n" && is_named, "{outcome}");
}

#[test]
fn settings_that_leave_no_way_are_errors() {
    for (variables, message) in [
        ([NOLOCAL, ("RANKWIRE_TRANSPORTS", "shm")], "RANKWIRE_TRANSPORTS allows no network"),
        ([NOLOCAL, ("RANKWIRE_IFACE", "nosuch0")], r#"has no interface "nosuch0" with an address, but has"#),
        ([NOLOCAL, cliques("(0,1)(1,2)")], "is not a list of separate groups"),
    ] {
        let outcome = mpiexec(2, compile(FILE)).arg("no_sockets").envs(variables).run();
        assert!(outcome.status != 0 && outcome.stderr.contains(message), "{outcome}");
    }
}

#[test]
fn five_hundred_and_twelve_ranks_in_thirty_two_cliques_run_collectives() {
    let directory = scratch();
    let (source, program) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/../../bench/scale.c"), directory.path().join("scale"));
    crate::support::tool("mpicc").args(["-Wall", "-Werror", source, "-o"]).arg(&program).succeeds();
    let list: String = (0..32).map(|clique| format!("({}..{})", 16 * clique, 16 * clique + 15)).collect();
    let figures = mpiexec(512, program).envs([cliques(&list)]).succeeds().stdout;
    let most_descriptors: u32 = figures.split_whitespace().last().unwrap().parse().unwrap();
    assert!(most_descriptors < 64, "{figures}");
}
