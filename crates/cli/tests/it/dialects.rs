//! The options of Hydra, Intel MPI and Open MPI.

use std::process::Command;

use crate::support::{Run, scratch, shell, tool};

/// Ranks 0 and 1 are on mpiexec's host, and 2 and 3 on two others, one of which starts the other.
const SPREAD: &str = "RANKWIRE_FANOUT=1 mpiexec -timeout 60 -launcher fork -hosts localhost:2,a,b";

fn spread(rest: &str) -> Command {
    shell(&format!("{SPREAD} {rest}"))
}

#[test]
fn what_tunes_another_library_is_ignored_with_one_line() {
    let outcome = spread("--mca pml ob1 --mca btl ^openib -prot echo hello").run();
    assert_eq!((outcome.status, outcome.sorted_lines()), (0, vec!["hello"; 4]));
    let warning = "mpiexec: warning: ignoring what is meant for another MPI: --mca pml, --mca btl, -prot\n";
    assert_eq!(outcome.stderr, warning);
}

#[test]
fn a_refusal_names_our_equivalent_as_the_full_help_does() {
    tool("mpiexec").args(["-aps", "true"]).fails(2, "-aps is not supported; use -profile");
    let help = |option| tool("mpiexec").arg(option).succeeds().stdout;
    assert!(help("-help-all").contains("-aps, -mps") && !help("-help").contains("-aps"));
}

#[test]
fn the_input_goes_to_the_ranks_that_are_named() {
    let lines = |ranks: [usize; 4]| Vec::from_iter((0..4).map(|rank| format!("[{rank}] {}", ranks[rank])));
    for (option, counts) in [
        ("", [90000, 0, 0, 0]),
        ("--stdin all", [90000; 4]),
        ("--stdin none", [0; 4]),
        ("--stdin 3", [0, 0, 0, 90000]),
        ("-s 1-2", [0, 90000, 90000, 0]),
    ] {
        let outcome = shell(&format!("seq 90000 | {SPREAD} -l {option} wc -l")).succeeds();
        assert_eq!(outcome.sorted_lines(), lines(counts), "{option}");
    }
    spread("-stdin 4 true").fails(2, "-stdin names rank 4, but the last is 3");
}

#[test]
fn a_reader_that_leaves_does_not_hold_up_the_others() {
    let script = "seq 90000 | mpiexec -timeout 60 -stdin all true : wc -l";
    assert_eq!(shell(script).succeeds().stdout, "90000\n");
}

#[test]
fn output_goes_to_a_file_for_each_rank_or_host_or_for_the_job() {
    for (options, files) in [
        ("-outfile-pattern o.%r -errfile-pattern e", "e:E0 e:E1 e:E2 e:E3 o.0:0 o.1:1 o.2:2 o.3:3"),
        (
            "-outfile-pattern all -merge-stderr-to-stdout",
            "all:0 all:1 all:2 all:3 all:E0 all:E1 all:E2 all:E3",
        ),
        ("-host a:2,b -outfile-pattern %h -errfile-pattern %h", "a:0 a:1 a:E0 a:E1 b:2 b:E2"),
        ("-host a --output-filename d", "d/1/rank.0/stderr:E0 d/1/rank.0/stdout:0"),
        ("-host a --output tag,file=f%:nocopy", "f%.0.err:[0] E0 f%.0.out:[0] 0"),
    ] {
        // The second run replaces what the first has written.
        let run = format!("{SPREAD} {options} sh -c 'echo $PMI_RANK; echo E$PMI_RANK >&2'");
        let outcome = shell(&format!("{run}; {run}; grep -r .")).current_dir(scratch().path()).succeeds();
        assert_eq!(outcome.sorted_lines().join(" "), files, "{options}");
    }
}

#[test]
fn mpiexecs_own_words_stay_out_of_the_files() {
    let directory = scratch();
    let run = |options| shell(&format!("mpiexec {options} false")).current_dir(&directory).run();
    assert_eq!(run("-errfile-pattern errors").stderr, "mpiexec: rank 0 exited with status 1\n");
    assert!(run("-outfile-pattern errors/%r").stderr.contains("cannot write errors/0"));
}

#[test]
fn lines_start_with_a_pattern_and_the_time() {
    let outcome = spread("-host a,b -prepend-pattern '%h/%r 9%% ' echo x").succeeds();
    assert_eq!(outcome.sorted_lines(), ["a/0 9% x", "b/1 9% x"]);

    let script =
        "export TZ=ABC-5; now() { date '+%F %T.%3N'; }; now; mpiexec --timestamp-output -l echo x; now";
    let outcome = shell(script).succeeds();
    let [before, line, after] = outcome.stdout.lines().collect::<Vec<_>>()[..] else { panic!("{outcome}") };
    assert!((before..=after).contains(&line.strip_suffix(" [0] x").unwrap()), "{outcome}");
}

#[test]
fn every_ranks_exit_code_is_told() {
    let outcome =
        spread("-host a:2,b -print-all-exitcodes -disable-auto-cleanup sh -c 'exit $PMI_RANK'").run();
    for line in ["exit codes on a: rank 0: 0, rank 1: 1\n", "exit codes on b: rank 2: 2\n"] {
        assert!(outcome.stderr.contains(line), "{outcome}");
    }
    let outcome = shell("mpiexec -print-all-exitcodes sleep 60 : sh -c 'kill $$'").run();
    assert!(outcome.stderr.contains("rank 0: killed, rank 1: 143\n"), "{outcome}");
}

#[test]
fn the_universe_has_the_size_that_is_asked_for() {
    let script = r#"printf '%s\n' '#include <mpi.h>' '#include <stdio.h>' 'int main(void) { int *size, is_set; MPI_Init(0, 0);' \
            'MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE, &size, &is_set);' \
            'printf("%d\n", is_set ? *size : -1); return MPI_Finalize(); }' >size.c; mpicc size.c
        for size in 77 INFINITE; do mpiexec -timeout 60 -usize $size ./a.out; done"#;
    assert_eq!(shell(script).current_dir(scratch().path()).succeeds().stdout, "77\n-1\n");
}

#[test]
fn variables_can_be_held_back() {
    let script = r#"show='echo $PMI_RANK $A $B'; A=a B=b mpiexec -genvexcl A sh -c "$show" : -envexcl B sh -c "$show""#;
    assert_eq!(shell(script).succeeds().sorted_lines(), ["0 b", "1 a"]);
}

#[test]
fn an_option_that_has_no_value_elsewhere_swallows_no_other() {
    assert_eq!(shell("mpiexec -timeout 60 -tune -n 2 echo hello").run().stdout, "hello\nhello\n");
    tool("mpiexec").args(["-trace", "-n", "2", "true"]).fails(2, "-trace needs a file");
}

#[test]
fn open_mpis_list_of_variables_and_its_folders_without_a_job_work() {
    let script =
        "B=2 mpiexec -timeout 60 -genvnone --mca mca_base_env_list 'A=1;B' --output-filename out:nojobid \
            /bin/sh -c 'echo $A$B'
        cat out/rank.0/stdout";
    let directory = scratch();
    assert_eq!(shell(script).current_dir(&directory).succeeds().stdout, "12\n");
}
