//! The crate `rankwire-c`: this interface within a Rust program, for the C libraries that it links.
//!
//! The program itself defines MPI's symbols, which so come before those of any `libmpi`. Both languages then
//! work on one engine.

use std::error::Error;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};

use rankwire::__private::{self as rust, Foreign, Origin, Watched, core_of, from_core};
use rankwire::op::DynamicOp;
use rankwire::{Communicator, Data, Datatype, Group, Message, Result, Status};
use rankwire_engine::Pollers;
use rankwire_mpi::coll::Items;
use rankwire_mpi::group::Likeness;
use rankwire_mpi::request::{Completion, Promise, Request as Activity, until};
use rankwire_mpi::{Class, error};

use crate::api::startup::{finalize_with, init_with};
use crate::objects::comm::{CommObject, extras};
use crate::objects::datatype::{self, TypeObject};
use crate::objects::errhandler::Handler;
use crate::objects::op::{Op, UserOp};
use crate::objects::recipe::{Ingredient, Recipe};
use crate::objects::request::{Look, Request, Site, State};
use crate::objects::{COMMS, GROUPS, MESSAGES, OPS, TYPES};
use crate::roles::{self, Arg, Hints};
use crate::{abi, process, recorder};

/// A handle as C holds it, such as an `MPI_Comm`.
#[cfg(mpi_abi = "mpich")]
pub type Raw = std::ffi::c_int;
/// A handle as C holds it, such as an `MPI_Comm`.
#[cfg(not(mpi_abi = "mpich"))]
pub type Raw = *mut c_void;

/// The C interface, while it is initialised.
#[derive(Debug)]
pub struct C(());

/// A communicator, group, datatype or operation as C knows it. Dropping it frees the handle, which C must not do.
#[derive(Debug)]
pub struct Handle<'c>(u32, PhantomData<&'c C>);

fn outward(handle: u32) -> Raw {
    abi::outward(handle) as Raw
}

/// # Safety
/// Here and in the methods that take a handle: it is null, or one that C has been given. It may have been freed.
unsafe fn inward(handle: Raw) -> Arg {
    // SAFETY: passed on from the caller.
    Arg { value: unsafe { abi::inward(handle as u64) }.into(), name: "handle" }
}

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

    /// The same communicator for Rust, of an `MPI_Comm`. Like a group, datatype or operation, it stays usable if C frees
    /// the handle.
    ///
    /// # Safety
    /// C has been given the handle. No two threads make collective calls on it at once, through this value and through
    /// any other for it.
    pub unsafe fn communicator(&self, handle: Raw) -> Result<Communicator> {
        // SAFETY: passed on from the caller.
        unsafe { Ok(from_core(roles::comm(inward(handle))?.core.clone())) }
    }

    /// Its `MPI_Group`.
    pub fn group_handle(&self, group: &Group) -> Result<Handle<'_>> {
        let handle =
            if group.size() == 0 { abi::MPI_GROUP_EMPTY } else { GROUPS.insert(rust::group_core(group))? };
        Ok(Handle(handle, PhantomData))
    }

    /// The group of an `MPI_Group`.
    ///
    /// # Safety
    /// C has been given the handle.
    pub unsafe fn group(&self, handle: Raw) -> Result<Group> {
        // SAFETY: passed on from the caller.
        let group = roles::group(unsafe { inward(handle) })?;
        Ok(rust::group_of((*group).clone(), process::runtime()?))
    }

    /// Its `MPI_Datatype`, which is committed. That of a number is predefined, such as `MPI_INT32_T`.
    pub fn datatype_handle(&self, datatype: &Datatype) -> Result<Handle<'_>> {
        Ok(Handle(type_handle(rust::datatype_core(datatype))?, PhantomData))
    }

    /// The datatype of an `MPI_Datatype`, which need not be committed.
    ///
    /// # Safety
    /// C has been given the handle.
    pub unsafe fn datatype(&self, handle: Raw) -> Result<Datatype> {
        // SAFETY: passed on from the caller.
        Ok(rust::datatype_of(roles::r#type(unsafe { inward(handle) })?.datatype.clone()))
    }

    /// Its `MPI_Op`. That of a predefined operation is predefined, and `And`, `Or` and `Xor` are the bitwise ones.
    pub fn op_handle(&self, op: impl Into<DynamicOp>) -> Result<Handle<'_>> {
        let bind = match rust::op_origin(&op.into()) {
            Origin::Function(bind) => bind.clone(),
            Origin::Predefined(operator) => {
                let handle = abi::constant(operator.name()).expect("every ABI has them all");
                return Ok(Handle(handle as u32, PhantomData));
            }
        };
        let function = Arc::new(move |left, right, count, handle| {
            let item = &datatype::find(handle).expect("a reduction holds its datatype").datatype;
            // SAFETY: the core gives `count` items on each side.
            let [left, right] = [left, right].map(|base| unsafe { Items::new(base, count, item.clone()) });
            bind(item).expect("a function takes any datatype while the job runs").apply(&left, &right);
        });
        Ok(Handle(
            OPS.insert(UserOp { function, longest: isize::MAX as usize, commutes: false })?,
            PhantomData,
        ))
    }

    /// The operation of an `MPI_Op`.
    ///
    /// # Safety
    /// C has been given the handle. Its function may run on any thread, and keeps within the items of each datatype that
    /// it is used on.
    pub unsafe fn op(&self, handle: Raw) -> Result<DynamicOp> {
        // SAFETY: passed on from the caller.
        let function = match roles::op(unsafe { inward(handle) })? {
            Op::Predefined(operator) => return Ok(rust::predefined_op(operator)),
            Op::User(op) => UserOp::clone(&op),
        };
        let bind = move |item: &_| {
            let handle = Handle(type_handle(item)?, PhantomData);
            let object =
                datatype::find(handle.0).ok_or_else(|| error!(Type, "C has no datatype for {item:?}"))?;
            Ok(function.bind(&object))
        };
        // SAFETY: passed on from the caller.
        Ok(unsafe { rust::op_of(bind) })
    }

    /// An `MPI_Request` that ends with a `Request` or a `ScopedRequest`, and has its status. C completes or frees it, but
    /// cannot cancel it. The Rust request keeps the buffers, and gives them back from its own `wait`.
    pub fn request_handle(&self, request: &impl Watched) -> Result<Raw> {
        let (lane, end) = request.watch();
        let promise = Promise::spawn_for(Pollers::Callers, lane, async move {
            until(|| end().is_some()).await;
            end().expect("it has ended")
        });
        Ok(outward(Request::started(Site { lane, owner: abi::MPI_COMM_NULL }, Activity::Task(promise))?.0))
    }

    /// Takes over an active `MPI_Request`, and keeps `buffers` until that has ended. Its status counts bytes. If the
    /// result is dropped, the call runs on. A persistent request is C's again after that one round.
    ///
    /// # Safety
    /// C has been given the handle, and does not use it meanwhile. The call ends before [`share`] does. Its memory is
    /// not used until then, does not move with `buffers`, and is left with valid values.
    pub unsafe fn request<B: Send + Sync + 'static>(
        &self,
        handle: Raw,
        buffers: B,
    ) -> Result<rankwire::Request<(B, Status)>> {
        // SAFETY: passed on from the caller.
        let request = roles::request(unsafe { inward(handle) })?;
        let lane = match request.look(Look::Peek)? {
            State::Inactive => {
                return Err(error!(Request, "handle is a request that is null or not active").into());
            }
            State::Pending(lane) => lane,
            State::Complete { .. } => Site::of_process()?.lane,
        };
        // SAFETY: passed on from the caller.
        Ok(unsafe { rust::request_of(lane, request, buffers) })
    }

    /// Its `MPI_Message`, which C must receive.
    pub fn message_handle(&self, message: Message) -> Result<Raw> {
        let (lane, claim) = rust::message_core(message);
        Ok(outward(MESSAGES.insert((Site { lane, owner: abi::MPI_COMM_NULL }, Mutex::new(Some(claim))))?))
    }

    /// What an `MPI_Status` says of a message, as items of `T`.
    ///
    /// # Safety
    /// It points to one that a receive or a probe has filled in.
    pub unsafe fn status<T: Data>(&self, status: *const c_void) -> Result<Status> {
        // SAFETY: passed on from the caller.
        let status = unsafe { status.cast::<abi::RawStatus>().read_unaligned() }.to_status();
        if status.source < 0 {
            return Err(error!(Arg, "status describes no message").into());
        }
        rust::status_of::<T>(&status)
    }
}

/// A derived type tells `MPI_Type_get_contents` that it is a resized struct of its numbers.
fn type_handle(item: &rankwire_datatype::Datatype) -> rankwire_mpi::Result<u32> {
    if let Some(named) = item.as_named() {
        return Ok(datatype::named(named).handle);
    }
    let (mut lengths, mut offsets, mut types, mut done) = (Vec::new(), Vec::new(), Vec::new(), 0);
    let Ok(()) = item.try_for_each_element::<std::convert::Infallible>(|named, count| {
        for (offset, bytes) in item.runs(done..done + count * named.size()) {
            lengths.push((bytes / named.size()) as i64);
            offsets.push(offset);
            types.push(datatype::named(named));
        }
        done += count * named.size();
        Ok(())
    });
    let members: Vec<_> = types.iter().map(|it| it.datatype.clone()).collect();
    let fields = rankwire_datatype::Datatype::structure(&lengths, &offsets, &members)?;
    let mut inner = Recipe::new(abi::MPI_COMBINER_STRUCT, item.size() > i32::MAX as usize);
    inner.counts(&[lengths.len() as i64]).counts(&lengths).extents(&offsets).types(&types);
    let mut recipe = Recipe::new(abi::MPI_COMBINER_RESIZED, false);
    recipe.extents(&[item.lb(), item.extent()]).types.push(Ingredient::Derived(fields, Arc::new(inner)));
    TYPES.insert(TypeObject::new(item.clone(), Some(Arc::new(recipe)), true))
}

unsafe extern "C" {
    /// Through the entry point, the checker and the recorder see a request end.
    fn PMPI_Wait(request: *mut abi::RawHandle, status: *mut abi::RawStatus) -> i32;
}

impl Foreign for Request {
    fn check(&self) -> Option<Completion> {
        let completion = match self.look(Look::Read) {
            Ok(State::Pending(_)) => return None,
            Ok(State::Complete { completion, .. }) => completion,
            Ok(State::Inactive) => return Some(Ok(()).into()),
            Err(error) => return Some(Err(error).into()),
        };
        // It is still active, and might yet write to its buffer.
        if completion.result.as_ref().is_err_and(|error| error.class == Class::ProcFailedPending) {
            Foreign::cancel(self);
            return None;
        }
        // SAFETY: both point to values of their types.
        unsafe { PMPI_Wait(&mut (abi::outward(self.0) as abi::RawHandle), &mut abi::RawStatus::default()) };
        Some(completion)
    }

    fn cancel(&self) -> bool {
        Request::cancel(*self).is_ok()
    }
}

impl Handle<'_> {
    /// What to pass to C.
    pub fn raw(&self) -> Raw {
        outward(self.0)
    }
}

impl Drop for Handle<'_> {
    fn drop(&mut self) {
        // A library's callback that fails has nobody to tell.
        if let Some(object) = COMMS.get(self.0) {
            let _ = object.extras.attributes.clear(self.0);
        }
        if let Some(object) = TYPES.get(self.0) {
            let _ = object.clear_attributes(self.0);
        }
        // No two tables have the same handle, and none has a predefined one.
        _ = COMMS.free(self.0) || GROUPS.free(self.0) || TYPES.free(self.0) || OPS.free(self.0);
    }
}
