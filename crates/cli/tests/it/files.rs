//! MPI-IO.

use crate::support::{Run, compile, mpiexec, passes, scratch, shell};

/// Short runs then take a system call each, and a window holds the shared pointer.
const LEAST_SHARING: [(&str, &str); 2] = [("RANKWIRE_SHM_DIRECT", "0"), ("RANKWIRE_SHM_WINDOWS", "0")];

#[test]
fn every_form_agrees_with_a_model_of_the_file() {
    for ranks in [1, 2, 5] {
        passes(ranks, "file_model.c", "views", &[]);
    }
}

#[test]
fn the_shared_pointer_agrees_with_a_model_of_the_file() {
    for ranks in [1, 3] {
        passes(ranks, "file_model.c", "shared_pointer", &[]);
    }
}

#[test]
fn files_need_neither_mappings_nor_shared_words() {
    for (file, case) in
        [("file_model.c", "views"), ("file_model.c", "shared_pointer"), ("file_access.c", "atomic")]
    {
        passes(3, file, case, &LEAST_SHARING);
    }
}

#[test]
fn collective_calls_agree_with_the_model_across_cliques() {
    for cliques in ["(0,1)(2..4)", "(0,3)(1,4)"] {
        passes(5, "file_model.c", "views", &[("RANKWIRE_CLIQUES", cliques), LEAST_SHARING[0]]);
    }
}

#[test]
fn each_clique_sends_an_aggregator_its_data_in_one_message() {
    let variables = [("RANKWIRE_CLIQUES", "(0..2)(3,5)(4,6)"), ("RANKWIRE_EAGER_LIMIT", "16384")];
    passes(7, "file_strides.c", "relayed", &variables);
}

#[test]
fn interleaved_writers_lose_nothing_as_they_extend_a_file() {
    passes(4, "file_strides.c", "growing", &[]);
}

#[test]
fn short_runs_go_through_one_mapping_at_a_time() {
    passes(2, "file_strides.c", "one_mapping", &[]);
}

#[test]
fn a_repeated_collective_write_needs_no_exchange() {
    passes(3, "file_strides.c", "rewriting", &[]);
}

#[test]
fn a_mapped_file_may_be_cut_short() {
    passes(1, "file_strides.c", "cut_short", &[]);
    passes(2, "file_strides.c", "cut_meanwhile", &[]);
}

#[test]
fn a_full_disk_under_a_mapping_is_an_error_and_not_a_signal() {
    let (directory, script) =
        (scratch(), r#"mkdir small; mount -t tmpfs -o size=256k tmpfs small; cd small; exec "$@""#);
    let mut command = shell(r#"unshare --map-root-user --mount sh -ec "$1" sh mpiexec -n 3 "$2" no_room"#);
    command.arg(script).arg(compile("file_strides.c")).current_dir(&directory);
    assert_eq!(command.succeeds().stdout, "ok\n");
}

#[test]
fn short_runs_are_written_where_the_kernels_copy_is_denied() {
    passes(2, "file_strides.c", "copy_denied", &[]);
}

#[test]
fn long_nonblocking_calls_run_while_the_program_computes() {
    passes(2, "file_background.c", "overlap", &[]);
}

#[test]
fn no_thread_starts_under_polling_or_for_the_programs_representation() {
    passes(1, "file_background.c", "callbacks", &[]);
    passes(1, "file_background.c", "polling", &[("RANKWIRE_PROGRESS", "polling")]);
}

#[test]
fn waiting_for_a_slow_device_is_no_deadlock() {
    assert_eq!(mpiexec(1, compile("file_background.c")).arg("slow_device").succeeds().stdout, "ok\n");
}

#[test]
fn an_idle_worker_hides_no_deadlock() {
    let (directory, mut command) = (scratch(), mpiexec(2, compile("file_background.c")));
    let outcome = command.arg("deadlock").env("THREADS", "1").current_dir(&directory).run();
    assert!(outcome.status != 0 && outcome.stderr.contains("deadlock"), "{outcome}");
}

#[test]
fn many_files_may_be_open() {
    passes(3, "file_lifecycle.c", "many_at_once", &[]);
}

#[test]
fn strided_access_takes_few_system_calls() {
    passes(3, "file_access.c", "few_calls", &[]);
}

#[test]
fn collective_calls_skip_vast_holes() {
    passes(3, "file_access.c", "sparse", &[]);
}

#[test]
fn reads_may_overlap() {
    passes(3, "file_access.c", "overlapping_reads", &[]);
}

#[test]
fn many_collectives_may_be_outstanding() {
    passes(3, "file_access.c", "many_outstanding", &[]);
}

#[test]
fn racing_for_the_shared_pointer_loses_nothing() {
    passes(3, "file_access.c", "racing_for_the_shared_pointer", &[]);
}

#[test]
fn atomic_mode_never_mixes_two_writes() {
    for ranks in [1, 3] {
        passes(ranks, "file_access.c", "atomic", &[]);
    }
}

#[test]
fn extents_scale_with_the_representation() {
    passes(1, "file_datareps.c", "scaled_extents", &[]);
}

#[test]
fn external32_has_the_standard_bytes() {
    passes(1, "file_datareps.c", "external32", &[]);
}

#[test]
fn programs_can_define_representations() {
    passes(2, "file_datareps.c", "user_defined", &[]);
}

#[test]
fn opening_fails_on_all_ranks_or_none() {
    passes(3, "file_lifecycle.c", "opening", &[]);
}

#[test]
fn no_side_files_or_descriptors_are_left() {
    passes(3, "file_lifecycle.c", "nothing_left_behind", &[]);
}

#[test]
fn access_modes_are_obeyed() {
    passes(3, "file_lifecycle.c", "modes", &[]);
}

#[test]
fn hints_in_use_are_reported() {
    passes(1, "file_lifecycle.c", "hints", &[]);
}

#[test]
fn misuse_is_refused_without_a_hang() {
    passes(3, "file_lifecycle.c", "misuse", &[]);
}

#[test]
fn files_inherit_the_handler_of_the_null_file() {
    passes(2, "file_lifecycle.c", "handlers", &[]);
}

#[test]
fn a_full_disk_is_an_error_on_every_rank() {
    passes(3, "file_lifecycle.c", "full_disk", &[]);
}

#[test]
fn a_short_write_is_an_error() {
    passes(3, "file_lifecycle.c", "size_limit", &[]);
}

/// `scripts/test-nfs` runs the same cases on clients whose caches do differ.
#[test]
fn a_file_system_that_is_not_trusted_gives_the_same_files() {
    for case in ["all_with_one_handle", "separate_opens"] {
        passes(3, "file_clients.c", case, &[("CLIENT_CACHE", "unknown")]);
    }
}
