//! Roles that are statuses.

use rankwire_mpi::{Result, ensure};

use super::Arg;
use super::pointers::{not_null, null};
use crate::abi::{MPI_STATUS_IGNORE, RawStatus};

pub type Status = RawStatus;
pub type InOutStatus = &'static mut RawStatus;
/// Fortran's statuses are laid out like C's.
pub type FortranStatus = Status;
pub type F08Status = Status;
pub type OutFortranStatus = InOutStatus;
pub type OutF08Status = InOutStatus;

fn real<P>(pointer: Arg<*mut P>) -> Result<*mut RawStatus> {
    ensure!(pointer.value.addr() != MPI_STATUS_IGNORE as usize, Arg, "{} is MPI_STATUS_IGNORE", pointer.name);
    Ok(not_null(pointer)?.cast())
}

pub unsafe fn status<P>(pointer: Arg<*mut P>) -> Result<Status> {
    // SAFETY: the contract.
    Ok(unsafe { real(pointer)?.read() })
}

pub unsafe fn in_out_status<P>(pointer: Arg<*mut P>) -> Result<InOutStatus> {
    // SAFETY: the contract. The reference ends with the call.
    Ok(unsafe { &mut *real(pointer)? })
}

pub use {in_out_status as out_f08_status, in_out_status as out_fortran_status};
pub use {status as f08_status, status as fortran_status};

/// A valid status, or `MPI_STATUS_IGNORE`.
#[derive(Clone, Copy)]
pub struct OutStatus(*mut RawStatus);

// SAFETY: the status of an enqueued call is the library's to write, on any thread, until the stream has passed it.
unsafe impl Send for OutStatus {}

#[inline(always)]
pub unsafe fn out_status(pointer: Arg<*mut u8>) -> Result<OutStatus> {
    OutStatuses(pointer).at(0)
}

impl OutStatus {
    #[inline(always)]
    pub fn is_ignored(self) -> bool {
        self.0.addr() == MPI_STATUS_IGNORE as usize
    }

    /// The one that is so many places on in its array.
    #[inline(always)]
    pub fn later(self, places: usize) -> OutStatus {
        if self.is_ignored() { self } else { OutStatus(self.0.wrapping_add(places)) }
    }

    #[inline(always)]
    fn change(self, change: impl FnOnce(&mut RawStatus)) {
        if !self.is_ignored() {
            // SAFETY: see the type.
            change(unsafe { &mut *self.0 });
        }
    }

    #[inline(always)]
    pub fn set(self, status: &rankwire_mpi::p2p::Status) {
        self.change(|raw| raw.assign(status));
    }

    /// What a null or inactive request gives.
    pub fn set_empty(self) {
        self.set(&rankwire_mpi::p2p::Status::EMPTY);
        self.set_error(crate::abi::MPI_SUCCESS);
    }

    pub fn set_error(self, code: i32) {
        self.change(|raw| raw.error = code);
    }
}

#[derive(Clone, Copy)]
pub struct OutStatuses(Arg<*mut u8>);

#[inline(always)]
pub unsafe fn out_statuses(pointer: Arg<*mut u8>) -> Result<OutStatuses> {
    Ok(OutStatuses(pointer))
}

impl OutStatuses {
    #[inline(always)]
    pub fn at(self, index: usize) -> Result<OutStatus> {
        let first = OutStatus(self.0.value.cast());
        if first.0.is_null() && !first.is_ignored() { Err(null(self.0.name)) } else { Ok(first.later(index)) }
    }
}
