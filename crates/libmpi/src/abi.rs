//! What the binary interface fixes: constants, the layout of a status, and data symbols.

use std::ptr;
use std::sync::atomic::AtomicPtr;

use rankwire_mpi::p2p::{ANY_SOURCE, ANY_TAG, PROC_NULL, Status};

#[allow(dead_code, clippy::unnecessary_cast)]
mod constants {
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}
pub use constants::*;

/// A handle as C holds it. Inside the library, handles are `u32`.
pub type RawHandle = i32;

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

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct RawStatus {
    bytes_low: u32,
    /// Bit 0 says whether the operation was cancelled.
    bytes_high: u32,
    pub source: i32,
    pub tag: i32,
    pub error: i32,
}

impl RawStatus {
    pub fn bytes(&self) -> usize {
        (self.bytes_high as usize >> 1) << 32 | self.bytes_low as usize
    }

    pub fn is_cancelled(&self) -> bool {
        self.bytes_high & 1 == 1
    }

    #[inline(always)]
    pub fn set_outcome(&mut self, bytes: usize, is_cancelled: bool) {
        self.bytes_low = bytes as u32;
        self.bytes_high = ((bytes >> 32) as u32) << 1 | u32::from(is_cancelled);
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

/// Objects that stand for something by their address alone.
static SENTINELS: [RawStatus; 4] =
    [RawStatus { bytes_low: 0, bytes_high: 0, source: 0, tag: 0, error: 0 }; 4];

pub fn unweighted() -> *mut u8 {
    ptr::from_ref(&SENTINELS[0]).cast_mut().cast()
}

macro_rules! data_symbols {
    ($($name:ident = $sentinel:literal;)*) => {$(
        #[unsafe(no_mangle)]
        static $name: AtomicPtr<RawStatus> = AtomicPtr::new(ptr::from_ref(&SENTINELS[$sentinel]).cast_mut());
    )*};
}

data_symbols! {
    MPI_UNWEIGHTED = 0;
    MPI_WEIGHTS_EMPTY = 1;
    MPI_F_STATUS_IGNORE = 2;
    MPI_F_STATUSES_IGNORE = 3;
    MPI_F08_STATUS_IGNORE = 2;
    MPI_F08_STATUSES_IGNORE = 3;
}

/// `MPI_COMM_DUP_FN` and its like.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Dup_fn(
    _: RawHandle,
    _: i32,
    _: usize,
    value: usize,
    copy: &mut usize,
    flag: &mut i32,
) -> i32 {
    (*copy, *flag) = (value, 1);
    MPI_SUCCESS
}
