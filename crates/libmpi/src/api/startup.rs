//! Starting and ending MPI.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rankwire_mpi::{Result, ensure, error, world};
use rankwire_settings::Errhandler;

use crate::objects::comm::{self, CommObject, PARENT, extras};
use crate::objects::errhandler::Handler;
use crate::objects::{COMMS, ENVIRONMENT, datatype};
use crate::process::{self, FINALIZED, INITIALIZED, IS_MAIN_THREAD, Initialized};
use crate::roles::{self, *};
use crate::table::lock;
use crate::{abi, raise};

type Core = Arc<rankwire_mpi::Comm>;

pub(super) const THREAD_LEVELS: [(i32, &str); 4] = [
    (abi::MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"),
    (abi::MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"),
    (abi::MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"),
    (abi::MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"),
];

/// Any level is granted as asked. The library is safe for threads at all of them.
fn init(thread_level: i32) -> Result {
    init_with(thread_level, || {
        let world = world::make_world(process::start()?);
        Ok((world::initialize(&world)?, world))
    })
}

/// `start` gives the parent, if there is one, and the world.
pub fn init_with(thread_level: i32, start: impl FnOnce() -> Result<(Option<Core>, Core)>) -> Result {
    let level = THREAD_LEVELS.iter().find(|(level, _)| *level == thread_level);
    let (_, level_name) =
        level.ok_or_else(|| error!(Arg, "required is {thread_level}, which is not a thread level"))?;
    ensure!(INITIALIZED.get().is_none(), Other, "MPI has been initialised before");
    let (parent, world) = start()?;
    let runtime = world.runtime;
    let named = |name: &str, core: Core| {
        let extras = extras(None, &Hints::default());
        extras.set_name(name.as_ref());
        core.set_name(name.as_ref());
        Handler::initial(runtime.engine.settings())
            .into_iter()
            .for_each(|handler| extras.set_handler(handler));
        CommObject { core, extras }
    };
    if let Some(parent) = parent {
        PARENT.store(COMMS.insert(named("MPI_COMM_PARENT", parent))?, Ordering::Relaxed);
    }
    comm::set_predefined(abi::MPI_COMM_WORLD, Some(named("MPI_COMM_WORLD", world)));
    comm::set_predefined(abi::MPI_COMM_SELF, Some(named("MPI_COMM_SELF", world::make_self(runtime))));
    crate::shortcuts::look_up_world();
    if thread_level == abi::MPI_THREAD_MULTIPLE {
        runtime.expect_threads();
    } else if thread_level != abi::MPI_THREAD_SERIALIZED {
        runtime.engine.threads.funnel_through_this_one();
    }
    lock(&ENVIRONMENT).set("thread_level", level_name);
    let errhandler = Errhandler::NAMES[runtime.engine.settings().initial_errhandler as usize];
    lock(&ENVIRONMENT).set("mpi_initial_errhandler", errhandler);
    IS_MAIN_THREAD.set(true);
    INITIALIZED.get_or_init(|| Initialized { thread_level });
    Ok(())
}

pub fn MPI_Init(_argc: UnusedArgc, _argv: UnusedArgv) -> Result {
    init(abi::MPI_THREAD_SINGLE)
}

pub fn MPI_Init_thread(_argc: UnusedArgc, _argv: UnusedArgv, required: Int, provided: Maybe<Int>) -> Result {
    init(required)?;
    let is_strict = process::runtime()?.engine.settings().strict;
    ensure!(provided.0.is_some() || !is_strict, Arg, "provided is NULL");
    provided.set(required)
}

pub fn MPI_Finalize() -> Result {
    finalize_with(|world| {
        let outcome = world::finalize(world);
        rankwire_gpu::finish();
        process::sign_off(world.runtime).map(|()| outcome)
    })
}

/// `end` gives the outcome of ending the world, unless this process could not leave its job.
pub fn finalize_with(end: impl FnOnce(&rankwire_mpi::Comm) -> Result<Result>) -> Result {
    let find = |handle: u32| roles::comm(Arg { value: handle.into(), name: "comm" });
    let (own, world) = (find(abi::MPI_COMM_SELF)?, find(abi::MPI_COMM_WORLD)?);
    rankwire_mpi::stream::finish_all(world.lane());
    // Libraries clean up in these callbacks, so MPI must still work in them.
    for comm in [&own, &world] {
        comm.extras.attributes.clear(comm.handle).map_err(|error| error.with_owner(comm.handle))?;
    }
    datatype::named_in_use().try_for_each(|named| named.clear_attributes(named.handle))?;
    for room in [&own.send_buffer, &world.send_buffer, &world.runtime.send_buffer] {
        room.detach(world.lane());
    }
    super::extensions::progress::finish_tasks(world.lane());
    let outcome = end(&world)?;
    FINALIZED.store(true, Ordering::Relaxed);
    // The world's handler is still needed for it.
    outcome.map_err(|error| error.with_owner(world.handle))?;
    [own, world].into_iter().for_each(|comm| comm::set_predefined(comm.handle, None));
    crate::shortcuts::look_up_world();
    Ok(())
}

#[inline(always)]
pub fn MPI_Initialized(flag: Out<Flag>) -> Result {
    flag.set(INITIALIZED.get().is_some())
}

#[inline(always)]
pub fn MPI_Finalized(flag: Out<Flag>) -> Result {
    flag.set(FINALIZED.load(Ordering::Relaxed))
}

pub fn MPI_Query_thread(provided: Out<Int>) -> Result {
    provided.set(INITIALIZED.get().ok_or_else(process::not_running)?.thread_level)
}

pub fn MPI_Is_thread_main(flag: Out<Flag>) -> Result {
    INITIALIZED.get().ok_or_else(process::not_running)?;
    flag.set(IS_MAIN_THREAD.get())
}

/// It ends the whole job, whatever the communicator.
pub fn MPI_Abort(_comm: RawComm, errorcode: Int) -> Result {
    raise::abort(errorcode)
}
