//! `-profile`, `-trace` and `-report`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::ssh_hosts::on_hosts;
use crate::support::{Outcome, Run, compile, compile_with, scratch, shell, tool};

const ALL: [&str; 5] = ["--profile", "--trace", "trace.json", "--report", "report.html"];

fn recording(directory: &TempDir, ranks: usize) -> Command {
    let mut command = tool("mpiexec");
    command.args(ALL).args(["-n", &ranks.to_string()]).current_dir(directory);
    command
}

fn cells(line: &str) -> impl Iterator<Item = &str> {
    line.split("  ").map(str::trim).filter(|cell| !cell.is_empty())
}

/// The place of the line that ends with that comment.
fn at(comment: &str) -> String {
    let is_it = |line: &str| line.ends_with(&format!("/* {comment} */"));
    format!("at profiled.c:{} in", 1 + include_str!("../c/profiled.c").lines().position(is_it).unwrap())
}

struct Recorded {
    outcome: Outcome,
    trace: Trace,
    report: String,
}

impl Recorded {
    #[track_caller]
    fn read(directory: &TempDir, outcome: Outcome, status: i32) -> Self {
        assert_eq!(outcome.status, status, "{outcome}");
        let report = fs::read_to_string(directory.path().join("report.html")).unwrap();
        assert!(report.ends_with("</html>\n"));
        Self { outcome, trace: Trace::read(&directory.path().join("trace.json")), report }
    }

    /// The cells of the profile's line with that name, by their headings.
    #[track_caller]
    fn line(&self, name: &str) -> BTreeMap<&str, &str> {
        let line = self.outcome.stderr.split("\n\n").find_map(|table| {
            let line = table.lines().find(|line| cells(line).next() == Some(name))?;
            Some(cells(table.lines().next()?).zip(cells(line)).collect())
        });
        line.unwrap_or_else(|| panic!("no line for {name}: {}", self.outcome))
    }

    /// The share that was late, the rank that was waited for and the mean size, at the site whose name starts so.
    #[track_caller]
    fn site(&self, name: &str) -> (f64, &str, &str) {
        let mut lines = self.outcome.stderr.lines().map(|line| Vec::from_iter(cells(line)));
        match lines.find(|cells| cells.len() > 6 && cells[cells.len() - 1].starts_with(name)).as_deref() {
            Some([.., late, rank, size, _, _]) => {
                (late.trim_end_matches('%').parse().unwrap_or(0.0), rank.split(" (").next().unwrap(), size)
            }
            _ => panic!("no site {name}: {}", self.outcome),
        }
    }

    #[track_caller]
    fn waits_for(&self, name: &str, rank: usize) {
        let (late, whom, _) = self.site(name);
        assert!(late > 50.0 && whom == format!("rank {rank}"), "{name}: {}", self.outcome);
    }
}

#[track_caller]
fn record(ranks: usize, arguments: &[&str]) -> Recorded {
    let directory = scratch();
    Recorded::read(
        &directory,
        recording(&directory, ranks).arg(compile("profiled.c")).args(arguments).run(),
        0,
    )
}

fn seconds(cell: &str) -> f64 {
    let (number, unit) = cell.split_once(' ').unwrap();
    let power = ["s", "ms", "us", "ns"].iter().position(|&known| known == unit).unwrap();
    number.parse::<f64>().unwrap() / 1000f64.powi(power as i32)
}

struct Slice {
    rank: u64,
    thread: u64,
    name: String,
    start: u64,
    end: u64,
    args: Value,
}

struct Trace {
    calls: Vec<Slice>,
    /// The mark of each message, and the places in `calls` of those around the two ends of its arrow.
    arrows: Vec<(Slice, [Option<usize>; 2])>,
    titles: Vec<String>,
}

impl Trace {
    /// Insists on what Perfetto does: that a thread's slices nest, and that arrows have two ends in order.
    fn read(path: &Path) -> Self {
        let events: Vec<Value> = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let slice = |event: &Value| {
            let [start, len] =
                ["ts", "dur"].map(|key| (event[key].as_f64().unwrap_or(0.0) * 1e3).round() as u64);
            let [rank, thread] = ["pid", "tid"].map(|key| event[key].as_u64().unwrap() - 1);
            let (name, args) = (event["name"].as_str().unwrap().into(), event["args"].clone());
            Slice { rank, thread, name, start, end: start + len, args }
        };
        let phase = |phase| events.iter().filter(move |event| event["ph"] == phase);
        let (marks, mut calls): (Vec<_>, Vec<_>) = phase("X").map(slice).partition(|it| it.name == "message");
        calls.sort_by_key(|call| (call.rank, call.thread, call.start));
        for thread in calls.chunk_by(|one, next| (one.rank, one.thread) == (next.rank, next.thread)) {
            let mut ends = Vec::new();
            for call in thread {
                ends.retain(|&end| end > call.start);
                assert!(ends.iter().all(|&end| end >= call.end), "{} overlaps another call", call.name);
                ends.push(call.end);
            }
        }
        let around = |point: &Slice| {
            let key = |slice: &Slice| (slice.rank, slice.thread, slice.start);
            let place = calls.partition_point(|call| key(call) <= key(point)).checked_sub(1)?;
            (calls[place].rank == point.rank && calls[place].end > point.start).then_some(place)
        };
        assert_eq!([phase("s").count(), phase("f").count()], [marks.len(); 2]);
        let arrow = |(mark, (start, finish)): (Slice, (&Value, &Value))| {
            let (from, to) = (slice(start), slice(finish));
            assert!(start["id"] == finish["id"] && from.start < to.start && to.start == mark.start);
            assert!(mark.args["from"] == from.rank && mark.args["to"] == to.rank);
            (mark, [around(&from), around(&to)])
        };
        let arrows = marks.into_iter().zip(phase("s").zip(phase("f"))).map(arrow).collect();
        let titles = phase("M").filter(|event| event["name"] == "process_name");
        let mut titles: Vec<String> =
            titles.map(|event| event["args"]["name"].as_str().unwrap().into()).collect();
        titles.sort();
        Self { calls, arrows, titles }
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Slice> {
        self.calls.iter().filter(move |call| call.name == name)
    }

    /// Each arrow's length in bytes and the calls at its ends, in the order of sending.
    fn messages(&self) -> Vec<(u64, &str, &str)> {
        let mut arrows: Vec<_> = self.arrows.iter().collect();
        arrows.sort_by_key(|(_, [send, _])| *send);
        let name = |place: Option<usize>| place.map_or("nothing", |place| &self.calls[place].name);
        arrows
            .iter()
            .map(|(mark, [from, to])| (mark.args["bytes"].as_u64().unwrap(), name(*from), name(*to)))
            .collect()
    }
}

#[test]
fn the_profile_names_the_call_that_waits_and_the_rank_that_it_waits_for() {
    let recorded = record(3, &["straggler"]);
    let (barrier, outside) = (recorded.line("MPI_Barrier"), recorded.line("Outside MPI"));
    assert_eq!((barrier["Calls"], barrier["Ranks"], outside["Max at"]), ("6", "3", "rank 1"));
    assert!(seconds(barrier["Max"]) > 0.5 && seconds(outside["Max"]) >= 0.6, "{}", recorded.outcome);
    // One rank of three has all the work, so it has three times the mean.
    let imbalance: f64 = outside["Imbalance"].trim_end_matches('%').parse().unwrap();
    assert!((120.0..=200.0).contains(&imbalance), "{}", recorded.outcome);
    assert!(recorded.outcome.stderr.contains(&format!("Imbalance: {imbalance:.1}%. Rank 1 on ")));
    assert!(recorded.report.contains(&format!("<td>MPI_Barrier</td><td>{}</td>", barrier["Share"])));
    assert_eq!(recorded.outcome.stdout, "ok\n");
}

#[test]
fn each_wait_is_put_down_to_its_line_and_to_the_rank_that_was_late() {
    let recorded = record(3, &["latecomers"]);
    let (wrapper, waitall) =
        (format!("MPI_Allreduce {} total", at("in a wrapper")), format!("MPI_Waitall {}", at("late sender")));
    recorded.waits_for(&wrapper, 2);
    recorded.waits_for(&format!("called {} latecomers", at("first total")), 2);
    recorded.waits_for(&format!("called {} latecomers", at("second total")), 1);
    recorded.waits_for(&waitall, 1);
    recorded.waits_for(&format!("MPI_Ssend {}", at("late receiver")), 0);
    recorded.waits_for(&format!("MPI_Wait {}", at("late start")), 2);
    recorded.waits_for(&format!("MPI_Probe {}", at("probe")), 0);

    let words = Vec::from_iter(recorded.outcome.stderr.split_whitespace()).join(" ");
    let first = format!("{wrapper}, mostly called {} latecomers, takes ", at("first total"));
    let (advice, _) = words.split_once("3 ranks ran for").unwrap();
    for part in [&format!("Most worth fixing: 1. {first}"), "Give rank 2 less to do", &waitall, " 3. MPI_"] {
        assert!(advice.contains(part), "{part}: {}", recorded.outcome);
    }
    assert!(recorded.report.contains(&format!("</h1>\n<h2>Most worth fixing</h2>\n<ol>\n<li><b>{first}")));
}

#[test]
fn a_call_that_is_slow_by_itself_blames_nobody() {
    let recorded = record(2, &["slow_operation"]);
    assert!(
        recorded.site(&format!("MPI_Allreduce {}", at("slow operation"))).0 < 40.0,
        "{}",
        recorded.outcome
    );
}

#[test]
fn sizes_are_counted_and_communicators_are_named_by_their_origin_on_every_abi() {
    for wrapper in ["mpicc", "mpicc_abi", "mpicc_openmpi"] {
        let directory = scratch();
        let outcome = recording(&directory, 2).arg(compile_with(wrapper, "profiled.c")).arg("sizes").run();
        let recorded = Recorded::read(&directory, outcome, 0);
        let counts = ["under 10 B", "under 100 B", "under 1 kB", "under 100 kB", "under 1 MB"].map(|class| {
            ["Messages", "Collectives", "File accesses"].map(|kind| recorded.line(class)[kind]).join(" ")
        });
        assert_eq!(counts, ["2 - -", "2 2 -", "2 2 -", "- 2 -", "- - 2"]);
        let row = format!("<td>MPI_File_write_at_all {} sizes</td>", at("file"));
        let row = recorded.report.lines().find(|line| line.contains(&row)).unwrap();
        assert!(row.ends_with("<td>300 kB</td><td>300 kB</td></tr>"), "{row}");
        assert_eq!(recorded.line(&format!("made {} sizes", at("one")))["Calls"], "6");
        assert_eq!(recorded.line(&format!("made {} sizes", at("other")))["Calls"], "2");
        assert!(!recorded.report.contains(&format!("MPI_Bcast {} sizes", at("other"))));
    }
}

#[test]
fn in_python_a_site_is_a_line_of_the_script() {
    let script = r#"printf 'import ctypes\nmpi = ctypes.CDLL("libmpi.so.12")\nmpi.MPI_Init(None, None)\n' >app.py
        printf 'def step():\n  mpi.MPI_Barrier(0x44000000)\nstep()\nmpi.MPI_Barrier(0x44000000)\nmpi.MPI_Finalize()\n' >>app.py
        mpiexec -profile python3 app.py"#;
    let directory = scratch();
    let outcome = shell(script).current_dir(&directory).run();
    for site in ["  MPI_Barrier at app.py:5 in step\n", "  MPI_Barrier at app.py:7 in <module>\n"] {
        assert!(outcome.status == 0 && outcome.stderr.contains(site), "{outcome}");
    }
}

#[test]
fn a_spawned_job_has_a_profile_and_files_of_its_own() {
    let directory = scratch();
    let outcome = recording(&directory, 1).arg(compile("profiled.c")).arg("parent").run();
    let recorded = Recorded::read(&directory, outcome, 0);
    recorded.waits_for("MPI_Barrier at profiled.c", 1);
    assert_eq!(recorded.outcome.stderr.matches("mpiexec: profile of").count(), 2);
    let mut files = Vec::from_iter(fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path()));
    files.sort();
    let [_, report, _, trace] = &files[..] else { panic!("{files:?}") };
    assert!(
        recorded.report.contains("MPI_Comm_spawn")
            && fs::read_to_string(report).unwrap().contains(" straggler</code>")
    );
    assert_eq!(Trace::read(trace).named("MPI_Barrier").count(), 4);
}

/// It runs itself as the ranks.
#[test]
fn the_rust_api_is_recorded() {
    let first_line = line!();
    let rank = |world: &rankwire::Communicator| {
        let (pair, other) = (world.duplicate()?, 1 - world.rank());
        std::thread::sleep(Duration::from_millis(200) * world.rank() as u32);
        world.all_reduce_value(1.0, rankwire::op::Sum)?;
        std::thread::sleep(Duration::from_millis(200) * other as u32);
        let receive = pair.start_receive(vec![0u32; 9], other, 0)?;
        pair.send(&[1u32, 2, 3], other, 0)?;
        receive.wait()?;
        Ok(())
    };
    if std::env::var_os("PMI_RANK").is_some() {
        return rankwire::run(rank).unwrap();
    }
    let (directory, at) = (scratch(), |line| format!("at profile.rs:{} in", first_line + line));
    let mut command = recording(&directory, 2);
    command.arg(std::env::current_exe().unwrap()).args(["--exact", "profile::the_rust_api_is_recorded"]);
    let recorded = Recorded::read(&directory, command.run(), 0);
    recorded.waits_for(&format!("all_reduce {}", at(4)), 1);
    recorded.waits_for(&format!("wait {}", at(8)), 0);
    assert_eq!(recorded.site(&format!("send {}", at(7))).2, "12 B");
    assert_eq!(recorded.trace.messages(), [(12, "send", "wait"); 2]);
    assert!(recorded.outcome.stderr.contains(&format!("\nmade {}", at(2))), "{}", recorded.outcome);
}

#[test]
fn each_option_works_alone_and_only_the_profile_prints() {
    let script = r#"mpiexec -n 2 -trace t "$1" ring 1; mpiexec -n 2 -report=r "$1" ring 1
        mpiexec -n 2 -profile "$1" ring 1 2>&1 | grep -c ^MPI_Sendrecv; grep -c ' → ' r; ls
        mpiexec -n 2 -trace /dev/fd/3 "$1" ring 1 3>&1 >/dev/null | cat >piped"#;
    let directory = scratch();
    let outcome = shell(script).arg(compile("profiled.c")).current_dir(&directory).succeeds();
    assert_eq!(outcome.stdout, "ok\nok\n1\n2\nr\nt\n");
    assert_eq!(["t", "piped"].map(|name| Trace::read(&directory.path().join(name)).arrows.len()), [2, 2]);
}

#[test]
fn arrows_join_the_right_calls_on_both_abis_and_as_mpich_built_it() {
    let directory = scratch();
    shell(r#"mpicc.mpich -pthread "$C/profiled.c" -o mpich"#).current_dir(&directory).succeeds();
    let programs = [compile("profiled.c"), compile_with("mpicc_abi", "profiled.c"), "./mpich".into()];
    for program in programs {
        let outcome = recording(&directory, 2).arg(program).arg("every_way").run();
        let recorded = Recorded::read(&directory, outcome, 0);
        let wanted = [
            (1, "MPI_Send", "MPI_Recv"),
            (2, "MPI_Ssend", "MPI_Recv"),
            (3, "MPI_Send", "MPI_Waitany"),
            (4, "MPI_Send", "MPI_Wait"),
            (5, "MPI_Send", "MPI_Waitall"),
            (6, "MPI_Send", "MPI_Waitall"),
            (7, "MPI_Send", "MPI_Waitsome"),
            (8, "MPI_Send", "MPI_Testany"),
            (9, "MPI_Send", "MPI_Mprobe"),
            (10, "MPI_Send", "MPI_Recv"),
            (11, "MPI_Start", "MPI_Wait"),
            (11, "MPI_Startall", "MPI_Test"),
            (12, "MPI_Send", "MPI_Testall"),
            (500_000, "MPI_Isend", "MPI_Recv_c"),
        ];
        assert_eq!(recorded.trace.messages(), wanted);
        // Perfetto stacks marks that have the same time.
        assert!(recorded.trace.arrows.is_sorted_by(|(one, _), (next, _)| one.start < next.start));
        assert_eq!(recorded.line("MPI_Send")["Sent"], "65 B");
        assert!(
            recorded.report.contains("0 → 1: 500 kB in 14 messages") && !recorded.report.contains("1 → 0")
        );
    }
}

#[test]
fn fortran_is_recorded() {
    let directory = scratch();
    shell(r#"HOME=$PWD mpifort -g -DF08 "$C/../fortran/check.f90" "$C/../fortran/basics.F90""#)
        .current_dir(&directory)
        .succeeds();
    let recorded = Recorded::read(&directory, recording(&directory, 3).arg("./a.out").run(), 0);
    assert_eq!((recorded.outcome.stdout.as_str(), recorded.line("MPI_Finalize")["Calls"]), ("ok\n", "3"));
    assert!(recorded.trace.arrows.len() >= 3);
    assert!(recorded.report.contains("<td>MPI_Finalize at "), "{}", recorded.outcome);
}

#[test]
fn the_map_counts_one_sided_accesses_and_puts_many_ranks_in_blocks() {
    assert!(record(2, &["one_sided"]).report.contains("1 → 0: 400 B in 1 message<"));
    let report = record(70, &["ring", "2"]).report;
    assert_eq!(report.matches(" → ").count(), 70);
    for cell in ["0–1 → 0–1: 2.00 kB in 2 messages", "68–69 → 0–1: 140 kB in 2 messages"] {
        assert!(report.contains(cell), "{cell} is missing");
    }
}

#[test]
fn each_thread_has_its_own_track() {
    let recorded = record(2, &["threads"]);
    let mut counts = BTreeMap::new();
    for call in recorded.trace.named("MPI_Sendrecv_replace") {
        *counts.entry((call.rank, call.thread)).or_insert(0) += 1;
    }
    assert_eq!(counts.into_values().collect::<Vec<_>>(), [500; 6]);
    assert_eq!(recorded.trace.messages(), [(4, "MPI_Sendrecv_replace", "MPI_Sendrecv_replace"); 3000]);
    assert_eq!(recorded.line("MPI_Sendrecv_replace")["Calls"], "3000");
}

#[test]
fn a_callback_sees_the_exported_function_and_its_own_calls_nest() {
    let Recorded { trace, .. } = record(1, &["callback"]);
    let [outer, inner] =
        ["MPI_Comm_delete_attr", "MPI_Barrier"].map(|name| trace.named(name).next().unwrap());
    assert!(outer.start < inner.start && inner.end < outer.end);
}

#[test]
fn a_loop_of_polls_is_counted_in_full_and_drawn_in_few_slices() {
    let recorded = record(1, &["polls"]);
    let counts: Vec<_> =
        recorded.trace.named("MPI_Iprobe").map(|run| run.args["calls"].as_u64().unwrap_or(1)).collect();
    assert_eq!((counts.iter().sum::<u64>(), recorded.line("MPI_Iprobe")["Calls"]), (200_000, "200000"));
    assert!(counts.len() < 10_000, "{}", counts.len());
}

#[test]
fn a_long_trace_behind_a_slow_reader_loses_nothing_and_takes_no_more_memory() {
    let peaks = |rounds: u64| {
        let script = r#"exec 4>&1
            mpiexec -n 2 -trace /dev/fd/3 "$1" flood "$2" 3>&1 >&4 | { sleep 1; grep -c '"ph":"f"'; }"#;
        let outcome = shell(script).arg(compile("profiled.c")).arg(rounds.to_string()).succeeds();
        let numbers: Vec<u64> =
            outcome.stdout.split_whitespace().filter_map(|word| word.parse().ok()).collect();
        assert_eq!(numbers[2], 2 * rounds, "{outcome}");
        [numbers[0], numbers[1]]
    };
    for (short, long) in peaks(20_000).into_iter().zip(peaks(150_000)) {
        assert!(long < short + 8_000, "{short} kB have grown to {long} kB");
    }
}

#[track_caller]
fn shows_where_it_stuck(recorded: &Recorded) {
    assert_eq!(recorded.trace.messages(), [(5, "MPI_Send", "MPI_Recv")]);
    let unfinished = recorded.trace.calls.iter().filter(|call| call.args["unfinished"] == true);
    let unfinished: Vec<_> =
        unfinished.map(|call| (call.rank, &*call.name, call.end - call.start > 200_000_000)).collect();
    assert_eq!(unfinished, [(0, "MPI_Recv", true)]);
    assert!(seconds(recorded.line("MPI_Recv")["Max"]) > 0.2, "{}", recorded.outcome);
}

#[test]
fn a_job_that_fails_or_is_killed_leaves_all_three() {
    let (directory, program) = (scratch(), compile("profiled.c"));
    let outcome = recording(&directory, 2).arg(&program).args(["stuck", "dies"]).run();
    assert!(outcome.stderr.ends_with("mpiexec: rank 1 was killed by signal 9 (SIGKILL)\n"), "{outcome}");
    shows_where_it_stuck(&Recorded::read(&directory, outcome, 137));
    for signal in [Signal::TERM, Signal::KILL] {
        let job = recording(&directory, 2).arg(&program).arg("stuck").start();
        job.await_output(|text| text == "stuck\n");
        job.signal(signal);
        shows_where_it_stuck(&Recorded::read(&directory, job.finish(), 128 + signal.as_raw()));
    }
}

#[test]
fn the_trace_is_whole_even_if_the_agent_is_killed() {
    let script = r#"mpiexec -n 2 -trace t sh -c 'echo $PPID >agent; exec "$0" stuck' "$1" >out 2>&1 &
        until grep -qs stuck out && grep -qs '"ph":"f"' t; do sleep 0.02; done; kill -9 $(cat agent); wait"#;
    let directory = scratch();
    shell(script).arg(compile("profiled.c")).current_dir(&directory).succeeds();
    assert_eq!(Trace::read(&directory.path().join("t")).arrows.len(), 1);
}

#[test]
fn a_file_that_cannot_be_written_is_an_error_before_the_job_starts() {
    let directory = scratch();
    fs::write(directory.path().join("script"), "#!/bin/sh\n").unwrap();
    for (options, message) in [
        ("-trace absent/t", "cannot write absent/t: No such file"),
        ("-report .", "cannot write .: Is a directory"),
        ("-trace /dev/full", "cannot write /dev/full: No space left"),
        ("-trace script", "cannot write script: it is a program"),
        ("-trace same -report ./same", "name the same file"),
    ] {
        let outcome = shell(&format!("mpiexec {options} echo ran")).current_dir(&directory).fails(2, message);
        assert_eq!(outcome.stdout, "");
    }
    let late = shell(r#"mpiexec -report /dev/full "$1" ring 1"#)
        .arg(compile("profiled.c"))
        .fails(1, "No space left");
    assert_eq!(late.stdout, "ok\n");
}

#[test]
fn a_program_without_mpi_leaves_an_empty_trace_and_a_word_why() {
    let directory = scratch();
    let recorded = Recorded::read(&directory, recording(&directory, 2).arg("true").run(), 0);
    assert!(recorded.outcome.stderr.starts_with("mpiexec: no record from 2 of 2 ranks"));
    assert!(recorded.trace.calls.is_empty() && recorded.report.contains("no record from 2 of 2 ranks"));
}

#[test]
fn names_stay_text() {
    let (directory, name) =
        (scratch(), OsStr::from_bytes(b"\"a\\\" </script></title><img src=x> &lt; \x1b[2J\n\xff\xc3\xa9"));
    // mpiexec refuses such a name in a list of hosts, but its own host may have one.
    let script = r#"unshare --map-root-user --uts python3 -c 'import os, socket, sys
socket.sethostname("<i>&\"\x1bh"); os.execvp("mpiexec", ["mpiexec", "-n", "2"] + sys.argv[1:])' "$@""#;
    let mut command = shell(script);
    command.args(ALL).arg(compile("profiled.c")).arg("named").arg(name).current_dir(&directory);
    let recorded = Recorded::read(&directory, command.run(), 0);

    let in_json = "\"a\\\" </script></title><img src=x> &lt; \x1b[2J\n\\xffé";
    assert!(recorded.trace.named("MPI_Sendrecv_replace").all(|call| call.args["comm"] == in_json));
    let title = &recorded.trace.titles[1];
    assert!(
        title.starts_with("rank 1 on <i>&\"\x1bh (") && title.ends_with(&format!("{in_json})")),
        "{title}"
    );

    let printed = r#""a\" </script></title><img src=x> &lt; \u{1b}[2J\n\xffé"#;
    assert_eq!(recorded.line(printed)["Calls"], "2");
    assert_eq!(recorded.outcome.stderr.matches(printed).count(), 2);
    assert!(!recorded.outcome.stderr.contains('\x1b'));

    let in_html = printed.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    assert_eq!(recorded.report.matches(&in_html).count(), 3);
    assert!(recorded.report.contains(r#" on &lt;i&gt;&amp;"\u{1b}h spent"#));
    for raw in ["<img", "script>", "<i>&", "\x1b"] {
        assert!(!recorded.report.contains(raw), "{raw} is in the page");
    }
}

/// Each host has a clock that is a day further on, and sees its own `local`.
#[test]
fn records_come_down_a_tree_of_hosts_whose_clocks_differ() {
    let script = r#"
        cat >skewed-ssh <<'END'
#!/bin/bash
host=${*: -2:1} command=${*: -1}
[ "$(id -u)" = 0 ] || as_user=--map-current-user
exec ssh "$host" "exec unshare $as_user --time --monotonic $((${host#n} * 86400)) --fork sh -c ${command@Q}"
END
        chmod +x skewed-ssh
        export RANKWIRE_FANOUT=1 RANKWIRE_SSH=$PWD/skewed-ssh
        mpiexec -hosts n1,n2,n3 cat /proc/self/timens_offsets | awk '/monotonic/ { print $2 }' | sort -n
        program=$1 results=$2; shift 2
        cd local
        mpiexec -hosts n1,n2,n3:2 "$@" "$program" ring 3000
        cp trace.json report.html "$results"
        mpiexec -hosts n1,n2,n3 -profile "$program" straggler"#;
    let directory = scratch();
    let outcome = on_hosts(script).arg(compile("profiled.c")).arg(directory.path()).args(ALL).run();
    let recorded = Recorded::read(&directory, outcome, 0);
    assert_eq!(recorded.outcome.stdout, "0\n172800\n259200\nok\nok\n");
    assert!(recorded.outcome.stderr.contains("Give rank 1 less"), "{}", recorded.outcome);
    assert_eq!(recorded.line("MPI_Sendrecv")["Calls"], "12000");
    assert!(recorded.report.contains("3 → 0: 12.0 MB in 3000 messages"));
    let Recorded { trace, .. } = recorded;
    assert!(trace.arrows.len() == 12000 && trace.titles[3].starts_with("rank 3 on n3"));
    // No rank can leave the last barrier before all have come to it.
    let last_in = trace.named("MPI_Finalize").map(|call| call.start).max().unwrap();
    let first_out = trace.named("MPI_Finalize").map(|call| call.end).min().unwrap();
    assert!(last_in < first_out + 20_000_000, "the clocks are {} ns apart", last_in - first_out);
}
