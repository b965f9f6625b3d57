//! Starts the ranks, each with its descriptors, variables and CPUs.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use mio::{Interest, Registry, Token};
use rankwire_pmi::{FD_VARIABLE, RANK_VARIABLE, SIZE_VARIABLE, Server};
use rankwire_sys::control::{self, Control};
use rankwire_sys::cpu;
use rankwire_sys::process::{Program, Spawner};

use super::ranks::Ranks;
use crate::error::Error;
use crate::output::Output;
use crate::placement::Placement;
use crate::plan::{self, App, LOCAL_RANK_VARIABLE, LOCAL_SIZE_VARIABLE, Plan};

/// We keep a socket and two pipes for each rank, and a few descriptors of our own.
const DESCRIPTORS_PER_RANK: u64 = 3;
const OWN_DESCRIPTORS: u64 = 24;

pub struct Started {
    pub ranks: Ranks,
    pub output: Output,
    pub control: Control,
    pub placement: Placement,
}

/// Registers each rank's socket with the rank as its token.
pub fn start(plan: &Plan, registry: &Registry) -> Result<Started, Error> {
    let mut spawner = Spawner::new()?;
    let (size, limit) = (plan.ranks(), spawner.descriptor_limit());
    let needed = size as u64 * DESCRIPTORS_PER_RANK + OWN_DESCRIPTORS;
    if needed > limit {
        return Err(Error::TooManyRanks { ranks: size, needed, limit });
    }

    let (appnums, cores) = (plan.appnums(), cpu::usable_cores());
    let control = Control::create(size, cores)?;
    let no_input = File::open("/dev/null")?;
    // Each rank's socket takes over this number, which is low enough for `select` and for the rank's
    // own limit, and which no descriptor of the user's can have.
    let pmi_number = no_input.as_raw_fd();
    let threads: Vec<_> = appnums.iter().map(|&appnum| plan.apps[appnum].threads).collect();
    let placement = Placement::new(plan.binding, &threads)?;
    let mut output = Output::new(plan.prepend_rank)?;
    let mut ranks =
        Ranks::new(Server::new(format!("job{}", std::process::id()), appnums.clone(), size.max(cores)));

    for (rank, app) in appnums.iter().map(|&appnum| &plan.apps[appnum]).enumerate() {
        let failed = |cause| Error::Rank { rank, cause };
        let (socket, ranks_socket) = connect(registry, rank).map_err(failed)?;
        let [stdout, stderr] = output.connect(rank).map_err(failed)?;
        let variables = identity(rank, size, pmi_number as usize, control.fd().as_raw_fd() as usize)?;
        let descriptors = [
            (no_input.as_fd(), 0),
            (stdout.as_fd(), 1),
            (stderr.as_fd(), 2),
            (ranks_socket.as_fd(), pmi_number),
            (control.fd(), control.fd().as_raw_fd()),
        ];
        let pid = spawner.spawn(&Program {
            path: &app.path,
            arguments: &app.arguments,
            environment: &app.environment.iter().chain(&variables).map(CString::as_c_str).collect::<Vec<_>>(),
            directory: app.directory.as_deref(),
            // Rank 0 keeps our standard input.
            descriptors: if rank == 0 { &descriptors[1..] } else { &descriptors },
            cpus: placement.cpus(rank),
        });
        ranks.push(pid.map_err(|cause| explain(cause, rank, app))?, socket);
    }
    Ok(Started { ranks, output, control, placement })
}

/// Our end of a rank's PMI connection, and the rank's.
fn connect(registry: &Registry, rank: usize) -> io::Result<(mio::net::UnixStream, OwnedFd)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let mut ours = mio::net::UnixStream::from_std(ours);
    registry.register(&mut ours, Token(rank), Interest::READABLE)?;
    Ok((ours, theirs.into()))
}

/// The variables that tell a rank who it is.
fn identity(rank: usize, size: usize, pmi_fd: usize, control_fd: usize) -> io::Result<Vec<CString>> {
    let variables = [
        (RANK_VARIABLE, rank),
        (SIZE_VARIABLE, size),
        (LOCAL_RANK_VARIABLE, rank),
        (LOCAL_SIZE_VARIABLE, size),
        (FD_VARIABLE, pmi_fd),
        (control::FD_VARIABLE, control_fd),
    ];
    variables.into_iter().map(|(name, number)| plan::entry(name, number.to_string())).collect()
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
