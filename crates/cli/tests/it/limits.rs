//! The memory cap, the system's limits, and builds that must not share memory.

use crate::support::*;

fn passes_on_each_network(ranks: usize, case: &str, cap: &str) {
    for network in NETWORKS {
        passes(ranks, "limits.c", case, &[network, &[("RANKWIRE_MEMORY_CAP", cap)]].concat());
    }
}

#[test]
fn a_flood_of_tiny_messages_stays_within_the_cap() {
    passes_on_each_network(6, "flood", "2m");
}

#[test]
fn two_ranks_that_talk_get_the_credit_of_those_that_do_not() {
    passes_on_each_network(12, "two_talkers", "16m");
}

#[test]
fn revoked_communicators_leave_nothing_behind() {
    for option in ["", "-disable-auto-cleanup", "-genv RANKWIRE_NOLOCAL 1"] {
        let outcome =
            shell(&format!(r#"mpiexec {option} -n 3 "$1" revoked"#)).arg(compile("limits.c")).succeeds();
        assert_eq!(outcome.stdout, "ok\n");
    }
}

#[test]
fn a_flood_can_be_cancelled_and_revoked() {
    passes_on_each_network(2, "revoked_flood", "2m");
}

#[test]
fn many_ranks_run_within_small_limits_on_address_space_and_files() {
    // The shell counts the first in KiB, and the second in blocks of 512 bytes.
    for limit in ["-v 400000", "-f 600000"] {
        let script = format!(r#"ulimit {limit}; mpiexec -n 64 "$1" traffic"#);
        assert_eq!(shell(&script).arg(compile("limits.c")).succeeds().stdout, "ok\n");
    }
}

#[test]
fn a_limit_that_is_too_low_is_named() {
    let outcome = shell(r#"ulimit -f 20000; mpiexec -n 2 "$1" traffic"#).arg(compile("limits.c")).run();
    assert!(outcome.status != 0 && outcome.stderr.contains("ulimit -f"), "{outcome}");
}

#[test]
fn ranks_are_bound_on_a_kernel_that_allows_more_than_1024_cpus() {
    let script =
        r#"mpiexec -bind-to core -n 1 grep Cpus_allowed_list /proc/self/status; mpiexec -n 2 "$1" traffic"#;
    let run = |runner: &std::path::Path| {
        shell(r#""$1" sh -ec "$2" sh "$3""#)
            .arg(runner)
            .arg(script)
            .arg(compile("limits.c"))
            .succeeds()
            .stdout
    };
    assert_eq!(run(&compile("many_cpus.c")), run("env".as_ref()));
}

/// Runs two ranks, each after that command. `stamp N` overwrites that word of their shared memory's header.
fn run_after(command: &str) -> Outcome {
    let stamp = r#"stamp() { printf stranger | dd of=/proc/self/fd/$PMI_RANKWIRE_FD bs=8 seek=$1 conv=notrunc status=none; }"#;
    let script = format!(r#"{stamp}; {command}; exec "$0" traffic"#);
    mpiexec(2, "sh").arg("-c").arg(script).arg(compile("limits.c")).run()
}

#[test]
fn ranks_of_two_builds_are_refused() {
    for command in ["stamp 1", r#"[ $PMI_RANK = 0 ] || unset PMI_RANKWIRE_FD"#] {
        let outcome = run_after(command);
        assert!(outcome.status != 0 && outcome.stderr.contains("build"), "{outcome}");
    }
}

#[test]
fn ranks_share_no_memory_with_an_mpiexec_of_another_build() {
    let outcome = run_after("stamp 0");
    assert!(outcome.stdout == "ok\n" && outcome.stderr.contains("mpiexec is of another build"), "{outcome}");
}
