//! The shortcuts of calls that involve no other process.

use rankwire_mpi::{Comm, Result};

use super::{DONE, LONGEST, aside, is_host_within, is_special, plain, world};
use crate::abi::{MPI_COMM_SELF, MPI_COMM_WORLD, RawHandle};
use crate::objects::comm::{self, CommObject};
use crate::objects::{COMMS, TYPES, datatype};
use crate::recorder;

#[inline(always)]
fn peek_comm<T>(comm: u32, look: impl FnOnce(&CommObject) -> Option<T>) -> Option<T> {
    match comm {
        MPI_COMM_WORLD | MPI_COMM_SELF => look(world().and(comm::predefined(comm))?),
        _ => COMMS.peek(comm, look),
    }
}

#[inline(always)]
fn ask_comm<T>(comm: RawHandle, question: impl FnOnce(&Comm) -> T) -> Option<T> {
    if comm as u32 == MPI_COMM_WORLD {
        return world().map(question);
    }
    aside();
    peek_comm(comm as u32, |comm| Some(question(comm)))
}

#[inline(always)]
unsafe fn answer<T>(place: *mut T, value: T) -> Option<Result> {
    // SAFETY: the contract.
    *unsafe { place.as_mut() }? = value;
    DONE
}

#[inline(always)]
pub unsafe fn MPI_Comm_rank(comm: RawHandle, rank: *mut i32) -> Option<Result> {
    // SAFETY: the contract.
    unsafe { answer(rank, ask_comm(comm, |comm| comm.rank() as i32)?) }
}

#[inline(always)]
pub unsafe fn MPI_Comm_size(comm: RawHandle, size: *mut i32) -> Option<Result> {
    // SAFETY: the contract.
    unsafe { answer(size, ask_comm(comm, |comm| comm.size() as i32)?) }
}

#[inline(always)]
pub unsafe fn MPI_Type_size(datatype: RawHandle, size: *mut i32) -> Option<Result> {
    let bytes = match datatype::dense(datatype as u32) {
        Some(_) if recorder::is_on() => return None,
        Some(dense) => dense.size as i32,
        None => {
            aside();
            let handle = Some(datatype as u32).filter(|&handle| TYPES.has_kind_of(handle))?;
            TYPES.peek(handle, |derived| derived.datatype.size().try_into().ok())?
        }
    };
    // SAFETY: the contract.
    unsafe { answer(size, bytes) }
}

/// An attribute that is set keeps its key alive, and that was checked when it was set.
#[inline(always)]
pub unsafe fn MPI_Comm_get_attr(comm: RawHandle, key: i32, value: *mut u8, flag: *mut i32) -> Option<Result> {
    let found = peek_comm(comm as u32, |comm| comm.extras.attributes.get_if_cached(key as u32))?;
    // SAFETY: the contract.
    let (value, flag) = unsafe { (value.cast::<usize>().as_mut()?, flag.as_mut()?) };
    (*value, *flag) = (found, 1);
    DONE
}

/// The address of the next `len` bytes of a packed buffer of that size. It moves the position past them.
#[inline(always)]
unsafe fn take<const LOOKS: bool>(
    packed: *mut u8,
    size: i32,
    position: *mut i32,
    len: usize,
) -> Option<*mut u8> {
    // SAFETY: the contract.
    let position = unsafe { position.as_mut() }?;
    // A negative position is beyond any size.
    let start = *position as u32 as usize;
    if is_special(packed)
        || (start + len) as i64 > size.into()
        || !is_host_within::<LOOKS>(LONGEST, packed, len)
    {
        return None;
    }
    *position = (start + len) as i32;
    Some(packed.wrapping_add(start))
}

#[inline(always)]
pub unsafe fn MPI_Pack<const LOOKS: bool>(
    inbuf: *mut u8,
    incount: i32,
    datatype: RawHandle,
    outbuf: *mut u8,
    outsize: i32,
    position: *mut i32,
    comm: RawHandle,
) -> Option<Result> {
    ask_comm(comm, |_| ())?;
    // SAFETY: the contract.
    unsafe {
        let data = plain::<LOOKS>(inbuf, incount, datatype, LONGEST)?;
        data.pack_raw(0, take::<LOOKS>(outbuf, outsize, position, data.len())?, data.len());
    }
    DONE
}

#[inline(always)]
pub unsafe fn MPI_Unpack<const LOOKS: bool>(
    inbuf: *mut u8,
    insize: i32,
    position: *mut i32,
    outbuf: *mut u8,
    outcount: i32,
    datatype: RawHandle,
    comm: RawHandle,
) -> Option<Result> {
    ask_comm(comm, |_| ())?;
    // SAFETY: the contract.
    unsafe {
        let room = plain::<LOOKS>(outbuf, outcount, datatype, LONGEST)?;
        room.unpack_raw(0, take::<LOOKS>(inbuf, insize, position, room.len())?, room.len());
    }
    DONE
}
