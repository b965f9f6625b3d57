//! Programs as Cargo builds and runs them.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::assert_prints;

const MANIFEST: &str = "
[package]
name = 'user'
edition = '2024'

[dev-dependencies]
futures-lite = { version = '2', default-features = false, features = ['std'] }
libc = '0.2'
tempfile = '3'

# It has none of the features, and so leaves their tests out.
[lints.rust]
unexpected_cfgs = 'allow'

[dependencies]
";

const PROGRAM: &str = r#"
#![forbid(unsafe_code)]

#[derive(Clone, Copy, rankwire::Data)]
struct Point(u8, f64);

fn main() -> rankwire::Result {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let copy = rankwire::launch(3, |world| {
        assert!(arguments != ["panic"] || world.rank() != 1, "out of cheese");
        world.broadcast(&mut [Point(1, 2.0)], 0)?;
        world.barrier()?;
        println!("{} of {} {arguments:?}", world.rank(), world.size());
        Ok(world.duplicate()?)
    })?;
    assert!(copy.barrier().unwrap_err().to_string().contains("the job has ended"));
    assert!(rankwire::run(|_| Ok(())).unwrap_err().to_string().contains("only one job"));
    Ok(())
}

#[rankwire::test(ranks = 4)]
fn four(world: &rankwire::Communicator) {
    assert_eq!(world.all_reduce_value(1, rankwire::op::Sum).unwrap(), 4);
}
"#;

#[test]
fn a_crate_elsewhere_needs_no_c_compiler_and_no_mpiexec() {
    let (folder, ours) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let manifest = format!("{MANIFEST}rankwire.path = {ours:?}\n");
    fs::create_dir(folder.path().join("src")).unwrap();
    fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
    fs::write(folder.path().join("src/main.rs"), PROGRAM).unwrap();
    fs::create_dir(folder.path().join("examples")).unwrap();
    fs::copy(ours.join("../../examples/primes.rs"), folder.path().join("examples/primes.rs")).unwrap();
    fs::create_dir_all(folder.path().join("tests/it")).unwrap();
    for file in fs::read_dir(ours.join("tests/it")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.path().join("tests/it").join(file.file_name())).unwrap();
    }
    // The versions that are here already, so that it needs no network.
    fs::copy(ours.join("../../Cargo.lock"), folder.path().join("Cargo.lock")).unwrap();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside");
    let cargo = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO"));
        command.current_dir(folder.path()).arg("--offline").args(arguments).env("CARGO_TARGET_DIR", &target);
        command.envs([("CC", "false"), ("CXX", "false"), ("CARGO_PROFILE_DEV_DEBUG", "false")]);
        command
    };

    assert_prints(&mut cargo(&["run", "--", "-n", ":"]), 0, &["0 of 3", "1 of 3", r#"2 of 3 ["-n", ":"]"#]);
    assert_prints(&mut cargo(&["run", "panic"]), 101, &["rank 1 panicked", "out of cheese"]);
    assert_prints(&mut cargo(&["test", "--bins"]), 0, &["test four ... ok"]);
    assert_prints(
        &mut cargo(&[
            "test",
            "--test=it",
            "--",
            "--skip=outside::",
            "--skip=settings::",
            "--skip=device::",
            "--skip=jobs::",
        ]),
        0,
        &["a_scope_waits_for_forgotten_requests ... ok", "a_receive_leaves_only_valid_values ... ok"],
    );
    assert_prints(
        &mut cargo(&["run", "--example", "primes"]),
        0,
        &["3 workers found 9592 primes below 100000"],
    );
    assert_prints(&mut cargo(&["run", "--example", "primes", "x"]), 1, &["must be a whole number"]);

    // Another launcher's count holds.
    let mut hydra = Command::new("timeout");
    hydra
        .args(["60", "mpiexec.hydra", "-launcher", "fork", "-n", "2"])
        .arg(target.join("debug/examples/primes"));
    assert_prints(&mut hydra, 0, &["1 workers found 9592 primes"]);
}
