//! How a job ends when a rank fails.

use std::process::Command;

use crate::support::{Outcome, Run, compile, mpiexec, scratch, shell, tool};

fn quitter(how: &str, number: i32) -> Command {
    let mut command = mpiexec(3, compile("quitter.c"));
    command.arg(how).arg(number.to_string());
    command
}

#[test]
fn the_status_is_the_first_failing_ranks() {
    shell("mpiexec -n 2 sleep 1000 : sh -c 'exit 5'").fails(5, "rank 2 exited with status 5");
}

#[test]
fn a_signal_is_named() {
    quitter("signal", 9).fails(137, "rank 1 was killed by signal 9 (SIGKILL)");
}

#[test]
fn an_abort_gives_its_code_which_never_wraps_to_success() {
    for (code, status) in [(7, 7), (-1, 255), (256, 1), (0, 0)] {
        let outcome = quitter("abort", code).run();
        assert!(
            outcome.stderr.ends_with(&format!("mpiexec: rank 1 aborted the job with code {code}\n")),
            "{outcome}"
        );
        assert_eq!(outcome.status, status);
    }
}

#[test]
fn waiting_ranks_flush_their_output_before_they_are_killed() {
    assert_eq!(quitter("abort", 7).run().sorted_lines(), ["unflushed 0", "unflushed 1", "unflushed 2"]);
}

#[test]
fn leaving_without_finalize_is_a_failure() {
    quitter("exit", 0).fails(1, "rank 1 exited without calling MPI_Finalize");
    quitter("exit", 3).fails(3, "rank 1 exited with status 3");
}

#[test]
fn leaving_without_init_is_a_failure_whichever_comes_first() {
    for script in [r#"mpiexec "$1" : sleep 0.3"#, r#"mpiexec sh -c 'sleep 0.3; exec "$0"' "$1" : true"#] {
        shell(script).arg(compile("hello.c")).fails(1, "rank 1 exited without calling MPI_Init");
    }
}

#[test]
fn failing_after_finalize_lets_the_others_finish() {
    let outcome = quitter("late", 4).fails(4, "rank 1 exited with status 4");
    assert_eq!(outcome.sorted_lines()[..2], ["finished 0", "finished 2"]);
}

/// Each of four ranks runs the script, in which `$0` is the program.
fn scripted(options: &str, script: &str, program: &str) -> Outcome {
    let mut command = tool("mpiexec");
    command.args(["-timeout", "100", "-n", "4"]).args(options.split_whitespace());
    command.args(["sh", "-c", script]).arg(compile(program)).run()
}

const ONE_HOST_AND_TWO: [&str; 2] = ["", "-launcher fork -hosts a:2,b:2 -iface lo"];

#[test]
fn a_ranks_script_runs_mpi_programs_in_turn() {
    let script = r#"for turn in 1 2 3; do sleep 0.0$PMI_RANK; "$0" traffic || exit; done"#;
    for options in ONE_HOST_AND_TWO {
        let outcome = scripted(options, script, "limits.c");
        assert!(outcome.status == 0 && outcome.stdout == "ok\nok\nok\n", "{outcome}");
    }
}

#[test]
fn a_rank_that_skips_the_next_program_ends_the_job() {
    for options in ONE_HOST_AND_TWO {
        let outcome = scripted(options, r#""$0"; [ $PMI_RANK -ge 2 ] || "$0""#, "hello.c");
        let said = outcome.stderr.contains("started another MPI program");
        assert!(outcome.status == 1 && said, "{outcome}");
    }
}

#[test]
fn a_deadlock_is_found_in_a_later_program() {
    let script = r#"printf '%s\n' '#include <mpi.h>' 'int main(int argc, char **argv) { MPI_Init(0, 0);' \
            'if (argc > 1) MPI_Probe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);' \
            'return MPI_Finalize(); }' >wait.c; mpicc wait.c
        mpiexec -timeout 100 -n 2 sh -c './a.out && ./a.out for ever'"#;
    let outcome = shell(script).current_dir(scratch().path()).run();
    assert!(outcome.status == 1 && outcome.stderr.contains("deadlock"), "{outcome}");
}

#[test]
fn a_profiled_rank_cannot_run_a_second_mpi_program() {
    let outcome = scripted("-profile", r#""$0"; "$0""#, "hello.c");
    assert!(outcome.status == 1 && outcome.stderr.contains("only one MPI program"), "{outcome}");
}

#[test]
fn nonsense_on_the_pmi_socket_ends_the_job() {
    let script = "echo nonsense >&$PMI_FD; exec sleep 1000";
    mpiexec(1, "bash").args(["-c", script]).fails(1, r#"rank 0 sent a bad PMI request: "nonsense""#);
}

#[test]
fn a_timeout_ends_the_job() {
    for script in [
        "mpiexec --timeout 1 -n 2 sleep 1000",
        "MPIEXEC_TIMEOUT=1 mpiexec -n 2 sleep 1000",
        "MPIEXEC_TIMEOUT=1000 mpiexec -timeout 1s -n 2 sleep 1000",
    ] {
        shell(script).fails(124, "the job timed out after 1 s");
    }
}
