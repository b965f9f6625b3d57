//! A memory checker has nothing to say about the library, so what it reports is the program's own.

use std::path::Path;
use std::process::Command;

use crate::support::{NETWORKS, Run, clean_command, compile, mpiexec, scratch, shell, source, tool};

const VALGRIND: [&str; 6] = [
    "--quiet",
    "--leak-check=full",
    "--show-leak-kinds=definite,indirect,possible",
    "--errors-for-leak-kinds=definite,indirect,possible",
    "--default-suppressions=no",
    "--error-exitcode=99",
];

/// Runs hello world alone, and on two ranks over shared memory and TCP.
fn greets_cleanly(program: &Path, finish: impl Fn(&mut Command) -> &mut Command) {
    assert_eq!(finish(&mut clean_command(program)).succeeds().stdout, "rank 0 of 1\n");
    for network in &NETWORKS[..2] {
        let outcome = finish(&mut mpiexec(2, program)).envs(network.iter().copied()).succeeds();
        assert_eq!(outcome.sorted_lines(), ["rank 0 of 2", "rank 1 of 2"]);
    }
}

#[test]
fn hello_world_is_clean_under_valgrind() {
    greets_cleanly(Path::new("valgrind"), |command| command.args(VALGRIND).arg(compile("hello.c")));
}

#[test]
fn a_random_program_over_tcp_is_clean_under_valgrind() {
    let mut command = mpiexec(2, "valgrind");
    command.args(VALGRIND).arg(compile("soak.c")).args(["2", "8"]).envs(NETWORKS[1].iter().copied());
    assert!(command.succeeds().stdout.starts_with("seed 2: 8 rounds on 2 ranks checked "));
}

#[test]
fn hello_world_is_clean_under_address_sanitizer() {
    let directory = scratch();
    let program = directory.path().join("hello");
    tool("mpicc").args(["-g", "-fsanitize=address", "-o"]).arg(&program).arg(source("hello.c")).succeeds();
    greets_cleanly(&program, |command| command.env("ASAN_OPTIONS", "detect_leaks=1"));
}

#[test]
fn both_checkers_find_the_programs_own_leak() {
    let directory = scratch();
    let build = r#"mpicc -g "$C/leaky.c" -o plain; mpicc -g -fsanitize=address "$C/leaky.c" -o sanitized"#;
    shell(build).current_dir(&directory).succeeds();

    let outcome = mpiexec(1, "valgrind").args(VALGRIND).arg("./plain").current_dir(&directory).run();
    let is_found = outcome.stderr.contains(" 123 bytes in 1 blocks are definitely lost");
    assert!(outcome.status == 99 && is_found, "{outcome}");

    let outcome = mpiexec(1, "./sanitized").current_dir(&directory).run();
    let is_found = outcome.stderr.contains(" 123 byte(s) leaked in 1 allocation(s)");
    assert!(outcome.status != 0 && is_found, "{outcome}");
}
