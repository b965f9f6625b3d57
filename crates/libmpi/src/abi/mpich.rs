//! What is particular to MPICH's ABI.

use std::ptr;
use std::sync::atomic::AtomicPtr;

/// A handle as C holds it. Inside the library, handles are `u32`.
pub type RawHandle = i32;

pub const STANDARD_VERSION: (i32, i32) = (-1, -1);
/// mpi4py and MPI.jl tell the ABI from the first line.
pub const LIBRARY_VERSION: &str =
    concat!("MPICH Version: 5.0.2\nRankwire ", env!("CARGO_PKG_VERSION"), ", on MPICH's ABI\n");

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct RawStatus {
    pub(super) outcome: [u32; 2],
    pub source: i32,
    pub tag: i32,
    pub error: i32,
}

/// Objects that stand for something by their address alone. Each has room for a status.
static SENTINELS: [[u32; 5]; 5] = [[0; 5]; 5];

pub fn unweighted() -> usize {
    ptr::from_ref(&SENTINELS[0]).addr()
}

pub fn all_tool_handles() -> usize {
    ptr::from_ref(&SENTINELS[4]).addr()
}

macro_rules! data_symbols {
    ($($name:ident = $sentinel:literal;)*) => {$(
        #[unsafe(no_mangle)]
        static $name: AtomicPtr<[u32; 5]> = AtomicPtr::new(ptr::from_ref(&SENTINELS[$sentinel]).cast_mut());
    )*};
}

data_symbols! {
    MPI_UNWEIGHTED = 0;
    MPI_WEIGHTS_EMPTY = 1;
    MPI_F_STATUS_IGNORE = 2;
    MPI_F_STATUSES_IGNORE = 3;
    MPI_F08_STATUS_IGNORE = 2;
    MPI_F08_STATUSES_IGNORE = 3;
    MPI_T_PVAR_ALL_HANDLES = 4;
}

/// `MPI_COMM_DUP_FN` and its like are this function.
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
    super::MPI_SUCCESS
}

/// The number that stands for `MPI_COMM_DUP_FN` in place of a function.
pub const DUP_FN: Option<usize> = None;
