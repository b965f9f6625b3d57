//! Starts `rankwire` on another host, with a link to it.
//!
//! The command line holds only the host and the binary's path. All else goes over the link.

use std::collections::BTreeSet;
use std::ffi::{CString, OsStr, OsString};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::{env, io};

use rankwire_settings::Settings;
use rankwire_sys::process::{Group, Pid, Program, Spawner};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::exec::{c_string, entry, find_program};
use crate::hosts::allocation;
use crate::link::Link;

/// A terminal would change the link's bytes, and a shared connection of the user's would end with the job.
const SSH_OPTIONS: [&str; 2] = ["-T", "-oControlMaster=no"];
/// One task, which may use all that the job has on its node, beside any other steps.
const SRUN_OPTIONS: [&str; 9] = [
    "--nodes=1",
    "--ntasks=1",
    "--ntasks-per-node=1",
    "--overlap",
    "--whole",
    "--cpu-bind=none",
    "--mpi=none",
    "--export=ALL",
    "--quiet",
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    Ssh,
    Slurm,
    /// On this machine, whatever the host's name.
    Fork,
}

impl Method {
    pub fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "ssh" => Some(Self::Ssh),
            "slurm" | "srun" => Some(Self::Slurm),
            "fork" => Some(Self::Fork),
            _ => None,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Launcher {
    /// If the user has chosen one.
    pub method: Option<Method>,
    /// The path of `rankwire`, the same on every host.
    pub binary: OsString,
    ssh: Vec<OsString>,
    srun: Vec<OsString>,
    /// The hosts of the Slurm job that we are in.
    allocation: BTreeSet<String>,
}

impl Launcher {
    pub fn new(
        method: Option<Method>,
        srun: Option<&OsStr>,
        settings: &Settings,
        binary: &Path,
    ) -> Result<Self, Error> {
        let allocation = allocation::slurm_hosts()?.into_iter().flatten().map(|entry| entry.name).collect();
        let (ssh, srun) = (words(&settings.ssh)?, words(srun.unwrap_or("srun".as_ref()))?);
        Ok(Self { method, binary: binary.into(), ssh, srun, allocation })
    }

    /// Runs `rankwire SUBCOMMAND` on the host. The process id is that of the command that does so.
    pub fn start(&self, host: &str, subcommand: &str, spawner: &mut Spawner) -> io::Result<(Link, Pid)> {
        let usual = if self.allocation.contains(host) { Method::Slurm } else { Method::Ssh };
        let direct = [self.binary.clone(), subcommand.into()];
        let command = match self.method.unwrap_or(usual) {
            Method::Fork => direct.to_vec(),
            Method::Slurm => {
                let options = SRUN_OPTIONS.map(OsString::from);
                [&self.srun[..], &options, &[format!("--nodelist={host}").into()], &direct].concat()
            }
            Method::Ssh => {
                let is_openssh = self.ssh.first().is_some_and(|program| Path::new(program).ends_with("ssh"));
                let options = SSH_OPTIONS.map(OsString::from);
                let line = shlex::bytes::try_join(direct.iter().map(|word| word.as_bytes()));
                let line = OsString::from_vec(line.map_err(io::Error::other)?);
                [&self.ssh[..], if is_openssh { &options } else { &[] }, &[host.into(), line]].concat()
            }
        };
        let (mut link, pid) = run(&command, spawner)?;
        link.await_greeting();
        Ok((link, pid))
    }
}

/// Runs a command here, with a link as its standard input and output.
pub fn run(command: &[OsString], spawner: &mut Spawner) -> io::Result<(Link, Pid)> {
    let name = Path::new(command.first().ok_or(io::ErrorKind::InvalidInput)?);
    let failed = |cause: io::Error| io::Error::other(format!("cannot run {}: {cause}", name.display()));
    let search = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let path = find_program(name, Path::new("."), env::split_paths(&search)).map_err(failed)?;
    let environment: Vec<_> =
        env::vars_os().map(|(name, value)| entry(name, value)).collect::<Result<_, _>>()?;
    let ((ours, theirs), (complaints, stderr)) = (UnixStream::pair()?, io::pipe()?);
    let mut link = Link::over(ours)?;
    link.hear_complaints_from(complaints.into())?;
    let pid = spawner.spawn(&Program {
        path: &c_string(path)?,
        arguments: &command.iter().map(c_string).collect::<Result<Vec<_>, _>>()?,
        environment: &environment.iter().map(CString::as_c_str).collect::<Vec<_>>(),
        directory: None,
        descriptors: &[(theirs.as_fd(), 0), (theirs.as_fd(), 1), (stderr.as_fd(), 2)],
        cpus: None,
        group: Group::Ours,
    });
    Ok((link, pid.map_err(failed)?))
}

fn words(command: &OsStr) -> Result<Vec<OsString>, Error> {
    let words = shlex::bytes::split(command.as_bytes()).filter(|words| !words.is_empty());
    let words =
        words.ok_or_else(|| Error::Usage(format!("{command:?} is not a command that could reach a host")))?;
    Ok(words.into_iter().map(OsString::from_vec).collect())
}
