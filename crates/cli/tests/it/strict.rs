//! What `-strict` finds, and the places that it names.

use std::collections::BTreeSet;

use crate::support::{Outcome, Run, compile, mpiexec, passes, scratch, shell};

const FILE: &str = "strict.c";
const STRICT: (&str, &str) = ("RANKWIRE_STRICT", "1");

fn run(case: &str, variables: &[(&str, &str)]) -> Outcome {
    mpiexec(3, compile(FILE)).arg(case).envs(variables.iter().copied()).run()
}

/// Only rank 1 has anything to say, and its first line has these parts in this order.
#[track_caller]
fn finds(case: &str, status: i32, parts: &[&str]) {
    let outcome = run(case, &[STRICT]);
    let mut lines = outcome.stderr.lines().filter(|line| line.starts_with("rankwire: rank "));
    let rest = parts.iter().try_fold(lines.next().unwrap_or(""), |rest, part| Some(rest.split_once(part)?.1));
    let is_right = rest.is_some() && lines.next().is_none() && outcome.stderr.contains("rankwire: rank 1: ");
    assert!(is_right && outcome.status == status, "{case}: {outcome}");
}

#[test]
fn a_buffer_that_changes_or_overlaps_fails_the_job() {
    finds(
        "changed_send",
        1,
        &["error: buf of MPI_Send_init ", "in changed_send has changed before MPI_Wait "],
    );
    finds("changed_receive", 1, &["error: buf of MPI_Irecv ", "has changed before MPI_Test "]);
    finds("changed_collective", 1, &["error: sendbuf of MPI_Iallreduce ", "has changed"]);
    finds("changed_put", 1, &["error: origin_addr of MPI_Put ", "has changed before MPI_Win_fence "]);
    finds("overlap", 1, &["error: buf of MPI_Irecv ", "overlaps buf of MPI_Irecv "]);
}

#[test]
fn so_do_other_mistakes_that_no_call_returns() {
    finds("forgotten", 1, &["error: the request of MPI_Ibarrier ", "in forgotten was never completed"]);
    finds("ignored_error", 1, &["error: MPI_Recv ", "has sent MPI_FLOAT"]);
    finds("unlike_put", 1, &["error: origin_addr in MPI_Put ", "has MPI_FLOAT, but the target has MPI_INT"]);
    finds("unfinished_put", 1, &["error: no call has completed MPI_Put "]);
    finds("second_thread", 1, &["error: MPI_Comm_size ", "in ask_the_size is not on the main thread"]);
}

#[test]
fn leaks_and_races_are_notes() {
    finds("leak", 0, &["note: 3 datatypes from MPI_Type_vector ", "were never freed"]);
    finds("conflict", 0, &["note: a put by rank 0 and a get by rank 2 reach byte 16 "]);
    finds("own_conflict", 0, &["note: MPI_Put ", "and MPI_Put ", "byte 20 of rank 0's window"]);
    finds("race", 0, &["note: MPI_Recv ", "of rank 0 or of rank 2"]);
}

#[test]
fn a_seed_varies_what_a_wildcard_takes() {
    let first = |seed: u32| {
        run("race", &[STRICT, ("RANKWIRE_MATCH_SEED", &seed.to_string())]).stdout.contains("first 0")
    };
    assert_eq!(BTreeSet::from_iter((1..=5).map(first)).len(), 2);
}

#[test]
fn what_the_standard_allows_passes_in_silence() {
    passes(3, FILE, "allowed", &[STRICT]);
    passes(3, FILE, "allowed", &[STRICT, ("RANKWIRE_SHM_WINDOWS", "off")]);
}

#[test]
fn a_fatal_error_names_its_place_without_strict() {
    let outcome = run("fatal", &[]);
    assert!(
        outcome.stderr.contains("(MPI_ERR_RANK)\n  called ") && outcome.stderr.contains(" in fatal\n"),
        "{outcome}"
    );
}

#[test]
fn in_python_the_place_is_the_line_of_the_script() {
    let script = r#"printf 'import ctypes\nmpi = ctypes.CDLL("libmpi.so.12")\nmpi.MPI_Init(None, None)\nmpi.MPI_Barrier(0)\n' >app.py
        mpiexec -timeout 60 python3 app.py"#;
    let directory = scratch();
    let outcome = shell(script).current_dir(&directory).run();
    assert!(outcome.stderr.contains("\n  called at app.py:4 in <module>\n"), "{outcome}");
}
