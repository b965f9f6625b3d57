//! Synchronisation.

use rankwire_mpi::rma::Lock;
use rankwire_mpi::{Result, ensure, error};

use crate::abi::{
    self, MPI_MODE_NOCHECK, MPI_MODE_NOPRECEDE, MPI_MODE_NOPUT, MPI_MODE_NOSTORE, MPI_MODE_NOSUCCEED,
};
use crate::roles::*;

/// Whether the assertions lack that one. The call takes the `others` too.
fn lacks(assert: Int, mode: i32, others: i32) -> Result<bool> {
    ensure!(
        assert & !(mode | others) == 0,
        Assert,
        "assert is {assert}, which is not made of this call's assertions"
    );
    Ok(assert & mode == 0)
}

pub fn MPI_Win_fence(assert: Int, win: Win) -> Result {
    win.fence(lacks(assert, MPI_MODE_NOSUCCEED, MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE)?)
}

pub fn MPI_Win_post(group: Group, assert: Int, win: Win) -> Result {
    win.post(&group, lacks(assert, MPI_MODE_NOCHECK, MPI_MODE_NOSTORE | MPI_MODE_NOPUT)?)
}

pub fn MPI_Win_start(group: Group, assert: Int, win: Win) -> Result {
    win.start(&group, lacks(assert, MPI_MODE_NOCHECK, 0)?)
}

pub fn MPI_Win_complete(win: Win) -> Result {
    win.complete()
}

pub fn MPI_Win_wait(win: Win) -> Result {
    win.wait()
}

pub fn MPI_Win_test(win: Win, flag: Out<Flag>) -> Result {
    flag.set(win.test()?)
}

pub fn MPI_Win_lock(lock_type: Int, rank: Target, assert: Int, win: Win) -> Result {
    let lock = match lock_type {
        abi::MPI_LOCK_SHARED => Lock::Shared,
        abi::MPI_LOCK_EXCLUSIVE => Lock::Exclusive,
        _ => {
            return Err(error!(
                Locktype,
                "lock_type is {lock_type}, not MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE"
            ));
        }
    };
    let is_checked = lacks(assert, MPI_MODE_NOCHECK, 0)?;
    rank.map_or(Ok(()), |rank| win.lock(rank, lock, is_checked))
}

pub fn MPI_Win_unlock(rank: Target, win: Win) -> Result {
    rank.map_or(Ok(()), |rank| win.unlock(rank))
}

pub fn MPI_Win_lock_all(assert: Int, win: Win) -> Result {
    win.lock_all(lacks(assert, MPI_MODE_NOCHECK, 0)?)
}

pub fn MPI_Win_unlock_all(win: Win) -> Result {
    win.unlock_all()
}

#[inline(always)]
pub fn MPI_Win_flush(rank: Target, win: Win) -> Result {
    if rank.is_some() { win.flush(rank, false) } else { Ok(()) }
}

pub fn MPI_Win_flush_local(rank: Target, win: Win) -> Result {
    if rank.is_some() { win.flush(rank, true) } else { Ok(()) }
}

pub fn MPI_Win_flush_all(win: Win) -> Result {
    win.flush(None, false)
}

pub fn MPI_Win_flush_local_all(win: Win) -> Result {
    win.flush(None, true)
}

pub fn MPI_Win_sync(win: Win) -> Result {
    win.sync()
}
