//! Starts and watches jobs: this is `mpiexec`.
//!
//! A job passes through three stages. `options` reads what the user asked for. `plan` turns that into
//! programs and environments, and finds the mistakes before anything runs. Then the process forks:
//! the `agent` starts the ranks, serves them and relays their `output`, while the `front` remains the
//! process that the user knows. Whichever of the two is killed, the other ends the job.

mod agent;
mod error;
mod front;
mod options;
mod output;
mod placement;
mod plan;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use error::Error;
use options::Request;
use plan::Plan;
pub use plan::redirect::AUDIT_MODULE;

/// Runs `mpiexec` with these arguments and with the libraries in `library_dir`.
/// It forks, so the process must not have started a thread.
pub fn mpiexec(arguments: Vec<OsString>, library_dir: &Path) -> ExitCode {
    ExitCode::from(run(arguments, library_dir).unwrap_or_else(|error| {
        say(&error);
        error.status()
    }))
}

fn run(arguments: Vec<OsString>, library_dir: &Path) -> Result<u8, Error> {
    let text = match options::parse(arguments)? {
        Request::Help => include_str!("options/help.txt"),
        Request::Version => concat!("mpiexec (Rankwire) ", env!("CARGO_PKG_VERSION"), "\n"),
        Request::Job(options) => {
            let plan = Plan::new(&options, library_dir)?;
            plan.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
            return front::run(|link| agent::run(&plan, link));
        }
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(0)
}

/// One line in mpiexec's own voice.
fn line(message: impl Display) -> String {
    format!("mpiexec: {message}\n")
}

fn say(message: impl Display) {
    // There is nowhere to report that this failed.
    let _ = io::stderr().write_all(line(message).as_bytes());
}
