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
