//! Handles and keys in MPICH's ABI, where a handle has the same number in both languages.

use crate::abi;

pub type RawHandle = i32;

pub fn comm_in_c(comm: i32) -> RawHandle {
    comm
}

pub unsafe fn type_in_fortran(datatype: RawHandle) -> i32 {
    datatype
}

pub fn is_predefined_key(key: i32) -> bool {
    [abi::MPI_TAG_UB >> 24, abi::MPI_WIN_BASE >> 24].contains(&(key >> 24))
}

/// Fortran's are the even numbers after C's.
pub fn predefined_key_in_c(key: i32) -> i32 {
    (key - 1) | 1
}
