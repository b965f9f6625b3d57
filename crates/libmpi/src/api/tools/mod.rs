//! The tool interface, `MPI_T`. It works at any time, before `MPI_Init` too.

pub mod categories;
pub mod controls;
pub mod counters;
pub mod events;

use std::sync::atomic::Ordering;

use rankwire_mpi::Result;

use super::startup::THREAD_LEVELS;
use crate::abi;
use crate::roles::*;

/// The entry that a tool's index names.
fn entry<T>(list: &[T], index: Int) -> Result<&T> {
    list.get(index as usize).ok_or_else(|| tool_error(abi::MPI_T_ERR_INVALID_INDEX))
}

fn give_index(found: Option<usize>, index: Out<Size>) -> Result {
    index.set(found.ok_or_else(|| tool_error(abi::MPI_T_ERR_INVALID_NAME))?)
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
    before.map(drop).map_err(|_| tool_error(abi::MPI_T_ERR_NOT_INITIALIZED))
}
