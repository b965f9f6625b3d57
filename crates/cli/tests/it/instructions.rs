//! What a short message costs in the states that programs are in. Unlike a time, a count of instructions is exact.

use std::fs;

use crate::support::{Run, compile, mpiexec, scratch};

/// For one send and its receive, with the program's own loop.
const LIMITS: [(&str, u64); 9] = [
    ("plain", 270),
    ("tool-gone", 270),
    ("duplicate", 305),
    ("idle-windows", 300),
    ("pending-elsewhere", 300),
    ("any-source", 400),
    ("pending-here", 400),
    ("persistent", 1300),
    ("synchronous", 2200),
];
const MESSAGES: u64 = 1000;

fn count(state: &str) -> u64 {
    let directory = scratch();
    let mut command = mpiexec(1, "valgrind");
    command.args(["--quiet", "--tool=callgrind", "--toggle-collect=counted", "--callgrind-out-file=counts"]);
    command.arg(compile("instructions.c")).arg(state).current_dir(&directory).succeeds();
    let counts = fs::read_to_string(directory.path().join("counts")).unwrap();
    counts.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap().parse::<u64>().unwrap() / MESSAGES
}

#[test]
fn a_short_message_stays_within_its_instructions_in_every_state() {
    let counts = LIMITS.map(|(state, limit)| (state, count(state), limit));
    assert!(counts.iter().all(|&(_, count, limit)| (100..=limit).contains(&count)), "{counts:?}");
}
