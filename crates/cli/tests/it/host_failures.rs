//! How a job on several hosts fails, and that it leaves nothing on any of them.

use crate::ssh_hosts::on_hosts;
use crate::support::{Run, compile};

/// Runs the commands on one set of hosts. Each must end with its status and message, and leave no process.
#[track_caller]
fn fail(setup: &str, cases: &[(&str, i32, &str)]) {
    let commands: String = cases
        .iter()
        .map(|(command, ..)| format!("{{ {command}; }} >/dev/null 2>err && echo 0 || echo $? \"$(tr '\\n' ' ' <err)\"; await_no_leftovers\n"))
        .collect();
    let outcome =
        on_hosts(&format!("{setup}\n{commands}")).args(["quitter.c", "hosts.c"].map(compile)).succeeds();
    assert_eq!(outcome.stdout.lines().count(), cases.len(), "{outcome}");
    for (line, (command, status, message)) in outcome.stdout.lines().zip(cases) {
        assert!(line.starts_with(&format!("{status} ")) && line.contains(message), "{command}: {line}");
    }
}

#[test]
fn a_failing_rank_is_named_with_its_host() {
    fail(
        "export RANKWIRE_FANOUT=1",
        &[
            ("mpiexec -hosts n1,n2,n3 -n 2 $IDLE : sh -c 'exit 5'", 5, "rank 2 on n3 exited with status 5"),
            (
                "mpiexec -hosts n2,n1 $IDLE : sh -c 'sleep 0.5; kill -9 $$'",
                137,
                "rank 1 on n1 was killed by signal 9",
            ),
            (r#"mpiexec -hosts n1,n2,n3 "$1" abort 7"#, 7, "rank 1 on n2 aborted the job with code 7"),
            (r#"mpiexec -hosts n2,n3,n1 "$1" signal 9"#, 137, "mpiexec: rank 1 on n3 was killed by signal 9"),
            ("mpiexec -timeout 1 -hosts n2,n3 $IDLE", 124, "timed out"),
        ],
    );
}

#[test]
fn what_another_host_lacks_is_named() {
    fail(
        r#"cp -R "$TREE" /bin/true local; mkdir local/work"#,
        &[
            ("mpiexec -hosts n1,n2 local/true", 127, "on n2: cannot run local/true"),
            (
                "mpiexec -hosts n1,n2 -wdir local/work $IDLE",
                1,
                "on n2: cannot work in /run/tester/local/work",
            ),
            ("local/tree/bin/mpiexec -hosts n1,n2 $IDLE", 1, "/run/tester/local/tree/bin/rankwire: "),
        ],
    );
}

#[test]
fn a_failed_login_is_explained() {
    fail(
        "",
        &[
            (
                "mpiexec -hosts n1,n2,n9 $IDLE",
                1,
                "cannot start the job on n9: ssh: Could not resolve hostname",
            ),
            ("RANKWIRE_SSH='ssh -p 1' mpiexec -host n2 true", 1, "n2 port 1: Connection refused"),
            ("mpiexec -host stranger@n2 true", 1, "Permission denied"),
            ("mpiexec -launcher-exec no-ssh -hosts n1,n2 $IDLE", 1, "on n2: cannot run no-ssh"),
        ],
    );
}

/// Each rank has an orphan in a session of its own.
const START: &str = r#"
    start() {
        mpiexec -hosts n1,n2,n3 sh -c 'echo $PPID >agent.$(hostname); setsid -f tail -f /dev/null; exec tail -f /dev/null' &
        await_count 6 tail
    }"#;

#[test]
fn nothing_outlives_a_killed_mpiexec_or_agent() {
    fail(
        START,
        &[
            ("start; kill -9 $!; wait $!", 137, ""),
            ("start; kill -9 $(cat agent.n1); wait $!", 137, "agent was killed"),
            ("start; kill -9 $(cat agent.n2); wait $!", 1, "lost host n2"),
            (
                "start; kill $(cut -d ' ' -f 4 /proc/$(cat agent.n3)/stat); wait $!",
                1,
                "lost host n3: its agent got signal 15",
            ),
        ],
    );
}

#[test]
fn a_cut_link_ends_the_job_on_both_sides_of_it() {
    for (fanout, host) in [(32, "n3"), (1, "n2")] {
        let setup = format!("export RANKWIRE_NETWORK_TIMEOUT=2 RANKWIRE_FANOUT={fanout}{START}");
        let command = format!("start; ip -n {host} link set eth0 down; wait $!");
        fail(&setup, &[(&command, 1, &format!("mpiexec: lost host {host}: no answer for 2 s"))]);
    }
}

#[test]
fn a_cut_link_is_blamed_before_the_ranks_that_notice_it() {
    let command =
        r#"mpiexec -hosts n1,n2,n3 "$2" endless & await '[ -e busy ]'; ip -n n3 link set eth0 down; wait $!"#;
    fail("export RANKWIRE_NETWORK_TIMEOUT=2", &[(command, 1, "mpiexec: lost host n3: no answer for 2 s")]);
}

#[test]
fn a_reader_that_leaves_or_takes_nothing_does_not_keep_a_job_alive() {
    fail(
        "mkfifo stuck",
        &[
            ("bash -o pipefail -c 'mpiexec -hosts n2,n3 yes | head -n 1'", 141, ""),
            ("mpiexec -timeout 1 -hosts n2,n3 yes 1<>stuck", 124, "timed out"),
        ],
    );
}
