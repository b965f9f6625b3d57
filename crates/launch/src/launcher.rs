//! Starts `rankwire` on another host, with a link to it.
//!
//! The command line holds only the host and the binary's path. All else goes over the link.

pub mod door;
mod srun;
mod step;

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::{env, io};

use rankwire_seal::Offer;
use rankwire_settings::Settings;
use rankwire_sys::process::{Group, Pid, Program, Spawner};
use serde::{Deserialize, Serialize};

pub use self::step::{Step, Tickets};
use crate::environment::{Environment, variable};
use crate::error::Error;
use crate::exec::{c_string, entry, find_program};
use crate::hosts::Here;
use crate::hosts::allocation::{Node, Scheduler};
use crate::link::Link;

/// A terminal would change the link's bytes, and a shared connection of the user's would end with the job.
const SSH_OPTIONS: [&str; 2] = ["-T", "-oControlMaster=no"];
/// In these, Kubeflow's operator has ssh wait for workers that are still starting. There is one for each MPI.
const SSH_OPTION_VARIABLES: [&str; 3] =
    ["OMPI_MCA_plm_rsh_args", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", "HYDRA_LAUNCH_EXTRA_ARGS"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    Ssh,
    Slurm,
    Lsf,
    GridEngine,
    Flux,
    /// On this machine, whatever the host's name.
    Fork,
}

impl Method {
    pub const NAMES: &str = "ssh, slurm, lsf, sge, flux or fork";

    pub fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "ssh" => Some(Self::Ssh),
            "slurm" | "srun" => Some(Self::Slurm),
            "lsf" | "blaunch" => Some(Self::Lsf),
            "sge" | "qrsh" => Some(Self::GridEngine),
            "flux" => Some(Self::Flux),
            "fork" => Some(Self::Fork),
            _ => None,
        }
    }

    /// The one that the user has chosen, if any.
    pub fn chosen(settings: &Settings) -> Result<Option<Self>, Error> {
        let parse = |name: &OsString| {
            name.to_str()
                .and_then(Self::named)
                .ok_or_else(|| Error::Usage(format!("RANKWIRE_LAUNCHER needs {}, not {name:?}", Self::NAMES)))
        };
        settings.launcher.as_ref().map(parse).transpose()
    }

    fn of(scheduler: Scheduler) -> Self {
        match scheduler {
            Scheduler::Slurm => Self::Slurm,
            Scheduler::Lsf => Self::Lsf,
            Scheduler::GridEngine => Self::GridEngine,
            Scheduler::Flux => Self::Flux,
            Scheduler::Pbs => Self::Ssh,
        }
    }

    /// The scheduler's command, if it is a scheduler's.
    fn command(self) -> Option<OsString> {
        // They need not be in a job's PATH.
        let in_folder = |folder: Option<String>, name: &str| {
            folder
                .map(|folder| Path::new(&folder).join(name))
                .filter(|path| path.exists())
                .unwrap_or(name.into())
        };
        let grid_engines =
            variable("SGE_ROOT").zip(variable("ARC")).map(|(root, arc)| format!("{root}/bin/{arc}"));
        match self {
            Self::Slurm => Some("srun".into()),
            Self::Lsf => Some(in_folder(variable("LSF_BINDIR"), "blaunch").into()),
            Self::GridEngine => Some(in_folder(grid_engines, "qrsh").into()),
            Self::Flux => Some("flux".into()),
            Self::Ssh | Self::Fork => None,
        }
    }

    pub fn is_a_schedulers(self) -> bool {
        self.command().is_some()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Launcher {
    /// If the user has chosen one.
    pub method: Option<Method>,
    /// The path of `rankwire`, the same on every host.
    pub binary: OsString,
    ssh: Vec<OsString>,
    /// How the hosts of the allocation are reached, and by which command.
    usual: Method,
    command: Vec<OsString>,
    /// By our names for them, in lower case. `None` if this host cannot tell which they are.
    allocation: Option<BTreeMap<String, Node>>,
}

impl Launcher {
    /// `command` replaces the scheduler's.
    pub fn new(command: Option<&OsStr>, settings: &Settings, binary: &Path) -> Result<Self, Error> {
        let (method, scheduler) = (Method::chosen(settings)?, Scheduler::find());
        let has_own_ssh = settings.ssh != "ssh";
        let usual = method.unwrap_or(match scheduler.map_or(Method::Ssh, Method::of) {
            usual if has_own_ssh && usual != Method::Slurm => Method::Ssh,
            usual => usual,
        });
        let nodes =
            scheduler.filter(|&it| usual.is_a_schedulers() && Method::of(it) == usual).map(Scheduler::nodes);
        let nodes = match nodes.transpose() {
            // Only a job's first host has the file, and a rank may spawn from another.
            Err(Error::File { .. }) => None,
            nodes => Some(nodes?.unwrap_or_default()),
        };
        let here = Here::new();
        let key =
            |node: &Node| if here.is(&node.name) { &here.name } else { &node.name }.to_ascii_lowercase();
        // Of a host's mentions, the first is kept.
        let allocation = nodes.map(|nodes| nodes.into_iter().rev().map(|node| (key(&node), node)).collect());
        let command =
            command.map(words).transpose()?.unwrap_or_else(|| usual.command().into_iter().collect());
        Ok(Self { method, binary: binary.into(), ssh: ssh_command(settings)?, usual, command, allocation })
    }

    fn node(&self, host: &str) -> Option<&Node> {
        self.allocation.as_ref()?.get(&host.to_ascii_lowercase())
    }

    pub fn has_in_allocation(&self, host: &str) -> bool {
        self.allocation.is_none() || self.node(host).is_some()
    }

    pub fn method_for(&self, host: &str) -> Method {
        self.method.unwrap_or(if self.has_in_allocation(host) { self.usual } else { Method::Ssh })
    }

    /// Whether an agent can start others. These schedulers expect a job's first host to start all its tasks.
    pub fn can_nest(&self) -> bool {
        !matches!(self.usual, Method::Lsf | Method::GridEngine)
    }

    /// Runs `rankwire SUBCOMMAND` on the host. The process id is that of the command that does so.
    pub fn start(&self, host: &str, subcommand: &str, spawner: &mut Spawner) -> io::Result<(Link, Pid)> {
        let direct = command_for(&self.binary, subcommand);
        let line = shlex::bytes::try_join(direct.iter().map(|word| word.as_bytes()));
        let by_shell = [host.into(), OsString::from_vec(line.map_err(io::Error::other)?)];
        let method = self.method_for(host);
        let command = match method {
            Method::Fork => direct,
            Method::Ssh => [&self.ssh[..], &by_shell].concat(),
            Method::Slurm => {
                [self.command.clone(), srun::arguments(&[self.slurms_node(host)], &[], &direct)].concat()
            }
            Method::Lsf => [&self.command[..], &by_shell].concat(),
            Method::GridEngine => [&self.command[..], &["-inherit".into(), "-V".into()], &by_shell].concat(),
            Method::Flux => {
                let broker = self.node(host).and_then(|node| node.number);
                let broker =
                    broker.ok_or_else(|| io::Error::other("it is not in a Flux instance of ours"))?;
                [&self.command[..], &["exec".into(), format!("--rank={broker}").into()], &direct].concat()
            }
        };
        let environment =
            if method == Method::Slurm { srun::environment() } else { env::vars_os().collect() };
        let (mut link, pid) = run(&command, &environment, spawner)?;
        link.await_greeting();
        Ok((link, pid))
    }

    /// Outside an allocation, srun makes one.
    fn slurms_node(&self, host: &str) -> Node {
        self.node(host).cloned().unwrap_or_else(|| Node { name: host.into(), slots: 1, number: None })
    }

    /// Starts an agent on each of the hosts, as one step. It does not wait for them.
    pub fn start_step(
        &self,
        hosts: &[String],
        survives_deaths: bool,
        spawner: &mut Spawner,
    ) -> io::Result<Step> {
        let (key, nodes) =
            (Offer::default(), Vec::from_iter(hosts.iter().map(|host| self.slurms_node(host))));
        let agent = [command_for(&self.binary, AGENT), vec![hex::encode(key.public()).into()]].concat();
        // An agent that cannot run would otherwise be missed only at the timeout.
        let on_failure = if survives_deaths {
            ["--kill-on-bad-exit=0", "--no-kill"].as_slice()
        } else {
            &["--kill-on-bad-exit=1"]
        };
        let arguments = srun::arguments(&nodes, &[on_failure, &["--wait=0"]].concat(), &agent);
        let (mut link, srun) =
            run(&[self.command.clone(), arguments].concat(), &srun::environment(), spawner)?;
        link.await_greeting();
        let names = nodes.iter().map(|node| node.name.to_ascii_lowercase());
        Ok(Step::new((link, srun), key, names.zip(hosts.iter().cloned()).collect()))
    }
}

/// Has a program that carries its own MPI become mpiexec before `main`. It holds the number of ranks to launch, and any
/// options. If it is empty, the arguments are mpiexec's. If it is [`AGENT`], the program becomes that instead.
pub const EMBEDDED_VARIABLE: &str = "PMI_RANKWIRE_LAUNCH";
/// The subcommand of an agent.
pub const AGENT: &str = "agent";

/// The words that run a subcommand. Any binary but `rankwire` is a user's program, which has arguments of its own.
pub fn command_for(binary: &OsStr, subcommand: &str) -> Vec<OsString> {
    let shell = ["sh".into(), "-c".into(), format!(r#"{EMBEDDED_VARIABLE}=$1 exec "$0" "$@""#).into()];
    let prefix = if Path::new(binary).ends_with("rankwire") { &[] } else { &shell[..] };
    [prefix, &[binary.into(), subcommand.into()]].concat()
}

fn ssh_command(settings: &Settings) -> Result<Vec<OsString>, Error> {
    let mut command = words(&settings.ssh)?;
    if command.first().is_some_and(|program| Path::new(program).ends_with("ssh")) {
        command.extend(SSH_OPTIONS.map(OsString::from));
        // Slurm puts options for srun in the same variables.
        let more = SSH_OPTION_VARIABLES.into_iter().filter_map(variable).find(|text| text.starts_with("-o"));
        command.extend(more.map(|text| words(text.as_ref())).transpose()?.unwrap_or_default());
    }
    Ok(command)
}

/// Runs a command here, with a link as its standard input and output.
pub fn run(
    command: &[OsString],
    environment: &Environment,
    spawner: &mut Spawner,
) -> io::Result<(Link, Pid)> {
    let name = Path::new(command.first().ok_or(io::ErrorKind::InvalidInput)?);
    let failed = |cause: io::Error| io::Error::other(format!("cannot run {}: {cause}", name.display()));
    let search = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let path = find_program(name, Path::new("."), env::split_paths(&search)).map_err(failed)?;
    let environment: Vec<_> =
        environment.iter().map(|(name, value)| entry(name, value)).collect::<Result<_, _>>()?;
    let ((ours, theirs), (complaints, stderr)) = (UnixStream::pair()?, io::pipe()?);
    let mut link = Link::over(ours)?;
    link.hear_complaints_from(complaints.into())?;
    let pid = spawner.spawn(&Program {
        blocked: None,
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
