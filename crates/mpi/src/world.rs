//! The world model: `MPI_COMM_WORLD`, and what `MPI_Init` and `MPI_Finalize` do on it.

use std::sync::Arc;

use crate::coll::LastBarrier;
use crate::comm_core::Route;
use crate::{Class, Comm, Group, Result, Runtime, processes, recovery, rma};

/// Call it once: a second world would share the first one's messages.
pub fn make_world(runtime: &'static Runtime) -> Arc<Comm> {
    Comm::new(runtime, Route::WORLD, runtime.world_group(), None, None)
}

/// A new communicator of this process alone.
pub fn make_self(runtime: &'static Runtime) -> Arc<Comm> {
    Comm::new(runtime, runtime.propose_route(), Group::range(runtime.me, 1), None, None)
}

/// Starts the world model. Returns the inter-communicator to those who spawned this job, if anyone did.
pub fn initialize(world: &Comm) -> Result<Option<Arc<Comm>>> {
    let runtime = world.runtime;
    runtime.enter(false)?;
    runtime
        .parent
        .as_ref()
        .map(|parent| processes::connect(world, 0, || Ok((parent.port.clone(), None))))
        .transpose()
}

/// Ends the world model. It returns once every rank has called it; until then we answer peers,
/// who may cancel or fetch.
pub fn finalize(world: &Comm) -> Result {
    let runtime = world.runtime;
    let meet = |step| {
        let barrier = (!runtime.engine.bulletin().survives_deaths()).then(|| world.run(&LastBarrier));
        let outcome =
            barrier.filter(|outcome| !outcome.as_ref().is_err_and(|error| error.class == Class::Revoked));
        outcome.unwrap_or_else(|| {
            recovery::meet_survivors(world, step);
            Ok(())
        })
    };
    // Afterwards nobody may be left to make room for what we have yet to send.
    runtime.engine.announce_parked();
    runtime.engine.flush();
    meet(1)?;
    if world.spans_cliques() || runtime.engine.may_move() {
        // A send and its receive may both have been freed, and no receiver can fetch across a network.
        runtime.engine.settle_far_rendezvous();
        meet(2)?;
    }
    let leftovers = runtime.check_leftovers();
    runtime.leave(false);
    rma::free_spares();
    leftovers
}
