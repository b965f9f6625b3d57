//! Backtraces of crashes, and debuggers.

use std::fs;

use crate::ssh_hosts::on_hosts;
use crate::support::{Run, compile, mpiexec, shell, source};

const HEADING: &str = "mpiexec: backtrace of rank 1, which got signal 11 (SIGSEGV)";

fn culprit() -> String {
    let text = fs::read_to_string(source("crash.c")).unwrap();
    format!(
        "  culprit at crash.c:{}\n",
        text.lines().position(|it| it.ends_with("/* culprit */")).unwrap() + 1
    )
}

#[track_caller]
fn backtrace(case: &str, status: i32) -> String {
    let outcome = mpiexec(2, compile("crash.c")).arg(case).run();
    let last = outcome.stderr.lines().last().unwrap_or_default();
    assert!(outcome.status == status && last.starts_with("mpiexec: rank 1 was killed"), "{outcome}");
    outcome.stderr
}

#[test]
fn a_crash_names_its_line_in_any_thread_behind_a_handler_and_after_finalize() {
    for case in ["store", "thread", "handler", "late"] {
        let text = backtrace(case, 139);
        assert!(text.starts_with(&format!("{HEADING} for address 0x8:\n{}", culprit())), "{case}: {text}");
        assert_eq!(text.contains("\n  main at crash.c:"), case != "thread", "{case}: {text}");
    }
}

#[test]
fn an_abort_a_bad_call_and_an_overflow_have_backtraces() {
    let text = backtrace("abort", 134);
    assert!(text.contains("(SIGABRT):\n") && text.contains("\n  main at crash.c:"), "{text}");
    assert!(backtrace("last_words", 134).contains(&culprit()));
    let text = backtrace("pointer", 139);
    assert!(text.starts_with(&format!("{HEADING} for address 0x0:\n  main at crash.c:")), "{text}");
    let text = backtrace("overflow", 139);
    assert!(
        text.lines().count() < 6 && text.contains("  bottomless at") && text.contains(" times)"),
        "{text}"
    );
}

#[test]
fn ranks_that_crash_together_leave_one_backtrace_also_below_a_script() {
    let outcome = shell(r#"mpiexec -n 8 sh -c '"$0" all; exit $?' "$1""#).arg(compile("crash.c")).run();
    assert!(outcome.status == 139 && outcome.stderr.matches(&culprit()).count() == 1, "{outcome}");
}

#[test]
fn putting_findings_into_words_wakes_no_thread_and_keeps_the_backtrace() {
    let outcome = mpiexec(2, compile("crash.c")).arg("finding").env("RANKWIRE_STRICT", "1").run();
    let findings = outcome.stderr.matches("error: MPI_Send at crash.c:").count();
    assert!(outcome.status == 139 && findings == 2 && outcome.stderr.contains(&culprit()), "{outcome}");
    assert_eq!(outcome.stdout, "asleep\n1\n");
}

#[test]
fn backtraces_can_be_switched_off() {
    mpiexec(2, compile("crash.c")).arg("store").env("RANKWIRE_BACKTRACE", "off").fails(139, "was killed");
}

#[test]
fn a_traced_rank_loses_no_signal_sleeps_through_a_childs_end_and_may_call_a_debugger() {
    for (case, wanted) in [("signals", "1500\n"), ("child", "1\n"), ("fork", "1\n")] {
        assert_eq!(mpiexec(2, compile("crash.c")).arg(case).succeeds().stdout, wanted);
    }
}

#[test]
fn a_rank_on_a_terminal_sleeps_through_a_resize_and_has_a_backtrace() {
    let script = r#"env --default-signal script -qec "mpiexec -n 2 '$1' resize | { read -r _; sleep 0.1; stty cols 91 </dev/tty; cat; }" /dev/null"#;
    let outcome = shell(script).arg(compile("crash.c")).start();
    outcome.await_output(|text| text.contains("was killed") && text.lines().any(|line| line == "1"));
    assert!(outcome.finish().stdout.contains("culprit at crash.c"));
}

#[test]
fn status_leaves_the_ranks_to_a_debugger() {
    let script = r#"tracers() { for pid in $(cat pids); do grep -c 'TracerPid:.0$' /proc/$pid/status || :; done | xargs; }
        cd "$(mktemp -d)" && trap 'rm -r "$PWD"' EXIT && mkfifo input && : >pids
        mpiexec -n 2 -stdin all "$1" input <input >pids & exec 3>input
        until [ "$(wc -l <pids)" = 2 ]; do sleep 0.05; done
        tracers; rankwire status $! >/dev/null; tracers; exec 3>&-; wait $!"#;
    assert_eq!(shell(script).arg(compile("crash.c")).succeeds().stdout, "0 0\n1 1\n");
}

#[test]
fn gdb_runs_the_chosen_rank() {
    let script = r#"printf 'run\nbacktrace\n' | mpiexec -n 3 -gdb-rank 1 "$1" store"#;
    let outcome = shell(script).arg(compile("crash.c")).run();
    assert!(outcome.stdout.contains(" in main (") && !outcome.stderr.contains("backtrace of"), "{outcome}");
    shell("mpiexec -n 2 -gdb-rank 2 true").fails(2, "-gdb-rank names rank 2, but the last is 1");
}

#[test]
fn gdb_finds_the_ranks_of_all_hosts_waiting_by_mpir() {
    let script = r#"cd "$(mktemp -d)" && trap 'rm -r "$PWD"' EXIT && cat >commands <<'END'
set language c
starti
set {int}&MPIR_being_debugged = 1
break MPIR_Breakpoint
continue
set language c
set $table = *(char ***)&MPIR_proctable
printf "= %d ranks, state %d\n", *(int *)&MPIR_proctable_size, *(int *)&MPIR_debug_state
printf "= %s %s\n", $table[0], $table[3]
eval "shell sleep 0.5; echo = $(cat /proc/%d/comm) $(grep TracerPid /proc/%d/status)", *(int *)&$table[5], *(int *)&$table[5]
continue
END
        gdb -q -batch -readnever -x commands --args mpiexec -hosts n1,n2 -n 2 "$1" input </dev/null 2>&1"#;
    let program = compile("crash.c");
    let outcome = on_hosts(script).arg(&program).run();
    let told = outcome.stdout.lines().filter(|line| line.starts_with("= ") || line.parse::<u32>().is_ok());
    let told = Vec::from_iter(told.map(|line| line.strip_prefix("= ").unwrap_or("a rank is past MPI_Init")));
    let rank = format!("{:.15} TracerPid: 0", program.file_name().unwrap().display());
    let past = "a rank is past MPI_Init";
    assert_eq!(told, ["2 ranks, state 1", "n1 n2", &rank, past, past], "{outcome}");
}

#[test]
fn a_backtrace_comes_from_other_hosts() {
    let outcome = on_hosts(r#"mpiexec -hosts n1,n2 -n 2 "$1" store"#).arg(compile("crash.c")).run();
    assert!(
        outcome.stderr.contains("rank 1 on n2, which") && outcome.stderr.contains(&culprit()),
        "{outcome}"
    );
}
