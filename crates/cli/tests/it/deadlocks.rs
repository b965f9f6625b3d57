//! Deadlock detection, `rankwire status`, and what a timeout shows.

use std::fs;

use crate::ssh_hosts::on_hosts;
use crate::support::{NETWORKS, Run, compile, mpiexec, scratch, shell, source, tool};

const THREADS: &str = "stuck_threads.c";
const STACKS: &str = "  where those that run are:";
const HEADING: &str = "mpiexec: deadlock: every rank waits, and no message is on its way\n";

/// Without the places, the times and the stacks.
fn general(text: &str) -> Vec<String> {
    let line = |line: &str| {
        let line = line.trim().split("; for ").next().unwrap();
        let Some((before, after)) = line.split_once(" at stuck.c:") else { return line.to_owned() };
        format!("{before} {}", after.splitn(4, ' ').nth(3).unwrap_or_default())
    };
    text.lines().take_while(|line| *line != STACKS).map(line).collect()
}

#[track_caller]
fn report(ranks: usize, case: &str, variables: &[(&str, &str)]) -> String {
    let outcome = mpiexec(ranks, compile("stuck.c")).arg(case).envs(variables.iter().copied()).run();
    assert!(outcome.status == 1 && outcome.stderr.starts_with(HEADING), "{variables:?}: {outcome}");
    outcome.stderr[HEADING.len()..].to_owned()
}

#[test]
fn a_deadlock_names_call_line_peer_tag_and_communicator_on_every_transport() {
    let text = fs::read_to_string(source("stuck.c")).unwrap();
    let line = text.lines().position(|line| line.ends_with("/* ring */")).unwrap() + 1;
    let wait = |rank, peer| {
        format!(
            "  rank {rank}: MPI_Recv at stuck.c:{line} in ring waits for a message from rank {peer} with tag 7 on MPI_COMM_WORLD\n"
        )
    };
    for variables in NETWORKS.into_iter().chain([&[("RANKWIRE_PROGRESS", "thread")][..]]) {
        assert_eq!(report(2, "ring", variables), wait(0, 1) + &wait(1, 0));
    }
}

#[test]
fn ranks_in_one_state_share_a_line() {
    let wanted =
        "ranks 0-39: MPI_Recv waits for a message from ranks 1-39, 0 in turn with tag 7 on MPI_COMM_WORLD";
    assert_eq!(general(&report(40, "ring", &[])), [wanted]);
    let wanted = [
        "rank 0: MPI_Probe waits for a message from any rank with any tag on MPI_COMM_WORLD",
        "rank 1: MPI_Wait waits for a receive by rank 2 with tag 5 on MPI_COMM_WORLD",
        "ranks 2-4: MPI_Barrier waits for rank 0 in a barrier on MPI_COMM_WORLD",
    ];
    assert_eq!(general(&report(5, "each_in_its_own_way", &[])), wanted);
}

#[test]
fn unnamed_communicators_are_told_apart_by_where_they_were_made() {
    let text = fs::read_to_string(source("stuck.c")).unwrap();
    let line = text.lines().position(|line| line.ends_with("/* unnamed */")).unwrap() + 1;
    let report = report(2, "unnamed", &[]);
    let origins = Vec::from_iter(report.lines().filter_map(|it| it.split("of 2 ranks made at ").nth(1)));
    assert_eq!(origins, [line, line + 1].map(|line| format!("stuck.c:{line} in unnamed")), "{report}");
}

#[test]
fn in_python_a_deadlock_names_the_line_of_the_script() {
    let script = r#"printf '%s\n' 'import ctypes' 'mpi = ctypes.CDLL("libmpi.so.12")' 'mpi.MPI_Init(None, None)' \
            'mpi.MPI_Recv(None, 0, 0x4c000405, 0, 7, 0x44000000, ctypes.c_void_p(1))' >app.py
        mpiexec -timeout 60 python3 app.py"#;
    let directory = scratch();
    let outcome = shell(script).current_dir(&directory).run();
    assert!(outcome.stderr.contains("rank 0: MPI_Recv at app.py:4 in <module> waits for"), "{outcome}");
}

#[test]
fn a_communicators_name_stays_text() {
    let wanted = r#"rank 0: MPI_Send waits for a receive by rank 1 with tag 3 on "a\u{1b}[2J\"b""#;
    for variables in NETWORKS {
        assert_eq!(general(&report(2, "head_to_head", variables))[0], wanted);
    }
}

#[test]
fn both_sides_are_named_when_one_has_finalised_or_has_another_root() {
    let lines = general(&report(2, "peer_finalises", &[]));
    assert!(
        lines[0].contains("from rank 1") && lines[1].starts_with("rank 1: MPI_Finalize waits for rank 0"),
        "{lines:?}"
    );
    let lines = general(&report(2, "each_takes_the_other_for_root", &[]));
    assert!(
        lines[0].contains("broadcast with root 1") && lines[1].contains("broadcast with root 0"),
        "{lines:?}"
    );
}

#[test]
fn threads_that_all_wait_are_a_deadlock() {
    assert!(report(2, "all_threads", &[]).starts_with("  rank 0: MPI_Recv"));
}

#[test]
fn a_deadlock_is_found_across_hosts() {
    let outcome = on_hosts(r#"RANKWIRE_FANOUT=1 mpiexec -hosts n2:2,n3 "$1" head_to_head"#)
        .arg(compile("stuck.c"))
        .run();
    assert!(
        outcome.stderr.starts_with(HEADING) && outcome.stderr.contains("rank 2 on n3: MPI_Send"),
        "{outcome}"
    );
}

/// A deadlock that starts later and is found twice stands in for a clock.
#[test]
fn a_job_that_can_go_on_is_left_alone() {
    let script = r#"
        for case in computing stopped; do (mpiexec -n 2 "$1" $case 2>/dev/null >$case; echo $? >>$case) & done
        for case in open_port alarmed; do mpiexec -n 2 "$1" $case 2>/dev/null >$case & others="$others $!"; done
        RANKWIRE_DEADLOCK=off mpiexec -n 2 "$1" ring 2>/dev/null & others="$others $!"
        until [ "$(grep -l ready * | wc -l)" = 4 ]; do sleep 0.05; done
        for time in 1 2; do mpiexec -n 2 "$1" ring 2>/dev/null || true; done
        for job in $others; do rankwire status $job >/dev/null; kill $job; done
        touch go; wait; cat computing stopped"#;
    let directory = scratch();
    let outcome = shell(script).arg(compile("stuck.c")).current_dir(&directory).run();
    assert!(outcome.status == 0 && outcome.stdout == "ready\nok\n0\n".repeat(2), "{outcome}");
}

/// The one warning stands in for a clock: by then the other jobs have been surveyed many times.
#[test]
fn threads_that_may_wake_keep_a_job_alive_and_those_at_work_cause_no_warning() {
    let script = r#"
        start() { for case; do (mpiexec -n 2 "$program" $case >$case.out 2>$case.err; echo $? >>$case.out) & done; }
        program=$1
        start listener timer broken_promise late_session shared_semaphore signal_handler
        until [ "$(grep -ls ready *.out | wc -l)" = 6 ]; do sleep 0.05; done
        start descriptor
        until [ -s descriptor.err ]; do sleep 0.1; done
        touch go; wait; cat *.out listener.err timer.err broken_promise.err late_session.err descriptor.err"#;
    let directory = scratch();
    let outcome = shell(script).arg(compile(THREADS)).current_dir(&directory).succeeds();
    let errors =
        outcome.stdout.strip_prefix(&"ready\nok\n0\n".repeat(7)).unwrap_or_else(|| panic!("{outcome}"));
    let warning = "this may be a deadlock: every rank waits, but a rank has other threads that may wake";
    assert!(errors.starts_with(&format!("mpiexec: warning: {warning}\n")), "{outcome}");
    assert_eq!(errors.lines().count(), 3, "{outcome}");
}

#[test]
fn threads_that_cannot_help_hide_no_deadlock() {
    let text = fs::read_to_string(source(THREADS)).unwrap();
    let line = text.lines().position(|line| line.contains("/* receive */")).unwrap() + 1;
    let wanted =
        format!("{HEADING}  rank 0: MPI_Recv at {THREADS}:{line} in receive waits for a message from rank 1");
    let cases = ["funneled", "idle_threads", "idle_in_a_session", "least_stack"];
    for (case, job) in cases.map(|case| (case, mpiexec(2, compile(THREADS)).arg(case).start())) {
        let outcome = job.finish();
        assert!(outcome.status == 1 && outcome.stderr.starts_with(&wanted), "{case}: {outcome}");
    }
}

#[test]
fn a_program_that_has_been_removed_still_names_its_line() {
    let script = r#"cp "$1" program; mpiexec -n 2 ./program computing >output & until [ -s output ]; do sleep 0.05; done
        rm program; until rankwire status $! | grep 'rank 1 .*waits for'; do :; done; touch go; wait $!"#;
    let directory = scratch();
    let outcome = shell(script).arg(compile("stuck.c")).current_dir(&directory).succeeds();
    assert!(outcome.stdout.contains("MPI_Recv at stuck.c:"), "{outcome}");
}

#[test]
fn the_least_stack_is_enough_for_a_call() {
    for variables in &NETWORKS[..2] {
        let outcome = mpiexec(2, compile(THREADS)).arg("holes").envs(variables.iter().copied()).succeeds();
        assert_eq!(outcome.stdout, "ok\n");
    }
    // Behind another program it gets the audit module, for which glibc takes as much from each stack.
    assert_eq!(mpiexec(2, "env").arg(compile(THREADS)).arg("holes").succeeds().stdout, "ok\n");
}

#[test]
fn a_session_can_start_while_the_last_one_waits_for_its_sends() {
    assert_eq!(mpiexec(2, compile(THREADS)).arg("next_session").succeeds().stdout, "ok\n");
}

fn wanted_status() -> [String; 3] {
    let host = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    let wait = "MPI_Recv waits for a message from rank 0 with tag 7 on MPI_COMM_WORLD; queues:";
    [
        format!("rank 0 on {host}: running"),
        format!("rank 1 on {host}: {wait} 2 posted, 1 unexpected, 0 to send"),
        format!("ranks 2-3 on {host}: {wait} 1 posted, 0 unexpected, 0 to send"),
    ]
}

#[test]
fn status_shows_hosts_calls_times_and_queues() {
    // A rank that is not asleep yet lists all that it has posted.
    let script = r#"mpiexec -n 4 "$1" with_queues >output & until [ -s output ]; do sleep 0.05; done
        until rankwire status $! >status; [ $(grep -c 'MPI_Recv.*; for' status) = 2 ] && [ $(grep -c '^  rank' status) = 3 ] &&
            ! grep -q 'and for' status; do :; done
        sed "s/^job $!:/job:/; 4q" status; rankwire status 2>/dev/null | grep -c "^job $!:"; touch go; wait $!"#;
    let (directory, program) = (scratch(), compile("stuck.c"));
    let lines = general(&shell(script).arg(&program).current_dir(&directory).succeeds().stdout);
    assert_eq!([&lines[0], &lines[4]], [&format!("job: {program:?} on 4 ranks"), "1"]);
    assert_eq!(lines[1..4], wanted_status());
    tool("rankwire").args(["status", "0"]).fails(1, "no mpiexec of yours has the process number 0");
}

#[test]
fn a_timeout_shows_the_same() {
    let directory = scratch();
    let mut command = mpiexec(4, compile("stuck.c"));
    let outcome = command.arg("with_queues").env("RANKWIRE_TIMEOUT", "5").current_dir(&directory).run();
    let lines = general(&outcome.stderr);
    assert_eq!((outcome.status, &*lines[0]), (124, "mpiexec: the job timed out after 5 s"));
    assert_eq!(lines[1..], wanted_status());
}

#[test]
fn partitioned_transfers_name_their_peers() {
    let wanted = [
        "rank 0: MPI_Wait waits for a receive by rank 1 of partition 0",
        "rank 1: MPI_Wait waits for a partitioned send from rank 0 with tag 9 on MPI_COMM_WORLD",
    ];
    assert_eq!(general(&report(2, "partitions", &[])), wanted);
    assert_eq!(general(&report(2, "unmatched_partitions", &[]))[1], wanted[1]);
}

#[test]
fn ranks_that_compute_show_their_stacks_and_go_on_unharmed() {
    let script = r#"mpiexec -n 4 "$1" spinning >output & until [ -s output ]; do sleep 0.05; done
        until rankwire status $! >status; grep -q 'ranks 1-3: .*spin' status; do :; done
        cat status; process=$(sed -n 's/.*rank 1 is process \([0-9]*\).*/\1/p' status)
        tr '\0' '\n' </proc/$process/environ | grep -x PMI_RANK=1; kill -USR1 $process; touch go; wait $!"#;
    let directory = scratch();
    let text = shell(script).arg(compile("stuck.c")).current_dir(&directory).succeeds().stdout;
    let (_, stacks) = text.split_once(STACKS).unwrap();
    assert!(stacks.starts_with("\n    ranks 0-3: main at stuck.c:"), "{text}");
    assert!(stacks.contains("ranks 1-3: spin at stuck.c:") && stacks.contains("send_later at"), "{text}");
}
