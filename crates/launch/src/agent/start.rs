//! Starts the ranks, each with its descriptors, variables and CPUs.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use mio::{Interest, Registry, Token};
use rankwire_job::control::{self, Control};
use rankwire_job::logbook;
use rankwire_pmi::checkpoint::{Cue, Line};
use rankwire_pmi::{FD_VARIABLE, Server};
use rankwire_sys::cpu;
use rankwire_sys::process::{self, Group, Program, Signal, Spawner};
use rankwire_sys::topology::Topology;

use super::failure::Rank;
use super::ranks::Ranks;
use crate::checkpoint::crew::Crew;
use crate::error::Error;
use crate::exec;
use crate::identity::Identity;
use crate::input::{Input, Readers};
use crate::job::{Assignment, Job};
use crate::mpir::Roster;
use crate::output::Output;
use crate::placement::{Guest, Placement};
use crate::plan::{App, Plan};
use crate::profile::Preparation;
use crate::pulse::Pulse;

/// We keep a socket and two pipes for each rank, and a few descriptors of our own.
const DESCRIPTORS_PER_RANK: u64 = 3;
/// With checkpoints it has a line too, and until it is restored we keep its own ends.
const DESCRIPTORS_PER_SAVED_RANK: u64 = 9;
/// A file that takes output has a poll and a waker too.
const DESCRIPTORS_PER_FILE: u64 = 3;
const OWN_DESCRIPTORS: u64 = 24;

pub struct Started {
    pub ranks: Ranks,
    /// Unless this host has no ranks.
    pub control: Option<Control>,
    pub placement: Placement,
    pub roster: Roster,
}

/// What the ranks have in place of a terminal.
pub struct Surroundings<'a, 'job> {
    pub input: &'a mut Input,
    pub output: &'a mut Output,
    pub recording: &'a mut Preparation<'job>,
    pub crew: Option<&'a mut Crew>,
    /// Whether they form a process group, or stay in ours.
    pub own_group: bool,
}

/// Registers each rank's socket with its place on this host as its token.
pub fn start(
    assignment: &Assignment,
    plan: &Plan,
    Surroundings { input, output, recording, mut crew, own_group }: Surroundings<'_, '_>,
    spawner: &mut Spawner,
    registry: &Registry,
) -> Result<Started, Error> {
    let Assignment { job, share, .. } = assignment;
    let (count, limit) = (share.len(), spawner.descriptor_limit());
    let each = if crew.is_some() { DESCRIPTORS_PER_SAVED_RANK } else { DESCRIPTORS_PER_RANK };
    let files = job.style.files.iter().flatten().filter(|file| !file.is_constant()).count() as u64;
    let each = each + files * DESCRIPTORS_PER_FILE + u64::from(job.readers == Readers::All);
    let needed = count as u64 * each + OWN_DESCRIPTORS;
    if needed > limit {
        return Err(Error::TooManyRanks { ranks: count, needed, limit });
    }

    let cores = if job.spread.is_none() && job.universe.is_none() { cpu::usable_cores() } else { 0 };
    let universe_size = job.size.max(job.slots).max(cores);
    let universe_size = job.universe_size.unwrap_or(universe_size);
    let mut server =
        Server::new(job.name.clone(), share.ranks().map(|(_, section)| section).collect(), universe_size);
    server.learn([("PMI_process_mapping".into(), job.process_mapping.clone())]);
    // These three keep state that belongs to one program.
    server.allows_sequels =
        job.checkpoints.is_none() && job.wishes == Default::default() && !job.survives_deaths;
    let mut ranks = Ranks::new(share.host.clone(), server, crew.is_some());
    ranks.are_held = job.awaits_debugger;
    let mut roster = Roster { host: share.host.clone(), ranks: Vec::new() };
    if count == 0 {
        return Ok(Started { ranks, control: None, placement: Placement::default(), roster });
    }

    let topology = Topology::allowed()?;
    let threads: Vec<_> = match crew.as_ref().filter(|_| job.is_resumed()) {
        Some(crew) => crew.saved.iter().map(|image| image.threads).collect(),
        None => share.ranks().map(|(_, section)| plan.apps[&section].threads).collect(),
    };
    let guests =
        Vec::from_iter(share.ranks().zip(threads).map(|((rank, _), threads)| Guest { rank, threads }));
    let placement = Placement::new(&job.placement, &topology, &guests)?;
    if job.reports_bindings {
        output.announce(placement.report(&share.host, &topology, &guests));
    }
    let control = new_control(job, count, &topology)?;
    for (rank, page) in control.pages().iter().enumerate() {
        if let Some(place) = placement.cpus(rank).and_then(|cpus| topology.place_of_cpu(*cpus.first()?)) {
            page.set_place(place);
        }
    }
    let no_input = File::open("/dev/null")?;
    // Each rank's socket takes over this number, which is low enough for `select` and for the rank's
    // own limit, and which no descriptor of the user's can have.
    let pmi_number = no_input.as_raw_fd();
    let own_input = io::stdin();
    // It would interrupt a traced rank's system calls. Under other MPIs no rank gets it either.
    let hides_resizing = job.gives_backtraces && process::has_terminal("self");

    for (place, (rank, section)) in share.ranks().enumerate() {
        let (name, failed) =
            (Rank { number: rank, host: assignment.named_host() }, |cause| Error::Rank { rank, cause });
        let (socket, ranks_socket) = connect(registry, place).map_err(failed)?;
        let [stdout, stderr] = output.connect(rank).map_err(failed)?;
        let (line, ranks_line) = crew.is_some().then(Line::pair).transpose().map_err(failed)?.unzip();
        let stdin = job.readers.include(rank).then(|| input.connect()).transpose().map_err(failed)?;
        let stdin = stdin.as_ref().map(|given| given.as_ref().map_or(own_input.as_fd(), OwnedFd::as_fd));
        let descriptors = [
            (stdin.unwrap_or(no_input.as_fd()), 0),
            (stdout.as_fd(), 1),
            (stderr.as_fd(), 2),
            (ranks_socket.as_fd(), pmi_number),
            (ranks_line.as_ref().map_or(control.fd(), OwnedFd::as_fd), control.fd().as_raw_fd()),
        ];
        let (mut keeping, given) = (crew.as_mut().zip(line), descriptors.map(|(descriptor, _)| descriptor));
        if let Some((crew, line)) = keeping.take_if(|_| job.is_resumed()) {
            ranks.push(name, crew.expect(line, &given, placement.cpus(place)).map_err(failed)?, socket);
            continue;
        }

        let app = &plan.apps[&section];
        let logbook = recording.connect_rank(rank, section).map_err(failed)?;
        let logbook = logbook.as_ref().map(|file| (file.as_fd(), file.as_raw_fd()));
        let identity = Identity { rank, size: job.size, local_rank: place, local_size: count, section };
        let numbers = [(FD_VARIABLE, pmi_number), (control::FD_VARIABLE, control.fd().as_raw_fd())];
        let numbers = numbers.into_iter().chain(logbook.map(|(_, fd)| (logbook::FD_VARIABLE, fd)));
        let identity = identity.variables().chain(numbers.map(|(name, fd)| (name, fd as usize)));
        let identity = identity.map(|(name, number)| exec::entry(name, number.to_string()));
        let variables = identity.collect::<io::Result<Vec<_>>>()?;
        let under_gdb = plan.gdb_command.as_ref().filter(|_| job.debugged_rank == Some(rank));
        let pid = spawner.spawn(&Program {
            path: under_gdb.map_or(&app.path, |command| &command[0]),
            arguments: under_gdb.unwrap_or(&app.arguments),
            environment: &app.environment.iter().chain(&variables).map(CString::as_c_str).collect::<Vec<_>>(),
            directory: app.directory.as_deref(),
            descriptors: &[&descriptors, logbook.as_slice()].concat(),
            cpus: placement.cpus(place),
            blocked: hides_resizing.then_some(Signal::WINCH),
            group: match () {
                () if keeping.is_some() => Group::Session,
                () if own_group => ranks.founder().map_or(Group::New, Group::Of),
                () => Group::Ours,
            },
        });
        let pid = pid.map_err(|cause| explain(cause, rank, app))?;
        ranks.push(name, pid, socket);
        roster.ranks.push((rank, app.path.clone(), pid.as_raw_nonzero().get()));
        if let Some((crew, mut line)) = keeping {
            line.say(&Cue::Start, Some(control.fd())).map_err(failed)?;
            crew.enlist(rank, pid, app.threads, line, &given).map_err(failed)?;
        }
    }
    Ok(Started { ranks, control: Some(control), placement, roster })
}

pub fn new_control(job: &Job, ranks: usize, topology: &Topology) -> io::Result<Control> {
    let control = Control::create(ranks, topology)?;
    control.bulletin().set_terms(job.survives_deaths, job.is_watched);
    job.spread
        .iter()
        .for_each(|spread| control.bulletin().set_loss_delay(Pulse::longest_wait(spread.network_timeout)));
    Ok(control)
}

/// Our end of a rank's PMI connection, and the rank's.
fn connect(registry: &Registry, place: usize) -> io::Result<(mio::net::UnixStream, OwnedFd)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    process::ask_for_senders(&ours)?;
    let mut ours = mio::net::UnixStream::from_std(ours);
    registry.register(&mut ours, Token(place), Interest::READABLE)?;
    Ok((ours, theirs.into()))
}

fn explain(cause: io::Error, rank: usize, app: &App) -> Error {
    let program = app.name.clone();
    match cause.kind() {
        io::ErrorKind::WouldBlock => {
            Error::Rank { rank, cause: io::Error::other("the limit on processes (ulimit -u) is reached") }
        }
        // The plan has seen the file itself.
        io::ErrorKind::NotFound => {
            let reason =
                "its interpreter or loader is not found; check the #! line, also for a carriage return";
            Error::Program { program, cause: io::Error::new(cause.kind(), reason) }
        }
        _ => Error::Program { program, cause },
    }
}
