//! Checkpoints that the program makes itself.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{NETWORKS, Run, compile, mpiexec, passes, scratch, shell};

const LONG: &str = "100001";

fn steps(directory: &TempDir, ranks: usize, arguments: &[&str]) -> Command {
    let mut command = mpiexec(ranks, compile("saver.c"));
    command.arg("steps").args(arguments).current_dir(directory);
    command
}

fn uninterrupted(ranks: usize) -> String {
    steps(&scratch(), ranks, &["1"]).succeeds().stdout
}

#[test]
fn a_killed_program_resumes_with_its_messages_on_any_transport() {
    let tight: [&[_]; 2] = [&[("RANKWIRE_CREDITS", "0")], &[("RANKWIRE_STRICT", "1")]];
    let ways = [&NETWORKS[..], &tight].concat();
    for (index, ranks) in [3, 2, 4, 1, 3].into_iter().enumerate() {
        let directory = scratch();
        let run = |offset: usize, arguments| {
            steps(&directory, ranks, arguments)
                .envs(ways[(index + offset) % ways.len()].iter().copied())
                .run()
        };
        assert_eq!([run(0, &[LONG, "2"]).status, run(1, &[LONG, "4"]).status], [137; 2]);
        let outcome = run(0, &[LONG]);
        assert!(outcome.stdout == format!("from step 4\n{}", uninterrupted(ranks)), "{outcome}");
    }
}

#[test]
fn what_cannot_be_kept_is_an_error_on_every_rank() {
    NETWORKS[..2].iter().for_each(|variables| passes(3, "saver.c", "refusals", variables));
}

#[test]
fn a_full_disk_costs_only_that_wave() {
    let (directory, script) = (scratch(), "mkdir state; mount -t tmpfs -o size=1m tmpfs state; exec \"$@\"");
    let mut command =
        shell(r#"unshare --map-root-user --mount sh -ec "$1" sh mpiexec -n 2 "$2" fills_the_disk"#);
    command.arg(script).arg(compile("saver.c")).current_dir(&directory);
    let outcome = command.run();
    assert!(outcome.status == 0 && outcome.stdout == "ok\n", "{outcome}");
    assert_eq!(outcome.stderr.lines().count(), 2, "{outcome}");
    for (who, why) in [("", "No space left"), ("on rank 1: ", "File too large")] {
        let warning = format!("warning: no checkpoint was saved: {who}cannot write");
        assert!(
            outcome.stderr.lines().any(|line| line.contains(&warning) && line.contains(why)),
            "{outcome}"
        );
    }
}

#[test]
fn a_damaged_wave_is_named_and_the_one_before_offered() {
    let directory = scratch();
    steps(&directory, 2, &["9", "3"]).run();
    let listing = shell("cd state; ls; find . -perm /077").current_dir(&directory).succeeds().stdout;
    assert_eq!(listing, "lock\nwave-000002\nwave-000003\n");
    assert!(steps(&directory, 3, &["9"]).run().stderr.contains("was saved by 2 ranks, not 3"));
    shell("rankwire restart state").current_dir(&directory).fails(1, "to resume, run it as before");

    let path = directory.path().join("state/wave-000003/rank-1");
    fs::write(&path, fs::read(&path).unwrap().iter().map(|byte| byte ^ 1).collect::<Vec<_>>()).unwrap();
    let outcome = steps(&directory, 2, &["9"]).run();
    let said = ["wave 3 in", "rank-1 fails its checksum; RANKWIRE_CHECKPOINT_WAVE=2 resumes"];
    assert!(outcome.status != 0 && said.iter().all(|part| outcome.stderr.contains(part)), "{outcome}");
    let outcome = steps(&directory, 2, &["9"]).env("RANKWIRE_CHECKPOINT_WAVE", "2").succeeds();
    assert_eq!(outcome.stdout, format!("from step 2\n{}", uninterrupted(2)));
}

#[test]
fn the_fixture_of_format_1_resumes() {
    let directory = scratch();
    shell(r#"cp -r "$C"/../../../store/tests/fixtures/program-1 state"#).current_dir(&directory).succeeds();
    assert_eq!(steps(&directory, 2, &["9"]).succeeds().stdout, format!("from step 3\n{}", uninterrupted(2)));
}

#[test]
fn fortran_has_them_in_each_binding() {
    let script = r#"export HOME="$PWD"
        for binding in MPIF_H MODULE F08; do mpifort -O2 -D$binding "$C"/../fortran/saver.F90; mpiexec -n 2 ./a.out; done"#;
    let directory = scratch();
    assert_eq!(shell(script).current_dir(&directory).succeeds().stdout, "F T  1  0\nT T  2 10\nT T  3 20\n");
}
