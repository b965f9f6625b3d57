//! The tool interface, `MPI_T`. It works at any time, before `MPI_Init` too.

pub mod categories;
pub mod controls;
pub mod counters;
pub mod enumerations;
pub mod events;

use std::sync::atomic::Ordering;

use rankwire_mpi::Result;

use super::startup::THREAD_LEVELS;
use crate::roles::*;
use crate::{abi, listeners};

/// The entry that a tool's index names.
fn entry<T>(list: &[T], index: Int) -> Result<&T> {
    list.get(index as usize).ok_or_else(|| tool_error(abi::MPI_T_ERR_INVALID_INDEX))
}

fn give_index(found: Option<usize>, index: Out<Size>) -> Result {
    index.set(found.ok_or_else(|| tool_error(abi::MPI_T_ERR_INVALID_NAME))?)
}

fn store(buf: Address, value: &[u8]) -> Result {
    buf.bytes(value.len()).map(|buffer| buffer.unpack(0, value))
}

fn load<const LEN: usize>(buf: ConstAddress) -> Result<[u8; LEN]> {
    let mut value = [0; LEN];
    buf.bytes(LEN)?.pack(0, &mut value);
    Ok(value)
}

fn bad_handle() -> rankwire_mpi::Error {
    tool_error(abi::MPI_T_ERR_INVALID_HANDLE)
}

pub fn MPI_T_init_thread(required: Int, provided: Out<Int>) -> Result {
    if THREAD_LEVELS.iter().all(|&(level, _)| level != required) {
        return Err(tool_error(abi::MPI_T_ERR_INVALID));
    }
    TOOL_USERS.fetch_add(1, Ordering::Relaxed);
    provided.set(required)
}

pub fn MPI_T_finalize() -> Result {
    let before = TOOL_USERS.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |users| users.checked_sub(1));
    if before.map_err(|_| tool_error(abi::MPI_T_ERR_NOT_INITIALIZED))? == 1 {
        listeners::forget_all();
    }
    Ok(())
}
