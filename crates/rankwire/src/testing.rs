//! Running one test as a job.

use std::env;
use std::error::Error;
use std::process::{self, Stdio};

use crate::launch::launcher;
use crate::{Communicator, run};

/// Holds the path of the test whose ranks these processes are.
const TEST_VARIABLE: &str = "PMI_RANKWIRE_TEST";
const TIMEOUT_VARIABLE: &str = "RANKWIRE_TIMEOUT";
const DEFAULT_TIMEOUT: &str = "300";
/// The harness also succeeds if it finds no test of that name, so each rank says that it has run.
const PASSED: &str = "rankwire: this rank has passed";

/// Runs the test harness again on that many ranks, for this test alone.
#[track_caller]
pub fn test(path: &str, ranks: usize, rank: impl FnOnce(&Communicator) -> Result<(), Box<dyn Error>>) {
    if env::var_os(TEST_VARIABLE).is_some_and(|wanted| wanted == path) {
        if let Err(error) = run(rank) {
            eprintln!("{error}");
            process::exit(1);
        }
        println!("{PASSED}");
        process::exit(0);
    }
    if let Err(failure) = launch(path, ranks) {
        panic!("{failure}");
    }
}

fn launch(path: &str, ranks: usize) -> Result<(), Box<dyn Error>> {
    let name = path.split_once("::").map_or(path, |(_crate, name)| name);
    let output = launcher(ranks, "")?
        .args([name, "--exact", "--include-ignored", "--nocapture", "--quiet"])
        // With more, the harness sets a timer, and a deadlock would not be certain.
        .arg("--test-threads=1")
        .env(TEST_VARIABLE, path)
        .env(TIMEOUT_VARIABLE, env::var_os(TIMEOUT_VARIABLE).unwrap_or(DEFAULT_TIMEOUT.into()))
        .stdin(Stdio::null())
        .output()?;
    let [printed, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let is_the_tests = |line: &&str| !["", "running 1 test", PASSED].contains(line);
    printed.lines().filter(is_the_tests).for_each(|line| println!("{line}"));
    if !output.status.success() {
        return Err(errors.into());
    }
    eprint!("{errors}");
    match printed.matches(PASSED).count() {
        passed if passed == ranks => Ok(()),
        passed => Err(format!("only {passed} of {ranks} ranks have run {name} to its end").into()),
    }
}
