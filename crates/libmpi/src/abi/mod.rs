//! What the binary interface fixes: constants, handles, and the layout of a status.

mod entry;
#[cfg_attr(not(mpi_abi = "openmpi"), path = "numbers.rs")]
#[cfg_attr(mpi_abi = "openmpi", path = "objects.rs")]
mod handles;
#[cfg_attr(mpi_abi = "mpich", path = "mpich.rs")]
#[cfg_attr(mpi_abi = "standard", path = "standard.rs")]
#[cfg_attr(mpi_abi = "openmpi", path = "openmpi.rs")]
mod particular;

use rankwire_mpi::p2p::{ANY_SOURCE, ANY_TAG, PROC_NULL, Status};

#[allow(dead_code, clippy::identity_op, clippy::unnecessary_cast)]
mod constants {
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}
pub use constants::*;
pub use entry::Entry;
pub use handles::*;
pub use particular::*;

/// The value of a constant, for tables that are built at compile time.
pub const fn constant(name: &str) -> Option<i64> {
    let mut index = 0;
    while index < BY_NAME.len() {
        if BY_NAME[index].0.eq_ignore_ascii_case(name) {
            return Some(BY_NAME[index].1);
        }
        index += 1;
    }
    None
}

/// `outcome` holds the low half of the length, and then the high half above a bit for "cancelled".
impl RawStatus {
    pub fn bytes(&self) -> usize {
        (self.outcome[1] as usize >> 1) << 32 | self.outcome[0] as usize
    }

    pub fn is_cancelled(&self) -> bool {
        self.outcome[1] & 1 == 1
    }

    #[inline(always)]
    pub fn set_outcome(&mut self, bytes: usize, is_cancelled: bool) {
        self.outcome[0] = bytes as u32;
        self.outcome[1] = ((bytes >> 32) as u32) << 1 | u32::from(is_cancelled);
    }

    /// Leaves the error field alone, as the standard demands.
    #[inline(always)]
    pub fn assign(&mut self, status: &Status) {
        self.set_outcome(status.received, status.cancelled);
        self.source = match status.source {
            ANY_SOURCE => MPI_ANY_SOURCE,
            PROC_NULL => MPI_PROC_NULL,
            rank => rank,
        };
        self.tag = if status.tag == ANY_TAG { MPI_ANY_TAG } else { status.tag };
    }

    pub fn to_status(self) -> Status {
        let source = match self.source {
            MPI_ANY_SOURCE => ANY_SOURCE,
            MPI_PROC_NULL => PROC_NULL,
            rank => rank,
        };
        let tag = if self.tag == MPI_ANY_TAG { ANY_TAG } else { self.tag };
        let (len, cancelled) = (self.bytes(), self.is_cancelled());
        Status { source, tag, cancelled, len, received: len, ..Status::EMPTY }
    }
}
