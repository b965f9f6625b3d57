//! A program as one rank of a job.

use std::error::Error;

use rankwire_mpi::{Runtime, recorder, world};

use crate::recording::call;
use crate::{Communicator, Result, job};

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
/// If the process cannot join its job, or has been a rank before.
pub fn run<T>(rank: impl FnOnce(&Communicator) -> Result<T, Box<dyn Error>>) -> Result<T> {
    job::ensure_first_time()?;
    if recorder::attach() {
        job::mark_recorded();
    }
    let start = call!("run", None);
    let runtime = Runtime::start()?;
    job::end_job_on_panic(runtime);
    let world = Communicator::new(world::make_world(runtime));
    world::initialize(world.core()?)?;
    drop(start);
    let value = job::without_unwinding(runtime, || rank(&world))
        .unwrap_or_else(|error| job::fail(runtime, 1, format_args!("failed: {error}")));
    let mut end = call!("the end of run", None);
    world::finalize(world.core()?)?;
    end.met(&world.core, None, None);
    end.note(|call| call.finalized());
    drop(end);
    job::mark_ended();
    runtime.sign_off()?;
    Ok(value)
}
