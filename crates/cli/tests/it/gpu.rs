//! GPU buffers, on a stand-in for CUDA's driver. `tests/gpu/run` runs what it can of this on a real one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{NETWORKS, Run, mpiexec, scratch, shell, tree};

const SOAK_ROUNDS: &str = "25";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Driver {
    Full,
    /// It has no IPC, strided copies or kernels, so that everything is staged.
    Basic,
}

/// The C tests that run on aliases: the program, its ranks, its cases and the kind of window.
const ON_ALIASES: &[(&str, usize, &[&str], &str)] = &[
    ("point_to_point", 2, &["modes", "probes", "cancel", "nobody", "strided"], ""),
    ("point_to_point", 3, &["order", "persistent"], ""),
    ("collectives", 3, &["all_forms", "neighbours", "unsigned_extremes", "rank_order", "reproducible"], ""),
    ("algorithms", 5, &["exact_results"], ""),
    ("partitioned", 2, &["rounds", "shapes", "early"], ""),
    ("local_calls", 2, &["packing"], ""),
    ("window_access", 2, &["epochs", "datatypes", "padded_pairs", "requests", "locks"], "create"),
    ("window_access", 2, &["datatypes", "atomics", "target_polls", "target_computes"], "dynamic"),
    ("window_access", 2, &["epochs", "datatypes", "requests"], "allocate"),
    ("file_access", 3, &["few_calls", "sparse", "overlapping_reads", "many_outstanding"], ""),
    ("file_access", 2, &["racing_for_the_shared_pointer", "atomic"], ""),
    ("file_strides", 3, &["growing", "rewriting"], ""),
    ("file_datareps", 1, &["external32"], ""),
    ("file_datareps", 2, &["user_defined"], ""),
];

const BUILD: &str = r#"
    G="$C/../gpu" flags='-g -Wall -Werror -pthread' && mkdir full basic
    driver="cc -O2 $flags -shared -fPIC -Wl,-soname,libcuda.so.1"
    $driver "$G"/driver_*.c "$G/ptx.c" -lm -o full/libcuda.so.1
    $driver -DBASIC "$G"/driver_*.c -o basic/libcuda.so.1
    cc $flags "$G/awkwardness.c" -ldl -o awkwardness
    mpicc -O1 $flags "$G/buffers.c" -ldl -o buffers
    mpicc -O1 $flags -DDEVICE "$C/soak.c" -ldl -o soak
    awk -f "$G/aliases.awk" "$TREE/include/mpi.h" >aliases.c
    mpicc $flags -I "$G" -c aliases.c
    for name; do [ -e "$name" ] || mpicc -O1 $flags "$C/$name.c" aliases.o -lm -ldl -o "$name"; done"#;

/// A file of the folder that holds the drivers and the programs.
fn built(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let (scratch, folder) = (scratch(), tree().with_file_name("gpu"));
        shell(BUILD).args(ON_ALIASES.iter().map(|it| it.0)).current_dir(&scratch).succeeds();
        // Another run of the tests may be using the old files.
        for part in ["full", "basic", ""] {
            fs::create_dir_all(folder.join(part)).unwrap();
            for entry in fs::read_dir(scratch.path().join(part)).unwrap().map(Result::unwrap) {
                if entry.path().is_file() {
                    fs::rename(entry.path(), folder.join(part).join(entry.file_name())).unwrap();
                }
            }
        }
        folder
    });
    FOLDER.join(name)
}

impl Driver {
    fn variable(self) -> [(&'static str, PathBuf); 1] {
        [("LD_LIBRARY_PATH", built(if self == Self::Full { "full" } else { "basic" }))]
    }

    /// Both drivers run a case on shared memory. Without IPC they differ little, so one takes it to TCP and the
    /// other to libfabric, which is dear to start.
    fn takes(self, case: usize, network: usize) -> bool {
        network == 0 || (case + network) % 2 == self as usize
    }

    /// The same job on each of the networks, shared memory first.
    fn jobs(self, ranks: usize, program: &Path, arguments: &[&str]) -> [Command; 3] {
        NETWORKS.map(|network| {
            let mut job = mpiexec(ranks, program);
            job.args(arguments).envs(network.iter().copied()).envs(self.variable());
            job
        })
    }
}

/// Runs each in an empty folder, and reports all that fail.
#[track_caller]
fn all_pass(jobs: impl IntoIterator<Item = Command>) {
    let (mut count, mut failures) = (0, String::new());
    for mut job in jobs {
        let directory = scratch();
        // Within the tests' own limit, so that a hang shows where each rank waits.
        let outcome = job.env("RANKWIRE_TIMEOUT", "100").current_dir(&directory).run();
        if outcome.status != 0 || !outcome.stderr.is_empty() || outcome.stdout != "ok\n" {
            failures.push_str(&format!("{job:?}: {outcome}\n"));
        }
        count += 1;
    }
    assert!(count > 0 && failures.is_empty(), "of {count} jobs:\n{failures}");
}

fn buffers(driver: Driver) {
    let mut jobs = Vec::new();
    let lines = include_str!("../gpu/cases.txt").lines().filter(|line| !line.starts_with('#'));
    for (index, line) in lines.enumerate() {
        let fields = Vec::from_iter(line.split_whitespace());
        let networks = match fields[2] {
            "all" => 0..3,
            "shm" => 0..1,
            "far" => 1..3,
            other => panic!("no networks are called {other}"),
        };
        let applies = |network: usize| match fields[3] {
            "any" | "stand-in" => driver.takes(index, network),
            "full" => driver == Driver::Full,
            "basic" => driver == Driver::Basic,
            other => panic!("no drivers are called {other}"),
        };
        let everywhere = driver.jobs(fields[1].parse().unwrap(), &built("buffers"), &fields[..1]);
        for (network, mut job) in everywhere.into_iter().enumerate() {
            if applies(network) && networks.contains(&network) {
                // Interpreting kernels is slow. The other tests here have them on every network.
                job.env("RANKWIRE_GPU_KERNELS", if network == 0 { "on" } else { "off" });
                job.envs(fields.get(4).map(|variable| variable.split_once('=').unwrap()));
                jobs.push(job);
            }
        }
    }
    all_pass(jobs);
}

fn on_aliases(driver: Driver) {
    let mut jobs = Vec::new();
    let each = ON_ALIASES.iter().flat_map(|row| row.2.iter().map(move |&case| (row, case)));
    for (index, (&(program, ranks, _, flavor), case)) in each.enumerate() {
        for (network, mut job) in driver.jobs(ranks, &built(program), &[case]).into_iter().enumerate() {
            // That case counts system calls, and a network's would be among them.
            if driver.takes(index, network) && (network == 0 || case != "few_calls") {
                job.env("FLAVOR", flavor);
                jobs.push(job);
            }
        }
    }
    all_pass(jobs);
}

#[test]
fn the_stand_in_is_as_awkward_as_it_claims() {
    let outcome = shell(r#""$1""#).arg(built("awkwardness")).envs(Driver::Full.variable()).succeeds();
    assert_eq!(outcome.stdout, "ok\n");
}

#[test]
fn every_call_takes_every_kind_of_memory() {
    buffers(Driver::Full);
}

#[test]
fn staging_alone_serves_every_call() {
    buffers(Driver::Basic);
}

#[test]
fn the_c_tests_pass_on_device_memory() {
    on_aliases(Driver::Full);
}

#[test]
fn the_c_tests_pass_by_staging_alone() {
    on_aliases(Driver::Basic);
}

#[test]
fn random_programs_agree_with_their_model_in_every_kind_of_memory() {
    for (driver, seed, ranks) in [(Driver::Full, "1", 3), (Driver::Full, "2", 2), (Driver::Basic, "3", 3)] {
        let lines = driver.jobs(ranks, &built("soak"), &[seed, SOAK_ROUNDS]).map(|mut job| {
            let outcome = job.env("RANKWIRE_TIMEOUT", "100").run();
            assert!(outcome.status == 0 && outcome.stderr.is_empty(), "{job:?}: {outcome}");
            outcome.stdout
        });
        let start = format!("seed {seed}: {SOAK_ROUNDS} rounds on {ranks} ranks checked ");
        assert!(lines.iter().all(|line| line.starts_with(&start) && *line == lines[0]), "{lines:?}");
    }
}

#[test]
fn fortran_passes_device_memory_and_sections_of_it() {
    let directory = scratch();
    let script = r#"export HOME="$PWD"; F="$C/../fortran"
        mpifort -O1 -DF08 "$F/check.f90" "$F/basics.F90" "$1" -ldl -o basics
        mpifort -O1 "$F/check.f90" "$C/../gpu/sections.f90" "$2" -o sections"#;
    let mut build = shell(script);
    let outcome = build.args([built("aliases.o"), built("basic/libcuda.so.1")]).current_dir(&directory).run();
    assert_eq!(outcome.status, 0, "{outcome}");
    for driver in [Driver::Full, Driver::Basic] {
        all_pass(driver.jobs(3, &directory.path().join("basics"), &[]));
        all_pass(driver.jobs(2, &directory.path().join("sections"), &[]));
    }
}

#[test]
fn the_script_for_real_drivers_reports_each_case() {
    let run = |pattern: &str, variables: &[(&str, &str)]| {
        let mut command = shell(r#""$C/../gpu/run" "$TREE" "$1""#);
        command.arg(pattern).envs(Driver::Full.variable()).envs(variables.iter().copied()).run()
    };
    let outcome = run("shm.*(by_ipc|exact_results)", &[]);
    assert!(outcome.status == 0 && outcome.stdout.ends_with("all 2 cases passed\n"), "{outcome}");
    let outcome = run("shm.*(by_ipc|loaded_late)", &[("STAND_IN_REFUSES_IPC", "1")]);
    let has = |start: &str| outcome.stdout.lines().any(|line| line.starts_with(start));
    assert!(outcome.status == 1 && has("FAILED  shm 2 - buffers by_ipc") && has("ok  "), "{outcome}");
}

#[test]
fn a_long_buffer_is_looked_at_even_if_the_loader_finds_no_driver() {
    all_pass(["loaded_by_path", "unmapped_without_driver"].map(|case| {
        let mut job = mpiexec(2, built("buffers"));
        job.arg(case).env("DRIVER", built("full/libcuda.so.1"));
        job
    }));
}

#[test]
fn mpiexec_passes_on_a_request_for_kinds_of_memory() {
    let mut job = shell(r#"mpiexec -n 2 -memory-alloc-kinds cuda:managed,rocm "$1" queries"#);
    job.arg(built("buffers")).envs(Driver::Full.variable());
    all_pass([job]);
}

#[test]
fn a_checkpoint_is_not_saved_from_a_copy_that_has_failed() {
    let (directory, mut job) = (scratch(), mpiexec(1, built("buffers")));
    job.arg("failing_checkpoint").envs(Driver::Full.variable()).current_dir(&directory);
    job.fails(0, "the GPU's driver has failed in cuMemcpyAsync");
}
