//! The other tests again, on the paths that the settings choose.

use crate::{assert_prints, this_harness};

#[test]
fn without_shared_windows() {
    let mut tests = this_harness(&["windows::"]);
    assert_prints(tests.env("RANKWIRE_SHM_WINDOWS", "0"), 0, &["updates_are_atomic ... ok"]);
}

#[test]
fn over_tcp() {
    let mut tests = this_harness(&[
        "--skip=outside::",
        "--skip=settings::",
        "--skip=topologies::",
        "--skip=device::",
        "--skip=jobs::",
    ]);
    assert_prints(tests.env("MPIR_CVAR_NOLOCAL", "1"), 0, &["a_future_that_sleeps_is_woken ... ok"]);
}

#[test]
fn under_the_profiler() {
    let cases = [
        ("persistent::each_round_has_its_own_data", "\nPersistent::start "),
        ("persistent::partitions_arrive_one_by_one", "\nPartition::ready "),
        ("views::views_touch_only_their_items", "\nall_reduce_view "),
        ("views::sends_have_modes_and_can_be_cancelled", "\nthe world "),
    ];
    for (test, row) in cases {
        // As a test starts its ranks, but with an option for mpiexec.
        let mut job = this_harness(&[test, "--exact"]);
        job.env("PMI_RANKWIRE_LAUNCH", "2 -profile").env("PMI_RANKWIRE_TEST", format!("it::{test}"));
        assert_prints(&mut job, 0, &[row]);
    }
}
