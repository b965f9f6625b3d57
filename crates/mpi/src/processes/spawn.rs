//! Spawning. The root runs an mpiexec of its own, whose ranks connect to a port of the root's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

use rankwire_datatype::is_heterogeneous;
use rankwire_engine::Lane;
use rankwire_pmi::{PARENT_VARIABLE, SPAWNER_VARIABLE, UNIVERSE_VARIABLE};
use rankwire_sys::host;

use super::conversation::Meeting;
use super::port::Port;
use crate::runtime::family::failure;
use crate::{Info, Result, Runtime, error};

pub struct Program {
    /// With its arguments.
    pub command: Vec<OsString>,
    pub ranks: usize,
    pub hints: Info,
}

impl Program {
    /// mpiexec's option for the hosts that the hints name, if they do.
    fn hosts(&self) -> Option<[OsString; 2]> {
        let options = [
            ("host", "-hosts"),
            ("hosts", "-hosts"),
            ("hostfile", "-f"),
            ("machinefile", "-f"),
            ("add-host", "-hosts"),
            ("add-hostfile", "-f"),
        ];
        options.into_iter().find_map(|(key, option)| Some([option.into(), self.hints.get(key)?.into()]))
    }
}

/// The hints that are mpiexec's options, under the standard's names and Open MPI's.
const OPTIONS: [(&str, &str); 9] = [
    ("mpi_initial_errhandler", "-initial-errhandler"),
    ("soft", "-soft"),
    ("wdir", "-wdir"),
    ("path", "-path"),
    ("npernode", "-ppn"),
    ("ppr", "-ppr"),
    ("map_by", "-map-by"),
    ("rank_by", "-rank-by"),
    ("bind_to", "-bind-to"),
];

/// In a universe, mpiexec finds the hosts that the hints do not name.
fn section(program: &Program, has_universe: bool) -> Vec<OsString> {
    let counts = [("-n", program.ranks), ("-argc", program.command.len())];
    let counts = counts.map(|(option, count)| [option.into(), count.to_string().into()]);
    let places = OPTIONS.map(|(key, option)| Some([option.into(), program.hints.get(key)?.into()]));
    let lines = program.hints.get("env").unwrap_or_default().as_bytes().split(|&byte| byte == b'\n');
    // Without its `=`, a variable would take the next word for its value.
    let variables =
        lines.filter(|line| line.contains(&b'=')).map(|line| ["-env".into(), OsStr::from_bytes(line).into()]);
    let hosts = program.hosts().or_else(|| (!has_universe).then(|| ["-hosts", "localhost"].map(Into::into)));
    let options =
        counts.into_iter().chain(places.into_iter().flatten()).chain(variables).chain(hosts).flatten();
    options.chain(["--".into()]).chain(program.command.iter().cloned()).collect()
}

/// The mpiexec of the library's tree.
pub fn own_launcher() -> Result<Command> {
    let launcher = host::own_tool("mpiexec").map(Command::new);
    launcher.ok_or_else(|| error!(Spawn, "cannot find the tree that the library is in"))
}

/// Starts the programs as one job, and meets it. With no `universe`, they run here unless their hints say otherwise.
pub fn spawn(
    runtime: &Runtime,
    lane: &'static Lane,
    (mut launcher, universe): (Command, Option<String>),
    programs: &[Program],
) -> Result<Meeting> {
    let may_be_far = universe.is_some() || programs.iter().any(|program| program.hosts().is_some());
    let port = Port::open(may_be_far.then(|| runtime.engine.settings()))?;
    let sections: Vec<_> = programs.iter().map(|program| section(program, universe.is_some())).collect();
    let mut child = launcher
        // Shares of the cores would overlap with those of the jobs that run already.
        .args(["-bind-to", "none"])
        .args(sections.join(&OsString::from(":")))
        .env(SPAWNER_VARIABLE, runtime.agent.to_string())
        .env(PARENT_VARIABLE, format!("{} {}", runtime.names.family, port.name()))
        .env(UNIVERSE_VARIABLE, universe.unwrap_or_default())
        .envs(is_heterogeneous().then_some(("RANKWIRE_HETEROGENEOUS", "1")))
        // Children do not inherit it.
        .env_remove("RANKWIRE_INITIAL_ERRHANDLER")
        .stdin(Stdio::null())
        .spawn()
        .map_err(|cause| error!(Spawn, "cannot run {}: {cause}", launcher.get_program().display()))?;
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
