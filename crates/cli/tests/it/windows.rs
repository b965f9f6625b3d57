//! One-sided communication.

use crate::support::{Run, compile, mpiexec, passes, scratch};

const OVER_MESSAGES: (&str, &str) = ("RANKWIRE_SHM_WINDOWS", "0");

fn on_every_flavor(ranks: usize, file: &str, case: &str) {
    for flavor in ["create", "alloc_mem", "allocate", "shared", "dynamic"] {
        passes(ranks, file, case, &[("FLAVOR", flavor)]);
    }
    passes(ranks, file, case, &[("FLAVOR", "allocate"), OVER_MESSAGES]);
}

fn on_both_paths(case: &str) {
    passes(3, "window_objects.c", case, &[]);
    passes(3, "window_objects.c", case, &[OVER_MESSAGES]);
}

#[test]
fn every_kind_of_epoch_moves_data() {
    on_every_flavor(1, "window_access.c", "epochs");
    on_every_flavor(3, "window_access.c", "epochs");
    on_every_flavor(3, "window_access.c", "changing_groups");
}

#[test]
fn derived_datatypes_work_on_all_three_sides() {
    on_every_flavor(2, "window_access.c", "datatypes");
    on_every_flavor(3, "window_access.c", "padded_pairs");
}

#[test]
fn a_flood_of_requests_keeps_its_order() {
    on_every_flavor(2, "window_access.c", "requests");
}

#[test]
fn messages_need_no_credit() {
    for case in ["epochs", "datatypes", "requests", "locks"] {
        passes(3, "window_access.c", case, &[("FLAVOR", "create"), ("RANKWIRE_CREDITS", "0")]);
    }
}

#[test]
fn no_update_is_lost_between_ranks_and_threads() {
    on_every_flavor(3, "window_access.c", "atomics");
    passes(4, "window_access.c", "mixed_updates", &[("FLAVOR", "allocate")]);
    passes(5, "window_access.c", "every_mix", &[("FLAVOR", "allocate")]);
}

#[test]
fn locks_exclude_and_starve_nobody() {
    on_every_flavor(4, "window_access.c", "locks");
    passes(3, "window_access.c", "overlapping_pollers", &[("FLAVOR", "create")]);
}

#[test]
fn a_target_that_polls_with_sync_serves_others() {
    on_every_flavor(3, "window_access.c", "target_polls");
}

#[test]
fn shared_memory_needs_nothing_of_the_target() {
    for flavor in ["allocate", "shared"] {
        passes(
            3,
            "window_access.c",
            "target_computes",
            &[("FLAVOR", flavor), ("RANKWIRE_PROGRESS", "polling")],
        );
    }
}

#[test]
fn a_thread_serves_while_the_target_computes() {
    for flavor in ["create", "dynamic"] {
        for progress in ["on-demand", "thread"] {
            passes(
                3,
                "window_access.c",
                "target_computes",
                &[("FLAVOR", flavor), ("RANKWIRE_PROGRESS", progress)],
            );
        }
    }
}

#[test]
fn the_first_window_over_memory_from_alloc_mem_shares_it() {
    passes(3, "window_objects.c", "shared_heap", &[]);
}

#[test]
fn locks_are_taken_in_the_order_of_their_calls() {
    passes(4, "window_access.c", "ordered_locks", &[("FLAVOR", "create")]);
}

#[test]
fn parts_lie_where_they_were_asked_for() {
    on_both_paths("layout");
    on_both_paths("far_displacements");
}

#[test]
fn windows_have_attributes_names_and_handlers() {
    on_every_flavor(2, "window_objects.c", "extras");
}

#[test]
fn misuse_is_refused_and_does_no_harm() {
    on_every_flavor(2, "window_objects.c", "wrong_epochs");
    on_every_flavor(2, "window_objects.c", "wrong_accesses");
}

#[test]
fn a_shortage_at_one_rank_fails_on_all() {
    on_both_paths("shortages");
}

#[test]
fn ranks_in_their_own_network_namespaces_get_windows_and_files() {
    for sandboxed in ["0", "2", "[0-9]"] {
        let script = format!(
            r#"case $PMI_RANK in {sandboxed}) exec unshare --map-current-user --net "$@"; esac; exec "$@""#
        );
        let (directory, mut command) = (scratch(), mpiexec(3, "sh"));
        command.args(["-c", &script, "sh"]).arg(compile("window_objects.c")).arg("sandboxed");
        assert_eq!(command.current_dir(&directory).succeeds().stdout, "ok\n");
    }
}

#[test]
fn freeing_windows_leaves_no_descriptors() {
    on_every_flavor(3, "window_objects.c", "churn");
}
