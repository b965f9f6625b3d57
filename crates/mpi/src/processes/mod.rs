//! Starting other jobs, and connecting to them.
//!
//! Every way to meet comes down to one stream between two leaders, over which they agree on a key and
//! trade descriptions of their groups. From then on the ranks dial each other as they need to.
//!
//! Each way is collective. Its closure runs at the root alone, and gives the arguments that count only there.

mod conversation;
mod port;
mod port_name;
mod spawn;

use std::os::fd::RawFd;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use conversation::{Conversation, Meeting};
pub use port::Port;
use rankwire_engine::Pollers;
use rankwire_sys::socket::Socket;
pub use spawn::Program;

use crate::coll::Barrier;
use crate::constructors::{Bridge, link};
use crate::request::until;
use crate::runtime::Key;
use crate::{Comm, Result, checkpoint_gate, error};

fn meet_job(comm: &Comm, root: usize, meet: impl FnOnce() -> Result<Meeting>) -> Result<Arc<Comm>> {
    let _hindrance = checkpoint_gate::hinder("is meeting another job");
    link(comm, root, || {
        let (talk, seal) = meet()?;
        let broken = |cause| error!(Other, "the other side has broken off: {cause}");
        let swap = Box::new(move |ours: Vec<u64>| talk.trade(&ours).map_err(broken));
        Ok(Bridge { swap, ours: Key::Agreed(seal.clone()), theirs: Key::Agreed(seal) })
    })
}

pub fn accept(comm: &Comm, root: usize, port: impl FnOnce() -> Result<Arc<Port>>) -> Result<Arc<Comm>> {
    meet_job(comm, root, || port()?.accept(comm.lane, || Ok(())))
}

/// The arguments are a port's name, and how long to wait for its owner to accept.
pub fn connect(
    comm: &Comm,
    root: usize,
    arguments: impl FnOnce() -> Result<(String, Option<Duration>)>,
) -> Result<Arc<Comm>> {
    meet_job(comm, root, || {
        let (name, patience) = arguments()?;
        port::connect(comm.lane, &name, patience)
    })
}

pub fn spawn(comm: &Comm, root: usize, programs: impl FnOnce() -> Result<Vec<Program>>) -> Result<Arc<Comm>> {
    meet_job(comm, root, || {
        let programs = programs()?;
        spawn::spawn(comm.runtime, comm.lane, (spawn::own_launcher()?, comm.runtime.universe()), &programs)
    })
}

/// The same with no universe. The arguments are a command that stands in for mpiexec, and the programs.
pub fn spawn_by(
    comm: &Comm,
    root: usize,
    arguments: impl FnOnce() -> Result<(Command, Vec<Program>)>,
) -> Result<Arc<Comm>> {
    meet_job(comm, root, || {
        let (launcher, programs) = arguments()?;
        spawn::spawn(comm.runtime, comm.lane, (launcher, None), &programs)
    })
}

/// Joins the process at the other end of a socket. This communicator must be of one process.
pub fn join(comm: &Comm, socket: RawFd) -> Result<Arc<Comm>> {
    let failed = |cause| error!(Arg, "fd is {socket}, over which no MPI process can be reached: {cause}");
    meet_job(comm, 0, || {
        let talk = Socket::copy_of(socket).and_then(|socket| Conversation::between_equals(socket, comm.lane));
        talk.and_then(|talk| talk.agree_on_seal(&[])).map_err(failed)
    })
}

/// What must happen before a communicator is dropped, for its two ends to be independent afterwards.
/// `owner` is that of its sends and receives.
pub fn disconnect(comm: &Comm, owner: u32) -> Result {
    comm.send_buffer.detach(comm.lane);
    comm.lane.see_through(owner);
    comm.run(&Barrier)?;
    comm.lane.see_through(owner);
    Ok(())
}

/// What must happen instead if it is only freed: other jobs stay within reach until its operations end.
pub fn linger(comm: &Arc<Comm>, owner: u32) {
    if comm.spans_jobs() {
        let comm = comm.clone();
        comm.lane.spawn(Pollers::Callers, until(move || !comm.lane.is_busy_for(owner)));
    }
}

#[cfg(test)]
mod tests;
