//! Communicators.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use rankwire_mpi::{Comm, Info};

use super::errhandler::Handler;
use super::extras::Extras;
use super::request::Site;
use super::{COMMS, memory_kinds};
use crate::abi::{MPI_COMM_NULL, MPI_COMM_SELF, MPI_COMM_WORLD};
use crate::table::{Ref, lock};

/// The handle that `MPI_Comm_get_parent` gives.
pub static PARENT: AtomicU32 = AtomicU32::new(MPI_COMM_NULL);

/// The extras of the communicators that `MPI_Comm_idup` has yet to finish.
pub static UNFINISHED: Mutex<BTreeMap<u32, Extras>> = Mutex::new(BTreeMap::new());

/// The assertions are accepted and reported, but nothing is faster for them.
const HINTS: [(&str, &str); 5] = [
    ("mpi_assert_no_any_tag", "false"),
    ("mpi_assert_no_any_source", "false"),
    ("mpi_assert_exact_length", "false"),
    ("mpi_assert_allow_overtaking", "false"),
    ("mpi_assert_strict_persistent_collective_ordering", "false"),
];

pub struct CommObject {
    pub core: Arc<Comm>,
    pub extras: Extras,
}

impl Deref for CommObject {
    type Target = Comm;

    #[inline(always)]
    fn deref(&self) -> &Comm {
        &self.core
    }
}

/// An object that requests are started on.
pub trait HasSite {
    fn site(&self) -> Site;
}

impl HasSite for Ref<CommObject> {
    #[inline(always)]
    fn site(&self) -> Site {
        Site { lane: self.lane(), owner: self.handle }
    }
}

/// The extras that a new communicator starts with.
pub fn extras(handler: Option<Handler>, hints: &Info) -> Extras {
    let extras = Extras::new(handler, Info::default());
    if hints.iter().len() > 0 {
        memory_kinds::update(&mut known_hints(&extras), hints);
    }
    extras
}

/// They are filled in on first use, which for most communicators never comes.
pub fn known_hints(extras: &Extras) -> MutexGuard<'_, Info> {
    let mut known = lock(&extras.hints);
    if known.iter().len() == 0 {
        *known = HINTS.into_iter().collect();
    }
    known
}

/// `MPI_COMM_WORLD` and `MPI_COMM_SELF`: pointers into `KEPT`, or null while MPI is not running.
static PREDEFINED: [AtomicPtr<CommObject>; 2] = [const { AtomicPtr::new(ptr::null_mut()) }; 2];
/// They are never dropped, since references to them are not counted. Here no leak checker takes them for lost.
static KEPT: [OnceLock<CommObject>; 2] = [const { OnceLock::new() }; 2];

pub fn set_predefined(handle: u32, comm: Option<CommObject>) {
    let index = (handle - MPI_COMM_WORLD) as usize;
    let object = comm.map_or(ptr::null(), |comm| ptr::from_ref(KEPT[index].get_or_init(|| comm)));
    PREDEFINED[index].store(object.cast_mut(), Ordering::Release);
}

/// The handle is one of the two.
#[inline(always)]
pub fn predefined(handle: u32) -> Option<&'static CommObject> {
    // SAFETY: it acquires the object that `set_predefined` released, which is never dropped.
    unsafe { PREDEFINED[(handle - MPI_COMM_WORLD) as usize].load(Ordering::Acquire).as_ref() }
}

#[inline(always)]
pub fn find(handle: u32) -> Option<Ref<CommObject>> {
    match handle {
        MPI_COMM_WORLD | MPI_COMM_SELF => Some(Ref::predefined(handle, predefined(handle)?)),
        _ => COMMS.get(handle),
    }
}
