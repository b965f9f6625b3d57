//! Jobs that go on after a rank has died.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::process::Command;

use crate::ssh_hosts::on_hosts;
use crate::support::{NETWORKS, Run, compile, mpiexec, tool};

fn surviving(ranks: usize, file: &str) -> Command {
    let mut command = tool("mpiexec");
    command.args(["-disable-auto-cleanup", "-n", &ranks.to_string()]).arg(compile(file));
    command
}

#[track_caller]
fn survives(command: &mut Command, status: i32) {
    let outcome = command.run();
    let has_crashed = status == 139;
    let is_told = if has_crashed {
        outcome.stderr.starts_with("mpiexec: backtrace of rank")
    } else {
        outcome.stderr.is_empty()
    };
    assert!(outcome.status == status && outcome.stdout == "ok\n" && is_told, "{command:?}: {outcome}");
}

#[test]
fn survivors_get_errors_and_recover_on_every_transport() {
    let cases = [
        ("messages", 4),
        ("collectives", 5),
        ("window_whose_lock_is_lost", 3),
        ("partitions", 2),
        ("two_groups", 4),
    ];
    for variables in NETWORKS {
        for (case, ranks) in cases {
            survives(surviving(ranks, "faults.c").arg(case).envs(variables.iter().copied()), 137);
        }
    }
}

#[test]
fn a_death_ends_the_node_phases_of_every_clique() {
    for cliques in ["(0,1)(2..4)", "(0..3)"] {
        survives(surviving(5, "faults.c").arg("collectives").env("RANKWIRE_CLIQUES", cliques), 137);
    }
}

#[test]
fn what_lies_in_a_dead_ranks_socket_is_still_received() {
    // Whether a poll passes the socket by depends on how many went before.
    for _ in 0..8 {
        survives(surviving(3, "faults.c").arg("last_words").env("RANKWIRE_NOLOCAL", "1"), 137);
    }
}

#[test]
fn a_rank_may_die_halfway_through_an_accumulate() {
    survives(surviving(3, "faults.c").arg("dies_while_accumulating"), 139);
}

#[test]
fn a_rank_may_die_halfway_through_writing_to_shared_memory() {
    for len in ["100", "5000", "60000", "4000000"] {
        for earlier_messages in ["0", "20"] {
            let mut command = surviving(3, "faults.c");
            survives(
                command.args(["dies_while_writing", len, earlier_messages]).env("RANKWIRE_SHM_DIRECT", "off"),
                139,
            );
        }
    }
}

#[test]
fn revoking_needs_no_flag() {
    for variables in NETWORKS {
        for (case, ranks) in [("revoked", 4), ("revoked_partitions", 2), ("revoked_unstarted_partitions", 2)]
        {
            survives(mpiexec(ranks, compile("faults.c")).arg(case).envs(variables.iter().copied()), 0);
        }
    }
}

#[test]
fn a_program_does_not_outlive_the_script_that_is_its_rank() {
    let words = ["-disable-auto-cleanup", "-n", "2", "sh", "-c", r#""$0" script_dies; exit"#];
    survives(tool("mpiexec").args(words).arg(compile("faults.c")), 137);
}

#[test]
fn survivors_on_other_hosts_hear_of_a_death() {
    let script = r#"RANKWIRE_FANOUT=1 mpiexec -disable-auto-cleanup -hosts n1,n2:2,n3:2 "$1" collectives"#;
    survives(on_hosts(script).arg(compile("faults.c")), 137);
}

#[test]
fn a_lost_host_counts_as_the_deaths_of_its_ranks() {
    // With that fanout, n2 would stand between mpiexec and n3.
    let script = r#"
        export RANKWIRE_FANOUT=1 RANKWIRE_NETWORK_TIMEOUT=2 RANKWIRE_NAMES_DIR=$HOME/local/names
        mpiexec -disable-auto-cleanup -hosts n1,n2:2,n3:2 "$1" outlive n2 2>&1 &
        await '[ -e busy ]'
        ip -n n2 link set eth0 down
        wait $! || echo $?
        await_no_leftovers"#;
    let wanted = "mpiexec: lost host n2: no answer for 2 s; its ranks count as dead\nok\n1\n";
    assert_eq!(on_hosts(script).arg(compile("hosts.c")).succeeds().stdout, wanted);
}

/// `KILL_RUNS` asks for more runs than the usual few.
#[test]
fn a_kill_at_any_moment_ends_in_recovery_or_a_diagnosis() {
    let runs = std::env::var("KILL_RUNS").map_or(24, |runs| runs.parse().unwrap());
    let mut endings = [0; 3];
    for run in 0..runs {
        let random = |what: &str, below: usize| {
            BuildHasherDefault::<DefaultHasher>::new().hash_one((run, what)) as usize % below
        };
        let (ranks, goes_on) = (3 + random("ranks", 4), random("flag", 4) > 0);
        let mixed = [("RANKWIRE_CLIQUES", "(0,1)(2..5)")];
        let variables = [NETWORKS[0], NETWORKS[1], NETWORKS[2], &mixed][run % 4];
        let mut command =
            if goes_on { surviving(ranks, "survivor.c") } else { mpiexec(ranks, compile("survivor.c")) };
        // libfabric takes long to load.
        let (victim, moment) =
            (random("victim", ranks), random("moment", if run % 4 == 2 { 3_000_000 } else { 150_000 }));
        let deaths = 1 + usize::from(goes_on && random("second", 3) == 0);
        for death in 0..deaths {
            command.args(
                [(victim + death) % ranks, moment + death * random("gap", 3000)].map(|it| it.to_string()),
            );
        }
        let outcome = command.envs(variables.iter().copied()).run();
        let said = (outcome.status, &*outcome.stdout, outcome.stderr.trim_end());
        let wanted = [
            goes_on && said == (137, &format!("{} survive\n", ranks - deaths), ""),
            goes_on
                && said
                    == (
                        1,
                        "",
                        "mpiexec: a rank has died while others are in MPI_Init, which no job survives",
                    ),
            !goes_on
                && said == (137, "", &format!("mpiexec: rank {victim} was killed by signal 9 (SIGKILL)")),
        ];
        endings[wanted.iter().position(|&it| it).unwrap_or_else(|| panic!("{command:?}: {outcome}"))] += 1;
    }
    println!("{} recovered, {} died at the start, {} were diagnosed", endings[0], endings[1], endings[2]);
}
