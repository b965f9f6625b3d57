//! Collectives that do not match, what is left at the end, and `-strict`.

use crate::support::{NETWORKS, Outcome, Run, compile, passes, shell, tool};

fn run(options: &str, arguments: &str) -> Outcome {
    let program = compile("mismatches.c");
    tool("mpiexec")
        .args(["-n", "2"])
        .args(options.split_whitespace())
        .arg(program)
        .args(arguments.split(' '))
        .run()
}

#[track_caller]
fn fails(options: &str, arguments: &str, phrases: &[&str]) {
    let outcome = run(options, arguments);
    let is_said = |line: &str| phrases.iter().all(|phrase| line.contains(phrase));
    assert!(outcome.status != 0 && outcome.stderr.lines().any(is_said), "{options} {arguments}: {outcome}");
}

#[test]
fn unlike_calls_and_operations_name_both_sides_with_flags_or_without() {
    for options in ["", "-genv RANKWIRE_NOLOCAL=1"] {
        for earlier_calls in [0, 20] {
            let fails = |case, sides: [&str; 2]| {
                fails(
                    options,
                    &format!("{case} {earlier_calls}"),
                    &["mismatched collectives", sides[0], sides[1]],
                )
            };
            fails("calls", ["rank 0 is in a barrier", "rank 1 is in a reduce by MPI_SUM with root 0"]);
            fails(
                "operations",
                ["rank 0 is in an allreduce by MPI_SUM", "rank 1 is in an allreduce by MPI_MAX"],
            );
            fails("one_finalises", ["rank 0 is in a barrier", "rank 1 is in MPI_Finalize"]);
        }
        fails(
            options,
            "roots",
            &["MPI_Finalize: mismatched collectives", "was in a broadcast with root", "never took"],
        );
    }
}

#[test]
fn unlike_sizes_go_to_the_handler_and_leave_the_communicator_usable() {
    for ranks in [2, 3, 9] {
        passes(ranks, "mismatches.c", "sizes", &[]);
    }
    passes(5, "mismatches.c", "sizes", &[("RANKWIRE_CLIQUES", "(0,1)(2..4)")]);
}

#[test]
fn unlike_calls_leave_it_usable_too() {
    passes(2, "mismatches.c", "calls_then_goes_on", &[]);
    passes(2, "mismatches.c", "near_twins", &[]);
}

#[test]
fn leftovers_get_one_warning_on_a_terminal_or_when_strict() {
    let warning = "rankwire: warning: rank 1 finalises with 1 unreceived message (one from rank 0 with tag 4 on \
                   MPI_COMM_WORLD) and 1 unfinished request";
    assert_eq!(run("", "leftovers").stderr, "");
    let outcome = run("--strict", "leftovers");
    assert!(outcome.status == 1 && outcome.stderr.starts_with(warning), "{outcome}");
    let outcome = shell(r#"script -qec "mpiexec -n 2 '$1' leftovers >/dev/null" /dev/null"#)
        .arg(compile("mismatches.c"))
        .succeeds();
    assert_eq!(outcome.stdout.trim_end(), warning);
}

#[test]
fn strict_fails_a_program_that_relies_on_buffering_or_mixes_types() {
    assert_eq!([run("", "relies_on_buffering").stdout, run("", "int_for_float").stdout], ["ok\n", "ok\n"]);
    fails("--strict", "relies_on_buffering", &["rank 0: MPI_Send", "waits for a receive by rank 1"]);
    fails(
        "--strict",
        "int_for_float",
        &["rank 0 has sent MPI_INT, but the receive's datatype has MPI_FLOAT"],
    );
}

#[test]
fn strict_compares_signatures_and_not_layouts() {
    for variables in NETWORKS {
        let mut command = tool("mpiexec");
        command.args(["-n", "2", "-strict"]).arg(compile("mismatches.c")).arg("signatures");
        let outcome = command.envs(variables.iter().copied()).run();
        // It checks the errors that it provokes, which fail the job all the same.
        assert!(
            outcome.status == 1 && outcome.stdout == "ok\n" && !outcome.stderr.contains("does not hold"),
            "{outcome}"
        );
    }
}
