//! `rankwire run`.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Run, clean_command, scratch, source};

/// Uses the binary as Cargo built it, outside any tree.
fn run(cache: &TempDir) -> Command {
    let mut command = clean_command(env!("CARGO_BIN_EXE_rankwire"));
    command.arg("run").env("XDG_CACHE_HOME", cache.path()).current_dir(cache);
    command
}

#[test]
fn the_example_runs_several_times_at_once_from_an_empty_cache() {
    let cache = scratch();
    let pi = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/pi.c");
    let jobs: Vec<_> = (0..3).map(|_| run(&cache).args(["-n", "4", pi]).start()).collect();
    for job in jobs {
        let outcome = job.finish();
        assert_eq!(outcome.stdout, "pi is about 3.1415926536 (10000000 strips, 4 ranks)\n", "{outcome}");
    }
}

#[test]
fn cxx_sources_get_their_arguments() {
    let outcome =
        run(&scratch()).args(["-np", "2"]).arg(source("greeting.cpp")).args(["--", "x.c", "-n"]).succeeds();
    assert_eq!(outcome.sorted_lines(), ["C++ rank 0 x.c -n", "C++ rank 1 x.c -n"]);
}

#[test]
fn a_program_is_run_as_it_is_and_gives_its_status() {
    run(&scratch()).args(["sh", "-c", "exit 3"]).fails(3, "rank 0 exited with status 3");
}

#[test]
fn an_edited_source_is_never_run_stale() {
    let cache = scratch();
    fs::write(cache.path().join("main.c"), "int status(void); int main(void) { return status(); }").unwrap();
    let outcome_with = |status: &str| {
        fs::write(cache.path().join("status.c"), format!("int status(void) {{ return {status}; }}")).unwrap();
        run(&cache).args(["main.c", "status.c"]).run()
    };
    assert_eq!((outcome_with("0").status, outcome_with("6").status), (0, 6));
    let broken = outcome_with("nonsense");
    assert!(broken.status == 1 && broken.stderr.ends_with("did not compile\n"), "{broken}");
    run(&cache).arg("absent.c").fails(1, "cannot read absent.c");
}
