//! Spawning. The root runs an mpiexec of its own, whose ranks connect to a port of the root's.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rankwire_engine::Lane;
use rankwire_pmi::{PARENT_VARIABLE, SPAWNER_VARIABLE};
use rankwire_sys::host;

use super::{Meeting, Port};
use crate::{Info, Result, Runtime, error};

pub struct Program {
    /// With its arguments.
    pub command: Vec<OsString>,
    pub ranks: usize,
    pub hints: Info,
}

/// What a spawned job is told.
pub struct Parent {
    /// The id of the job that a user started, and from which this one descends.
    pub family: u64,
    pub port: String,
}

impl Parent {
    pub fn from_env() -> Option<Parent> {
        let value = env::var(PARENT_VARIABLE).ok()?;
        let (family, port) = value.split_once(' ')?;
        Some(Parent { family: family.parse().ok()?, port: port.to_owned() })
    }
}

/// The launchers of the jobs that this process has spawned.
#[derive(Default)]
pub struct Children(Mutex<Brood>);

#[derive(Default)]
struct Brood {
    running: Vec<Child>,
    first_failure: Option<i32>,
}

fn failure(status: ExitStatus) -> Option<i32> {
    status.code().or(status.signal().map(|signal| 128 + signal)).filter(|&code| code != 0)
}

impl Children {
    fn brood(&self) -> MutexGuard<'_, Brood> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Also collects those that have ended. If waiting fails, the program has collected one itself.
    fn add(&self, child: Child) {
        let Brood { running, first_failure } = &mut *self.brood();
        running.retain_mut(|child| {
            let ended = child.try_wait().transpose();
            *first_failure =
                first_failure.or(ended.as_ref().and_then(|status| failure(*status.as_ref().ok()?)));
            ended.is_none()
        });
        running.push(child);
    }

    /// Returns the status of the first that has failed.
    pub fn wait(&self) -> Option<i32> {
        let Brood { running, first_failure } = std::mem::take(&mut *self.brood());
        running
            .into_iter()
            .fold(first_failure, |first, mut child| first.or(child.wait().ok().and_then(failure)))
    }
}

impl Program {
    /// mpiexec's option for the hosts that the hints name, if they do.
    fn hosts(&self) -> Option<[OsString; 2]> {
        let options = [("host", "-hosts"), ("hosts", "-hosts"), ("hostfile", "-f")];
        options.into_iter().find_map(|(key, option)| Some([option.into(), self.hints.get(key)?.into()]))
    }
}

fn section(program: &Program) -> Vec<OsString> {
    let counts = [("-n", program.ranks), ("-argc", program.command.len())];
    let counts = counts.map(|(option, count)| [option.into(), count.to_string().into()]);
    let places = ["wdir", "path"].map(|key| Some([format!("-{key}").into(), program.hints.get(key)?.into()]));
    let hosts = program.hosts().unwrap_or_else(|| ["-hosts", "localhost"].map(Into::into));
    let options = counts.into_iter().chain(places.into_iter().flatten()).chain([hosts]).flatten();
    options.chain(["--".into()]).chain(program.command.iter().cloned()).collect()
}

/// Starts the programs as one job, and meets it.
pub fn spawn(runtime: &Runtime, lane: &'static Lane, programs: &[Program]) -> Result<Meeting> {
    let launcher =
        host::own_library().and_then(|library| Some(library.ancestors().nth(2)?.join("bin/mpiexec")));
    let launcher = launcher.ok_or_else(|| error!(Spawn, "cannot find the tree that the library is in"))?;
    let may_be_far = programs.iter().any(|program| program.hosts().is_some());
    let port = Port::open(may_be_far.then(|| runtime.engine.settings()))?;
    let sections: Vec<_> = programs.iter().map(section).collect();
    let mut child = Command::new(&launcher)
        // Shares of the cores would overlap with those of the jobs that run already.
        .args(["-bind-to", "none"])
        .args(sections.join(&OsString::from(":")))
        .env(SPAWNER_VARIABLE, runtime.agent.to_string())
        .env(PARENT_VARIABLE, format!("{} {}", runtime.names.family, port.name()))
        .stdin(Stdio::null())
        .spawn()
        .map_err(|cause| error!(Spawn, "cannot run {}: {cause}", launcher.display()))?;
    let meeting = port.accept(lane, || {
        let Some(ended) = child.try_wait().transpose() else { return Ok(()) };
        let name = programs[0].command[0].display();
        Err(match ended.ok().and_then(failure) {
            Some(status) => {
                error!(Spawn, "the job of {name} has failed with status {status} before it could connect")
            }
            None => error!(Spawn, "the job of {name} has ended without calling MPI_Init"),
        })
    });
    if meeting.is_ok() {
        runtime.children.add(child);
    } else {
        // The caller hears of this failure, so it is not one for our exit status.
        let _ = child.kill().and_then(|()| child.wait());
    }
    meeting
}
