//! Starts and watches jobs: this is `mpiexec`.
//!
//! A job passes through four stages. `options` reads what the user asked for. `job` deals the ranks out
//! to the `hosts`. `plan` turns a host's share into programs and environments, and finds the mistakes
//! before anything runs there. Then the process forks: the `agent` starts the ranks, serves them and
//! relays their `output`, while the `front` remains the process that the user knows. Whichever of the
//! two is killed, the other ends the job.
//!
//! The agent starts the same pair on other hosts, by a `launcher` or the `pool`, and keeps a `link` to each.

mod agent;
mod checkpoint;
mod environment;
mod error;
mod exec;
mod front;
mod hosts;
mod identity;
mod input;
mod job;
mod launcher;
mod link;
mod mpir;
mod numbers;
mod options;
mod output;
mod placement;
mod plan;
pub mod pool;
mod profile;
mod pulse;
mod rehearsal;
pub mod status;
mod style;
mod universe;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub use agent::caller::place_of;
pub use checkpoint::files::preload::RECORDER_LIBRARY;
pub use checkpoint::request::ask as ask_for_checkpoint;
pub use error::Error;
use front::Duties;
use job::{Assignment, Terms};
pub use launcher::{AGENT, EMBEDDED_VARIABLE};
use options::Request;
pub use options::help::{FULL_HELP, HELP};
use plan::Plan;
pub use plan::redirect::AUDIT_MODULE;

/// The files of an installed tree that a job needs.
pub struct Installation {
    /// `rankwire`, which other hosts must have at the same path.
    pub binary: PathBuf,
    pub library_dir: PathBuf,
}

/// Runs `mpiexec` with these arguments. It forks, so the process must not have started a thread.
pub fn mpiexec(arguments: Vec<OsString>, installation: &Installation) -> ExitCode {
    status(run(arguments, installation)).into()
}

/// Resumes the job that was saved in that directory. It forks too.
pub fn restart(directory: &Path, arguments: Vec<OsString>, binary: &Path) -> ExitCode {
    let assignment = checkpoint::restart::assignment(directory, arguments, binary);
    // The images have their libraries.
    status(assignment.and_then(|(assignment, _claim)| conduct(&assignment, Path::new("")))).into()
}

/// Runs this host's part of a job, for the mpiexec at the other end of the standard streams, or for the one with that
/// public key. It forks too.
pub fn agent(installation: &Installation, key: Option<&str>) -> ExitCode {
    status(agent::remote::run(&installation.library_dir, key)).into()
}

/// Runs `mpiexec` within a program that carries its own MPI, and returns its status. It forks too. The words
/// may depend on the program's path. On other hosts the program is the agent.
pub fn embedded(words: impl FnOnce(&Path) -> Vec<OsString>) -> u8 {
    // This may run before `main`, where Rust has not seen to that yet.
    rankwire_sys::process::ignore_broken_pipes();
    status(std::env::current_exe().map_err(Error::from).and_then(|program| {
        let options = ["-genv", "RANKWIRE_REDIRECT", "0"].map(OsString::from);
        let words = options.into_iter().chain(words(&program)).collect();
        run(words, &Installation { binary: program, library_dir: PathBuf::new() })
    }))
}

/// Runs [`agent()`] within such a program, and returns its status.
pub fn embedded_agent(key: Option<&str>) -> u8 {
    rankwire_sys::process::ignore_broken_pipes();
    status(agent::remote::run(Path::new(""), key))
}

fn status(result: Result<u8, Error>) -> u8 {
    result.unwrap_or_else(|error| {
        say(&error);
        error.status()
    })
}

fn run(arguments: Vec<OsString>, installation: &Installation) -> Result<u8, Error> {
    let text = match options::parse(arguments)? {
        Request::Help => HELP.clone(),
        Request::FullHelp => FULL_HELP.clone(),
        Request::Version => concat!("mpiexec (Rankwire) ", env!("CARGO_PKG_VERSION"), "\n").into(),
        Request::Job(options) if options.is_rehearsal => {
            rehearsal::draw(&Assignment::whole(*options, &installation.binary)?)?
        }
        Request::Job(options) => {
            let assignment = Assignment::whole(*options, &installation.binary)?;
            let _claim = assignment.job.checkpoints.as_ref().map(Terms::claim).transpose()?;
            return conduct(&assignment, &installation.library_dir);
        }
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(0)
}

fn conduct(assignment: &Assignment, library_dir: &Path) -> Result<u8, Error> {
    let plan = Plan::new(assignment, library_dir).map_err(|error| assignment.locate(error))?;
    plan.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    if assignment.job.debugged_rank.is_some() {
        // Ctrl-C is for gdb, which sees it even so.
        rankwire_sys::process::ignore(rankwire_sys::process::Signal::INT);
    }
    front::run(Duties::of_mpiexec(assignment), |front| agent::run(assignment, &plan, front, None))
}

/// One line in mpiexec's own voice.
fn line(message: impl Display) -> String {
    format!("mpiexec: {message}\n")
}

/// A path as one would type it.
fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), String::from)
}

fn say(message: impl Display) {
    // There is nowhere to report that this failed.
    let _ = io::stderr().write_all(line(message).as_bytes());
}
