//! The other tests again, on the paths that the settings choose.

use std::env;
use std::process::Command;

use crate::assert_prints;

fn this_harness(arguments: &[&str]) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(arguments);
    command
}

#[test]
fn without_shared_windows() {
    let mut tests = this_harness(&["windows::"]);
    assert_prints(tests.env("RANKWIRE_SHM_WINDOWS", "0"), 0, &["updates_are_atomic ... ok"]);
}

#[test]
fn over_tcp() {
    let mut tests = this_harness(&["--skip=outside::", "--skip=settings::", "--skip=topologies::"]);
    assert_prints(tests.env("MPIR_CVAR_NOLOCAL", "1"), 0, &["a_future_that_sleeps_is_woken ... ok"]);
}
