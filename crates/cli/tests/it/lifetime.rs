//! Signals, and the promise that nothing outlives a job that fails.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::ssh_hosts::on_hosts;
use crate::support::{Job, Run, eventually, mpiexec, scratch, shell, tool};

/// Prints the ids of the agent, the rank, a child, and an orphan that is in a session of its own.
const FAMILY: &str =
    "orphan=$(setsid sh -c 'sleep 1000 >/dev/null & echo $!'); sleep 1000 & echo $PPID $$ $! $orphan";

fn start_family() -> (Job, Vec<i32>) {
    let job = mpiexec(2, "sh").args(["-c", &format!("{FAMILY}; wait")]).start();
    let pids = pids(&job.await_output(|text| text.matches('\n').count() == 2));
    assert!(pids.len() == 8 && pids.iter().all(is_alive));
    (job, pids)
}

fn pids(text: &str) -> Vec<i32> {
    text.split_whitespace().map(|word| word.parse().unwrap()).collect()
}

fn is_alive(pid: &i32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn nothing_outlives_a_job_that_fails() {
    let pids = pids(&mpiexec(1, "sh").args(["-c", &format!("{FAMILY}; exit 3")]).fails(3, "status 3").stdout);
    assert!(pids.len() == 4 && !pids.iter().any(is_alive));
}

const SLOW_FILTER: &str =
    r#"mpiexec $HOSTS -n 2 bash -c 'seq 3 > >(sleep 1; tee copy.$PMI_RANK | tail -n 1)'; cat copy.0 copy.1"#;

#[test]
fn a_job_that_succeeds_waits_for_the_filters_of_its_output() {
    for mut command in [shell(SLOW_FILTER), on_hosts(&format!("HOSTS='-hosts n1,n2'; {SLOW_FILTER}"))] {
        assert_eq!(command.current_dir(scratch().path()).succeeds().stdout, "3\n3\n1\n2\n3\n1\n2\n3\n");
    }
}

#[test]
fn what_has_let_go_of_the_output_outlives_a_job_that_succeeds() {
    let text = r#"mkfifo gate; mpiexec $HOSTS sh -c '{ cat gate >passed; } >/dev/null 2>&1 &'
        timeout 60 sh -c 'echo alive >gate; until [ -s passed ]; do sleep 0.01; done'; cat passed"#;
    for mut command in [shell(text), on_hosts(&format!("HOSTS='-hosts n2'; {text}"))] {
        assert_eq!(command.current_dir(scratch().path()).succeeds().stdout, "alive\n");
    }
}

#[test]
fn the_timeout_ends_the_wait_for_what_ranks_have_left() {
    let outcome = tool("mpiexec").args(["-timeout", "1", "sh", "-c", FAMILY]).run();
    assert!(outcome.status == 124 && !pids(&outcome.stdout).iter().any(is_alive), "{outcome}");
}

#[test]
fn nothing_outlives_a_killed_mpiexec() {
    for kill in [Job::signal, Job::signal_group] {
        let (job, pids) = start_family();
        kill(&job, Signal::KILL);
        eventually("the job is gone", || !pids.iter().any(is_alive));
    }
}

#[test]
fn nothing_outlives_a_killed_agent() {
    let (job, pids) = start_family();
    kill_process(Pid::from_raw(pids[0]).unwrap(), Signal::KILL).unwrap();
    let outcome = job.finish();
    assert!(outcome.status == 137 && outcome.stderr.contains("agent was killed"), "{outcome}");
    assert!(!pids.iter().any(is_alive));
}

/// `pkill -9 -f mpiexec` must spare the agent, or nobody is left to kill the ranks' children.
#[test]
fn nothing_outlives_a_kill_by_command_line() {
    let (job, pids) = start_family();
    let line = || fs::read_to_string(format!("/proc/{}/cmdline", pids[0])).unwrap();
    eventually("the agent has its own command line", || line().trim_end_matches('\0') == "rankwire-agent");
    job.signal(Signal::KILL);
    eventually("the job is gone", || !pids.iter().any(is_alive));
}

#[test]
fn nothing_outlives_an_interrupt() {
    for interrupt in [Job::signal, Job::signal_group] {
        let (job, pids) = start_family();
        interrupt(&job, Signal::TERM);
        let outcome = job.finish();
        assert!(outcome.status == 143 && outcome.stderr.ends_with("by signal 15 (SIGTERM)\n"), "{outcome}");
        assert!(!pids.iter().any(is_alive));
    }
}

#[test]
fn ranks_may_act_on_a_signal_but_not_outstay_it() {
    let script = "trap 'echo usr1' USR1; trap 'echo term' TERM; echo ready; while :; do sleep 0.02; done";
    let job = mpiexec(2, "sh").args(["-c", script]).start();
    job.await_output(|text| text.matches("ready").count() == 2);
    job.signal(Signal::USR1);
    job.await_output(|text| text.matches("usr1").count() == 2);
    job.signal(Signal::TERM);
    let outcome = job.finish();
    assert_eq!(outcome.sorted_lines(), ["ready", "ready", "term", "term", "usr1", "usr1"]);
    assert_eq!(outcome.status, 143);
}

#[test]
fn an_ignored_hangup_stays_ignored() {
    let mut job = shell("trap '' HUP; exec mpiexec sh -c 'echo ready; read line; sleep 0.2'").start();
    job.await_output(|text| text == "ready\n");
    job.signal(Signal::HUP);
    job.send("go\n");
    assert_eq!(job.finish().status, 0);
}

#[test]
fn children_that_mpiexec_inherits_are_not_the_jobs() {
    assert_eq!(shell("(sleep 1; echo survived) & exec mpiexec true").succeeds().stdout, "survived\n");
}

#[test]
fn a_reader_that_takes_nothing_does_not_keep_a_job_alive() {
    let script = "mkfifo stuck; exec mpiexec -timeout 1 -n 2 yes 1<>stuck";
    shell(script).current_dir(scratch().path()).fails(124, "timed out");
}
