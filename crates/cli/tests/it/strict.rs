//! What `-strict` finds, and the places that it names.

use std::collections::BTreeSet;

use crate::support::{Outcome, Run, compile, mpiexec, passes, scratch, shell};

const FILE: &str = "strict.c";
const STRICT: (&str, &str) = ("RANKWIRE_STRICT", "1");

fn run(case: &str, variables: &[(&str, &str)]) -> Outcome {
    mpiexec(3, compile(FILE)).arg(case).envs(variables.iter().copied()).run()
}

/// There is one finding for each list, with its parts in that order.
#[track_caller]
fn tells(outcome: &Outcome, status: i32, findings: &[&[&str]]) {
    let lines = Vec::from_iter(outcome.stderr.lines().filter(|line| line.starts_with("rankwire: rank ")));
    let has = |line: &str, parts: &[&str]| {
        parts.iter().try_fold(line, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    };
    let is_right = lines.len() == findings.len()
        && findings.iter().all(|parts| lines.iter().any(|line| has(line, parts)));
    assert!(is_right && outcome.status == status, "{findings:?}: {outcome}");
}

/// Only rank 1 has anything to say.
#[track_caller]
fn finds(case: &str, status: i32, parts: &[&str]) {
    tells(&run(case, &[STRICT]), status, &[&[&["rank 1: "], parts].concat()]);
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
    finds("forgotten_after_a_session", 1, &["error: the request of MPI_Ibarrier ", "was never completed"]);
    finds("ignored_error", 1, &["error: MPI_Recv ", "has sent MPI_FLOAT"]);
    finds("unlike_put", 1, &["error: origin_addr in MPI_Put ", "has MPI_FLOAT, but the target has MPI_INT"]);
    finds("unfinished_put", 1, &["error: no call has completed MPI_Put "]);
    finds("awaited_twice", 1, &["error: MPI_Waitany ", "has a request twice"]);
    finds("second_thread", 1, &["error: MPI_Comm_size ", "in ask_the_size is not on the main thread"]);
}

#[test]
fn leaks_and_races_are_notes() {
    finds("leak", 0, &["note: 3 datatypes from MPI_Type_vector ", "were never freed"]);
    finds("own_conflict", 0, &["note: MPI_Put ", "and MPI_Put ", "byte 20 of rank 0's window"]);
    finds("race", 0, &["note: MPI_Recv ", "of rank 0 or of rank 2"]);
    finds("early_race", 0, &["note: MPI_Irecv ", "of rank 0 or of rank 2"]);
    finds("liberty", 0, &["note: MPI_Allreduce ", "applies MPI_LOR to MPI_FLOAT"]);
}

#[test]
fn each_origin_of_a_conflict_names_its_own_access() {
    tells(
        &run("conflict", &[STRICT]),
        0,
        &[
            &["rank 0: note: MPI_Put ", "in conflict and a get by rank 2 reach byte 16 of rank 1's window"],
            &["rank 2: note: MPI_Get ", "in conflict and a put by rank 0 reach byte 16 of rank 1's window"],
        ],
    );
    tells(
        &run("conflicts_in_other_epochs", &[STRICT]),
        0,
        &[
            &["rank 1: note: MPI_Put ", "in put_under and a put by rank 2 reach byte 16 "],
            &["rank 2: note: MPI_Put ", "in put_under and a put by rank 1 reach byte 16 "],
            &["rank 1: note: MPI_Put ", "by rank 2 reach byte 24 "],
            &["rank 2: note: MPI_Put ", "by rank 1 reach byte 24 "],
        ],
    );
}

#[test]
fn epochs_and_assertions_are_held_to_the_rules() {
    for windows in ["on", "off"] {
        tells(
            &run("misused_epochs", &[STRICT, ("RANKWIRE_SHM_WINDOWS", windows)]),
            1,
            &[
                &["rank 1: error: origin_addr of MPI_Get ", "has changed before MPI_Win_fence "],
                &["rank 1: error: MPI_Win_fence ", "asserts MPI_MODE_NOPUT, but a put by rank 0 follows"],
                &["rank 1: error: MPI_Rput ", "only an epoch of a lock allows"],
                &[
                    "rank 1: error: origin_addr in MPI_Accumulate ",
                    "has MPI_INT32_T, but the target has MPI_INT",
                ],
                &["rank 1: note: the epoch of MPI_Accumulate ", "lies within one that MPI_Win_fence "],
                &["rank 1: error: MPI_Win_fence ", "and rank 0's fence differ"],
                &["rank 2: error: MPI_Win_fence ", "and rank 1's fence differ"],
            ],
        );
    }
}

#[test]
fn the_buffers_of_every_kind_of_call_are_watched() {
    let directory = scratch();
    let mut command = mpiexec(3, compile(FILE));
    tells(
        &command.args(["other_buffers", "file"]).envs([STRICT]).current_dir(&directory).run(),
        1,
        &[
            &["rank 1: error: recvbuf of MPI_Iallreduce ", "has changed before MPI_Wait "],
            &["rank 1: note: two blocks of recvbuf overlap in MPI_Neighbor_alltoallv "],
            &["rank 1: error: buf of MPI_Recv_init ", "has changed before MPI_Test "],
            &["rank 1: error: buf of MPI_Psend_init ", "has changed before MPI_Wait "],
            &["rank 1: error: buf of MPI_File_write_all_begin ", "before MPI_File_write_all_end "],
            &["rank 1: error: the message from MPI_Mprobe ", "was never received"],
        ],
    );
}

#[test]
fn types_are_compared_wherever_data_is_copied_or_packed() {
    // With these, a plain run would pack blocks together.
    let packing = [
        ("RANKWIRE_TUNING", "coll.forward_ranks=2,coll.allgather_linear_ranks=0"),
        ("RANKWIRE_CLIQUES", "(0,2)"),
    ];
    for variable in packing {
        let outcome = run("unlike_types", &[STRICT, variable]);
        assert!(outcome.stdout.starts_with("0 1 2 3 4 5 6 7 8 9 10 ok") && outcome.status == 1, "{outcome}");
    }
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

#[test]
fn threads_that_race_or_that_the_level_does_not_expect_are_noted() {
    tells(
        &run("two_threads", &[STRICT]),
        1,
        &[
            &["rank 1: error: MPI_Ibarrier ", "is not on the main thread"],
            &["rank 1: error: MPI_Type_free ", "is not on the main thread"],
            &["rank 1: note: MPI_Type_free ", "frees what another thread is using in MPI_Scan"],
            &["rank 1: note: MPI_Ibarrier ", "while another thread is in MPI_Scan on that communicator"],
        ],
    );
    let script = r#"mpiexec -timeout 60 -strict python3 -c 'import ctypes, threading
mpi, openmp = ctypes.CDLL("libmpi.so.12"), ctypes.CDLL("libgomp.so.1")
mpi.MPI_Init(None, None)
threading.Thread(target=threading.Event().wait, daemon=True).start()
mpi.MPI_Finalize()'"#;
    tells(
        &shell(script).run(),
        0,
        &[&["note: the program has OpenMP and several threads under MPI_THREAD_SINGLE"]],
    );
}
