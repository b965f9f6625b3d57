//! `mpiexec -configfile`.

use std::fs;

use crate::support::{Outcome, Run, scratch, tool};

fn run(text: &str, arguments: &[&str]) -> Outcome {
    let scratch = scratch();
    fs::write(scratch.path().join("job"), text).unwrap();
    tool("mpiexec").args(arguments).args(["-configfile", "job"]).current_dir(&scratch).run()
}

#[test]
fn it_reads_the_same_however_it_was_saved() {
    let text =
        "# it's a job\n-l\n\n  -n 2\techo 'a  b' \"#c\" # remark\n-env V d\\ é \\\n  printenv V : echo f\n";
    let (windows, old_mac) = (text.replace('\n', "\r\n"), text.replace('\n', "\r"));
    for text in [text, text.trim_end(), &windows, &format!("\u{feff}{windows}"), &old_mac] {
        let outcome = run(text, &[]);
        assert_eq!(outcome.sorted_lines(), ["[0] a  b #c", "[1] a  b #c", "[2] d é", "[3] f"], "{outcome}");
    }
}

#[test]
fn the_standards_file_option_names_it_too() {
    let scratch = scratch();
    fs::write(scratch.path().join("job"), "-n 2 echo a\n").unwrap();
    assert_eq!(tool("mpiexec").args(["-file", "job"]).current_dir(&scratch).succeeds().stdout, "a\na\n");
}

#[test]
fn options_beside_it_are_defaults() {
    let outcome = run("printenv V\n-n 1 -env V own printenv V\n", &["-n", "2", "-env", "V", "default"]);
    assert_eq!(outcome.sorted_lines(), ["default", "default", "own"]);
}

#[test]
fn a_bad_line_is_reported_with_its_number() {
    for (line, problem) in [
        ("-n two echo", r#"-n needs a number of ranks from 1 up, not "two""#),
        ("-n 2", "no program to run"),
        ("echo 'open", "a quote is not closed"),
        ("-configfile job", "belong on the command line"),
        ("e\0c\0h\0o\0", "UTF-16"),
    ] {
        let outcome = run(&format!("echo \\\r\n fine\r\n\r\n{line}\r\n"), &[]);
        assert!(
            outcome.stderr.starts_with("mpiexec: job, line 4: ") && outcome.stderr.contains(problem),
            "{outcome}"
        );
        assert_eq!((outcome.status, outcome.stdout.as_str()), (2, ""));
    }
}

#[test]
fn an_empty_or_missing_file_is_an_error() {
    assert_eq!(run("# nothing\n", &[]).stderr, "mpiexec: job names no program\n");
    tool("mpiexec").args(["-configfile", "absent"]).fails(2, "cannot read absent: No such file");
}
