//! The job that has spawned this one, and those that this process has spawned.

use std::env;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::sync::{Mutex, MutexGuard};

use rankwire_pmi::PARENT_VARIABLE;
use rankwire_sys::mutex::lock;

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
pub struct Children(Mutex<Launchers>);

#[derive(Default)]
struct Launchers {
    running: Vec<Child>,
    first_failure: Option<i32>,
}

/// As a shell would report it. `None` for success.
pub fn failure(status: ExitStatus) -> Option<i32> {
    status.code().or(status.signal().map(|signal| 128 + signal)).filter(|&code| code != 0)
}

impl Children {
    fn launchers(&self) -> MutexGuard<'_, Launchers> {
        lock(&self.0)
    }

    /// Also collects those that have ended. If waiting fails, the program has collected one itself.
    pub fn add(&self, child: Child) {
        let Launchers { running, first_failure } = &mut *self.launchers();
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
        let Launchers { running, first_failure } = std::mem::take(&mut *self.launchers());
        running
            .into_iter()
            .fold(first_failure, |first, mut child| first.or(child.wait().ok().and_then(failure)))
    }
}
