//! Handles in the ABIs where the program holds the library's own numbers, in C and in Fortran.

/// The library's number for a handle of the program's. It is unsafe only in Open MPI's ABI.
#[inline(always)]
pub unsafe fn inward(raw: u64) -> u32 {
    raw as u32
}

/// What the program holds for a handle.
#[inline(always)]
pub fn outward(handle: u32) -> u64 {
    handle.into()
}

pub fn to_fortran(handle: u32) -> i32 {
    handle as i32
}

pub fn from_fortran(number: i32, _first_of_kind: u32) -> u32 {
    number as u32
}
