//! An installed tree, programs compiled with it, and commands that run under a time limit.
//!
//! ```ignore
//! let outcome = mpiexec(4, compile("hello.c")).env("RANKWIRE_CREDITS", "0").succeeds();
//! assert_eq!(outcome.sorted_lines(), [...]);
//! ```

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{env, fs};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

/// Only a hang should reach this, even on a busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The variables for shared memory, TCP and libfabric.
pub const NETWORKS: [&[(&str, &str)]; 3] = [
    &[],
    &[("RANKWIRE_NOLOCAL", "1")],
    &[("RANKWIRE_TRANSPORTS", "fabric"), ("FI_PROVIDER", "tcp"), ("RANKWIRE_IFACE", "lo")],
];

/// The prefix of the tree that all tests share.
pub fn tree() -> &'static Path {
    static TREE: LazyLock<PathBuf> = LazyLock::new(|| {
        let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("tree");
        clean_command(env!("CARGO_BIN_EXE_rankwire")).args(["install", "--prefix"]).arg(&prefix).succeeds();
        prefix.canonicalize().unwrap()
    });
    &TREE
}

/// An empty directory, removed when dropped.
pub fn scratch() -> TempDir {
    tempfile::tempdir_in(Path::new(env!("CARGO_TARGET_TMPDIR")).canonicalize().unwrap()).unwrap()
}

/// The path of a script in `scripts/testbeds`.
pub fn testbed(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/testbeds").join(name)
}

/// The path of a file in `tests/c`.
pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/c").join(name)
}

/// Compiles a file of `tests/c` with our mpicc, once however many tests ask, and returns the program.
pub fn compile(name: &str) -> PathBuf {
    compile_with("mpicc", name)
}

pub fn compile_with(wrapper: &str, name: &str) -> PathBuf {
    static PROGRAMS: Mutex<BTreeMap<String, Arc<OnceLock<PathBuf>>>> = Mutex::new(BTreeMap::new());
    let build = || {
        let scratch = scratch();
        let stem = name.replace(".c", wrapper.trim_start_matches("mpicc"));
        let (built, program) = (scratch.path().join("program"), tree().with_file_name(stem));
        let flags = ["-O1", "-g", "-Wall", "-Werror", "-pthread", "-lm", "-o"];
        tool(wrapper).arg(source(name)).args(flags).arg(&built).succeeds();
        // Another run of the tests may be using the old one.
        fs::rename(built, &program).unwrap();
        program
    };
    let slot = PROGRAMS.lock().unwrap().entry(format!("{wrapper} {name}")).or_default().clone();
    slot.get_or_init(build).clone()
}

/// `mpiexec -n RANKS PROGRAM`, to which arguments and variables can be added.
pub fn mpiexec(ranks: usize, program: impl AsRef<OsStr>) -> Command {
    let mut command = tool("mpiexec");
    command.arg("-n").arg(ranks.to_string()).arg(program);
    command
}

/// Runs one case of a program that is written with `check.h`, on every ABI.
#[track_caller]
pub fn passes(ranks: usize, file: &str, case: &str, variables: &[(&str, &str)]) {
    // Settings act below the ABI, so two are enough for them.
    for wrapper in ["mpicc", "mpicc_abi"].into_iter().chain(variables.is_empty().then_some("mpicc_openmpi")) {
        let (program, directory) = (compile_with(wrapper, file), scratch());
        let mut command = mpiexec(ranks, program);
        let outcome = command.arg(case).envs(variables.iter().copied()).current_dir(&directory).run();
        let has_passed = outcome.status == 0 && outcome.stderr.is_empty() && outcome.stdout == "ok\n";
        assert!(has_passed, "{case} from {wrapper} on {ranks} ranks with {variables:?}: {outcome}");
    }
}

/// A program of the tree's `bin`.
pub fn tool(name: &str) -> Command {
    clean_command(tree().join("bin").join(name))
}

/// A shell script, with the tree's `bin` first on its path, `$TREE` as the prefix and `$C` as `tests/c`.
pub fn shell(script: &str) -> Command {
    let path = env::var_os("PATH").unwrap();
    let path = env::join_paths([tree().join("bin")].into_iter().chain(env::split_paths(&path))).unwrap();
    let mut command = clean_command("sh");
    command.args(["-ec", script, "sh"]).env("PATH", path).env("TREE", tree()).env("C", source(""));
    command
}

/// A [`shell`] script for a new folder outside the checkout. It has the developer's variables, which say how
/// to reach the registries, and `$BUILDS` for what is worth keeping until the next run.
pub fn outside(script: &str) -> (TempDir, Command) {
    let (directory, inner) = (tempfile::tempdir().unwrap(), shell(script));
    let mut command = Command::new(inner.get_program());
    command.args(inner.get_args()).envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env("BUILDS", env!("CARGO_TARGET_TMPDIR")).current_dir(&directory);
    (directory, command)
}

/// A command that the developer's own settings do not reach.
pub fn clean_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // The second is where the emulator of `scripts/test-arm` finds its libraries.
    command.env_clear().envs(env::vars_os().filter(|(name, _)| name == "PATH" || name == "QEMU_LD_PREFIX"));
    command
}

/// Polls until `holds`, and fails the test at the time limit.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < TIME_LIMIT, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

pub trait Run {
    /// Starts the command in a process group of its own, with pipes for its three streams.
    fn start(&mut self) -> Job;

    /// Runs it to the end, with no input.
    #[track_caller]
    fn run(&mut self) -> Outcome {
        self.start().finish()
    }

    /// Runs it, and insists on status 0 and nothing on standard error.
    #[track_caller]
    fn succeeds(&mut self) -> Outcome {
        let outcome = self.run();
        assert!(outcome.status == 0 && outcome.stderr.is_empty(), "{outcome}");
        outcome
    }

    /// Runs it, and insists on this status and on a single line of standard error that holds `message`.
    #[track_caller]
    fn fails(&mut self, status: i32, message: &str) -> Outcome {
        let outcome = self.run();
        let said = outcome.stderr.lines().count() == 1 && outcome.stderr.contains(message);
        assert!(outcome.status == status && said, "wanted status {status} and {message:?}, got {outcome}");
        outcome
    }
}

impl Run for Command {
    fn start(&mut self) -> Job {
        self.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn().unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"));
        let (stdout, stderr) =
            (Capture::of(child.stdout.take().unwrap()), Capture::of(child.stderr.take().unwrap()));
        Job { child, stdout, stderr }
    }
}

/// A running command. Its process group is killed if the test ends first.
pub struct Job {
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Job {
    /// Waits until standard output satisfies `is_ready`, and returns it.
    #[track_caller]
    pub fn await_output(&self, is_ready: impl Fn(&str) -> bool) -> String {
        eventually("the output is there", || {
            self.stdout.reader.is_finished() || is_ready(&self.stdout.text())
        });
        let text = self.stdout.text();
        assert!(is_ready(&text), "the output ended early: {text}{}", self.stderr.text());
        text
    }

    pub fn send(&mut self, input: &str) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn signal_group(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Like `finish`, but it leaves time for Cargo, and insists on status 0.
    #[track_caller]
    pub fn finish_build(mut self) -> Outcome {
        let start = Instant::now();
        while self.child.try_wait().unwrap().is_none() && start.elapsed() < 6 * TIME_LIMIT {
            thread::sleep(Duration::from_millis(50));
        }
        let outcome = self.finish();
        assert_eq!(outcome.status, 0, "{outcome}");
        outcome
    }

    /// Closes the input, and waits for the command and for the end of its output.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        drop(self.child.stdin.take());
        let streams_ended = |job: &Job| job.stdout.reader.is_finished() && job.stderr.reader.is_finished();
        eventually("the command ends", || streams_ended(&self) && self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        let status = status.code().unwrap_or_else(|| 128 + status.signal().unwrap());
        Outcome { status, stdout: self.stdout.text(), stderr: self.stderr.text() }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
        if thread::panicking() {
            eprintln!(
                "standard output:\n{:.4000}\nstandard error:\n{:.4000}",
                self.stdout.text(),
                self.stderr.text()
            );
        }
    }
}

/// How a command ended.
pub struct Outcome {
    /// As a shell gives it: 128 + n for a death by signal n.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The lines of standard output, without the chance order in which ranks print.
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort();
        lines
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { status, stdout, stderr } = self;
        write!(f, "status {status}\nstandard output:\n{stdout:.4000}\nstandard error:\n{stderr:.4000}")
    }
}

/// All that a stream has given so far.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn of(mut stream: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let shared = bytes.clone();
        let reader = thread::spawn(move || {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(count @ 1..) = stream.read(&mut buffer) {
                shared.lock().unwrap().extend_from_slice(&buffer[..count]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}
