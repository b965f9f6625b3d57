//! `rankwire agent`: an agent that another has started, with their link as its standard streams.
//!
//! In a Slurm step it has mpiexec's key as an argument, and waits at its `door` for a link.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::failure::Failure;
use super::message::{Message, Report};
use crate::error::Error;
use crate::front::{self, Duties};
use crate::launcher::door;
use crate::link::Link;
use crate::plan::Plan;

/// The network timeout comes with the assignment, so until then it is this.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn run(library_dir: &Path, key: Option<&str>) -> Result<u8, Error> {
    let link = key.map_or_else(|| Link::over_standard_streams().map(Some), door::await_parent)?;
    let Some(mut link) = link else { return Ok(0) };
    link.greet();
    let Message::Start(assignment) = link.wait(PATIENCE).map_err(io::Error::other)? else {
        return Err(Error::Usage("only mpiexec can start an agent".into()));
    };
    match Plan::new(&assignment, library_dir) {
        Ok(plan) => front::run(Duties::of_agent(&assignment), |front| {
            let spare = link.try_clone()?;
            super::run(&assignment, &plan, front, Some(link)).or_else(|error| refuse(spare, error))
        }),
        Err(error) => refuse(link, assignment.locate(error)),
    }
}

/// Leaves it to mpiexec to tell the user.
fn refuse(mut link: Link, error: Error) -> Result<u8, Error> {
    let failure = Failure::NotStarted { message: error.to_string(), status: error.status() };
    link.send(&Message::Report(Report::Failed(failure)));
    link.send(&Message::Report(Report::Done));
    link.flush();
    Ok(0)
}
