//! How the agents of a job on several hosts reach each other.

use std::collections::HashSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;

use rankwire_settings::Settings;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::hosts::layout::Share;
use crate::launcher::{Launcher, Method};
use crate::pool;

#[derive(Clone, Serialize, Deserialize)]
pub struct Spread {
    pub launcher: Launcher,
    pub fanout: usize,
    pub network_timeout: Duration,
    /// mpiexec's working directory.
    pub directory: OsString,
    /// The hosts whose agents form one Slurm step. Only mpiexec's agent needs them.
    #[serde(skip)]
    pub step: Vec<String>,
}

impl Spread {
    /// `own` is the share of mpiexec's host. `command` replaces the scheduler's.
    pub fn new(
        (own, others): (&Share, &[Share]),
        command: Option<&OsStr>,
        survives_deaths: bool,
        settings: &Settings,
        binary: &Path,
    ) -> Result<Spread, Error> {
        let launcher = Launcher::new(command, settings, binary)?;
        let mut step: Vec<_> = others.iter().map(|share| share.host.clone()).collect();
        step.retain(|host| launcher.method_for(host) == Method::Slurm);
        if launcher.method.is_none() && !step.is_empty() {
            let pooled: HashSet<_> =
                pool::hosts()?.iter().map(|entry| entry.name.to_ascii_lowercase()).collect();
            step.retain(|host| !pooled.contains(&host.to_ascii_lowercase()));
        }
        if !step.is_empty() && own.len() > 0 && launcher.has_in_allocation(&own.host) {
            step.push(own.host.clone());
        }
        // A lost host would take the agents below it along.
        let fanout = if survives_deaths || !launcher.can_nest() { usize::MAX } else { settings.fanout };
        let directory =
            env::current_dir().map_err(|cause| Error::Directory { directory: ".".into(), cause })?;
        let network_timeout = Duration::from_secs(settings.network_timeout as u64);
        Ok(Spread { launcher, fanout, network_timeout, directory: directory.into(), step })
    }
}
