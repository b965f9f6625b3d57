//! The ranks' standard streams.

use std::io::Read;
use std::os::fd::AsRawFd;
use std::{fs, thread};

use rankwire_sys::process::pseudo_terminal;

use crate::support::{Run, compile, mpiexec, scratch, shell};

#[test]
fn lines_are_never_torn() {
    let outcome = mpiexec(4, compile("lines.c")).arg("3000").succeeds();
    let mut counts = [0; 4];
    for line in outcome.stdout.lines() {
        let letter = *line.as_bytes().last().unwrap();
        let count = &mut counts[usize::from(letter - b'a')];
        let letters = char::from(letter).to_string().repeat(if *count % 100 == 99 { 100_000 } else { 300 });
        assert!(line == format!("{count} {letters}"), "line {count} is {line:.400}");
        *count += 1;
    }
    assert_eq!(counts, [3000; 4]);
}

#[test]
fn lines_written_in_pieces_stay_whole_and_get_one_label() {
    let script =
        "mpiexec -prepend-rank -n 2 sh -c 'printf a; printf x >&2; sleep 0.2; echo b; echo y >&2' 2>&1";
    assert_eq!(shell(script).succeeds().sorted_lines(), ["[0] ab", "[0] xy", "[1] ab", "[1] xy"]);
}

#[test]
fn the_two_streams_stay_apart() {
    let outcome = shell("mpiexec -l sh -c 'echo out; echo err >&2'").run();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("[0] out\n", "[0] err\n"));
}

#[test]
fn a_prompt_shows_before_its_answer() {
    let mut job = mpiexec(1, "sh").args(["-c", "printf 'name? '; read name; echo hello $name"]).start();
    job.await_output(|text| text == "name? ");
    job.send("world\n");
    assert_eq!(job.finish().stdout, "name? hello world\n");
}

#[test]
fn input_reaches_rank_0_alone() {
    assert_eq!(
        shell("seq 1000000 | mpiexec -l -n 3 wc -l").succeeds().sorted_lines(),
        ["[0] 1000000", "[1] 0", "[2] 0"]
    );
}

#[test]
fn binary_output_passes_intact() {
    let script = "head -c 5000001 /dev/urandom > data; mpiexec -n 3 cat < data | cmp - data";
    shell(script).current_dir(scratch().path()).succeeds();
}

#[test]
fn unfinished_last_lines_are_kept_apart() {
    assert_eq!(mpiexec(2, "printf").arg("end").succeeds().stdout, "end\nend");
    let outcome = mpiexec(1, "sh").args(["-c", "printf oops >&2; exit 1"]).run();
    assert_eq!(outcome.stderr, "oops\nmpiexec: rank 0 exited with status 1\n");
}

#[test]
fn the_job_ends_quietly_with_its_reader() {
    let outcome = shell("{ mpiexec -n 4 yes || echo $? >&2; } | head -1").run();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("y\n", "141\n"));
}

#[test]
fn lost_output_is_a_failure() {
    shell("mpiexec echo precious > /dev/full").fails(1, "cannot write the job's output: No space left");
}

#[test]
fn on_a_terminal_the_ranks_have_one_too() {
    let (reader, terminal) = pseudo_terminal([24, 80]).unwrap();
    let name = fs::read_link(format!("/proc/self/fd/{}", terminal.as_raw_fd())).unwrap();
    let screen = thread::spawn(|| {
        let mut text = Vec::new();
        // A terminal has no end of file: the read fails once the writers have gone.
        fs::File::from(reader).read_to_end(&mut text).unwrap_err();
        text
    });
    shell(r#"mpiexec -n 2 sh -c 'test -t 1 && echo terminal' > "$1""#).arg(name).succeeds();
    drop(terminal);
    assert_eq!(screen.join().unwrap(), b"terminal\nterminal\n");
}
