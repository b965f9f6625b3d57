//! MPI-IO.

use crate::support::passes;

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
