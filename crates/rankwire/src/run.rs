//! A program as one rank of a job.

use std::error::Error;
use std::sync::Mutex;

use rankwire_mpi::world;
use rankwire_sys::host;
use rankwire_sys::mutex::lock;

use crate::error::error;
use crate::recording::call;
use crate::{Communicator, Result, job};

static PARENT: Mutex<Option<Communicator>> = Mutex::new(None);

/// Runs `rank` with the world that a launcher has started, or else with a world of one.
///
/// It returns once `rank` has returned on every rank. If `rank` returns an error, or any thread panics
/// meanwhile, the message is printed with the rank's number and the whole job ends.
///
/// ```
/// let size = rankwire::run(|world| Ok(world.size()))?;
/// assert_eq!(size, 1);
/// # Ok::<(), rankwire::Error>(())
/// ```
///
/// # Errors
/// If the process cannot join its job, or has been a rank before. And if a job that it has spawned fails:
/// it waits for those at its end.
pub fn run<T>(rank: impl FnOnce(&Communicator) -> Result<T, Box<dyn Error>>) -> Result<T> {
    job::ensure_first_time()?;
    let (runtime, start) = job::enter(|| call!("run", None))?;
    let world = Communicator::new(world::make_world(runtime));
    *lock(&PARENT) = world::initialize(world.core()?)?.map(Communicator::new);
    drop(start);
    let value = job::or_fail(runtime, || rank(&world));
    let mut end = call!("the end of run", None);
    world::finalize(world.core()?)?;
    end.met(&world.core, None, None);
    end.note(|call| call.finalized());
    drop(end);
    job::leave();
    // After a session there may be another, so the process leaves its job only when it exits.
    if !runtime.has_had_sessions()
        && let Some(status) = job::sign_off()?
    {
        return Err(error!(Spawn, "a job that this rank has spawned has failed with status {status}"));
    }
    Ok(value)
}

/// The inter-communicator to the ranks that have [spawned](Communicator::spawn) this job. It is `None` if none have, and
/// after the first call.
pub fn take_parent() -> Option<Communicator> {
    lock(&PARENT).take()
}

/// The name of this rank's host.
pub fn host_name() -> String {
    host::name()
}
