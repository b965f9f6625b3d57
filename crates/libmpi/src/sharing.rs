//! The crate `rankwire-c`: this interface within a Rust program, for the C libraries that it links.
//!
//! The program itself defines MPICH's symbols, which so come before those of any `libmpi`. Both languages then
//! work on one engine.

use std::error::Error;
use std::ffi::c_int;
use std::marker::PhantomData;

use rankwire::__private::{core_of, from_core};
use rankwire::{Communicator, Result};
use rankwire_mpi::error;
use rankwire_mpi::group::Likeness;

use crate::api::startup::{finalize_with, init_with};
use crate::objects::COMMS;
use crate::objects::comm::{CommObject, extras};
use crate::objects::errhandler::Handler;
use crate::roles::{self, Arg, Hints};
use crate::{abi, process, recorder};

/// The C interface, while it is initialised.
#[derive(Debug)]
pub struct C(());

/// A communicator as C knows it. Dropping it frees the handle, which C must not do.
#[derive(Debug)]
pub struct Handle<'c>(u32, PhantomData<&'c C>);

/// Runs `body` with the C interface initialised, at `MPI_THREAD_MULTIPLE` and with `world` as `MPI_COMM_WORLD`.
///
/// Afterwards it is finalised, which calls the libraries' clean-up on `MPI_COMM_SELF`, and the Rust API goes on. As in C,
/// a process can do that once. If `body` fails, nothing is finalised, for the clean-up might wait for other ranks.
pub fn share<T>(
    world: &Communicator,
    body: impl FnOnce(&C) -> Result<T, Box<dyn Error>>,
) -> Result<T, Box<dyn Error>> {
    // SAFETY: here and below, only C calls on the core, and whoever calls C vouches for the order of collectives.
    let world = unsafe { core_of(world) }?;
    if world.is_inter() || world.group().compare(&world.runtime.world_group()) != Likeness::Identical {
        return Err(error!(Comm, "world must have all ranks of the job, in their order").into());
    }
    init_with(abi::MPI_THREAD_MULTIPLE, || {
        recorder::attach();
        process::adopt(world.runtime);
        Ok((None, world))
    })?;
    let value = body(&C(()))?;
    finalize_with(|_| Ok(Ok(())))?;
    Ok(value)
}

impl C {
    /// The same communicator for C, so that messages of the two languages match. It involves no other rank.
    pub fn handle(&self, communicator: &Communicator) -> Result<Handle<'_>> {
        // SAFETY: as above.
        let core = unsafe { core_of(communicator) }?;
        let extras = extras(Handler::initial(core.runtime.engine.settings()), &Hints::default());
        Ok(Handle(COMMS.insert(CommObject { core, extras })?, PhantomData))
    }

    /// The same communicator for Rust, of an `MPI_Comm`. It stays usable if C frees the handle.
    ///
    /// # Safety
    /// No two threads make collective calls on it at once, through this value and through any other for it.
    pub unsafe fn communicator(&self, handle: c_int) -> Result<Communicator> {
        let object = roles::comm(Arg { value: handle.into(), name: "handle" })?;
        // SAFETY: passed on from the caller.
        Ok(unsafe { from_core(object.core.clone()) })
    }
}

impl Handle<'_> {
    /// The `MPI_Comm`, in MPICH's ABI.
    pub fn raw(&self) -> c_int {
        self.0 as c_int
    }
}

impl Drop for Handle<'_> {
    fn drop(&mut self) {
        if let Some(object) = COMMS.get(self.0) {
            // A library's callback that fails has nobody to tell.
            let _ = object.extras.attributes.clear(self.0);
            COMMS.free(self.0);
        }
    }
}
