//! Spawning, ports, the name service and joining.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use rustix::process::Signal;

use crate::support::{Job, Run, clean_command, compile, compile_with, mpiexec, passes, tool};

const FILE: &str = "processes.c";

#[test]
fn parents_and_children_use_all_of_mpi_together() {
    passes(2, FILE, "family", &[]);
    passes(1, FILE, "family", &[("RANKWIRE_PROGRESS", "thread")]);
    passes(1, FILE, "cousins", &[]);
    passes(1, FILE, "sleepers", &[]);
}

#[test]
fn a_program_without_mpiexec_can_spawn() {
    assert_eq!(clean_command(compile(FILE)).arg("family").succeeds().stdout, "ok\n");
}

#[test]
fn children_get_their_arguments_and_directories() {
    passes(2, FILE, "arguments", &[]);
}

#[test]
fn a_thousand_spawns_leave_memory_and_descriptors_flat() {
    // The C library counts the blocks in its threads' caches as in use, and fills those slowly.
    let mut command = mpiexec(1, compile(FILE));
    command.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
    assert_eq!(command.arg("rounds").succeeds().stdout, "ok\n");
}

#[test]
fn a_failed_spawn_is_an_error_on_every_parent() {
    let outcome = mpiexec(3, compile(FILE)).arg("missing_program").fails(0, "missing");
    assert_eq!(outcome.stdout, "ok\n");
}

#[test]
fn the_death_of_a_connected_child_ends_its_parents() {
    let outcome = mpiexec(2, compile(FILE)).arg("child_dies").run();
    let is_it =
        |line: &str| line.contains("of a connected job on ") && line.contains("has ended without finalising");
    assert!(outcome.status != 0 && outcome.stderr.lines().any(is_it), "{outcome}");
}

#[test]
fn a_job_waits_for_disconnected_children_and_reports_their_failure() {
    for case in ["child_fails_late", "finalize_at_exit"] {
        let outcome = mpiexec(1, compile(FILE)).arg(case).run();
        assert!(outcome.status == 3 && outcome.sorted_lines() == ["late", "ok"], "{outcome}");
    }
}

#[test]
fn operations_outlive_their_handles_and_their_peers() {
    for case in ["freed_early", "freed_requests", "cancel_late"] {
        passes(1, FILE, case, &[]);
    }
}

#[test]
fn of_two_ranks_that_publish_a_name_one_succeeds() {
    passes(2, FILE, "one_publisher", &[]);
}

#[test]
fn a_spawn_may_be_soft_and_errors_may_return_from_the_start() {
    let run = |handler| {
        let mut command = tool("mpiexec");
        command.args(["-initial-errhandler", handler]).arg(compile(FILE)).arg("soft_and_lenient");
        command
    };
    assert_eq!(run("mpi_errors_return").succeeds().stdout, "ok\n");
    run("lenient").fails(2, "mpi_errors_are_fatal or mpi_errors_return or mpi_errors_abort");
}

fn server(service: &str) -> Job {
    let job = mpiexec(2, compile(FILE)).args(["server", service]).start();
    job.await_output(|output| output == "published\n");
    job
}

#[test]
fn separate_jobs_find_each_other_by_name() {
    let service = format!("../a service {}", std::process::id());
    let server = server(&service);
    let mut client = mpiexec(3, compile_with("mpicc_abi", FILE));
    assert_eq!(client.args(["client", &service]).env("RANKWIRE_CREDITS", "2").succeeds().stdout, "ok\n");
    assert_eq!(server.finish().stdout, "published\nok\n");
}

#[test]
fn jobs_in_different_pid_namespaces_connect() {
    let service = format!("next door {}", std::process::id());
    let server = server(&service);
    let mut client = clean_command("unshare");
    client.args(["--map-current-user", "--pid", "--fork"]).arg(compile(FILE)).args(["client", &service]);
    assert_eq!(client.succeeds().stdout, "ok\n");
    assert_eq!(server.finish().stdout, "published\nok\n");
}

#[test]
fn a_name_goes_with_its_publisher() {
    let service = format!("doomed {}", std::process::id());
    let server = server(&service);
    server.signal(Signal::TERM);
    server.finish();
    let outcome = mpiexec(1, compile(FILE)).args(["client", &service]).run();
    let is_it = |line: &str| line.contains("which is not published") && line.contains("(MPI_ERR_NAME)");
    assert!(outcome.status != 0 && outcome.stderr.lines().any(is_it), "{outcome}");
}

#[test]
fn bad_ports_are_errors_and_harm_no_server() {
    passes(2, FILE, "bad_ports", &[]);
}

#[test]
fn two_programs_join_over_their_own_socket() {
    let start = |socket: UnixStream| {
        let mut command = clean_command("timeout");
        command.arg("120").arg(compile(FILE)).arg("join").stdin(OwnedFd::from(socket)).stdout(Stdio::piped());
        command.spawn().unwrap()
    };
    for child in <[_; 2]>::from(UnixStream::pair().unwrap()).map(start) {
        assert_eq!(child.wait_with_output().unwrap().stdout, b"ok\n");
    }
}
