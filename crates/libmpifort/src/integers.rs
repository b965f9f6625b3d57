//! Integers that count differently in Fortran, or have another width.
//!
//! `c` gives C's argument, and dropping writes the result back. Whoever calls `new` vouches for the pointers.

use crate::abi::MPI_UNDEFINED;
use crate::place;

#[inline(always)]
pub unsafe fn value<T>(argument: *mut u8) -> T {
    // SAFETY: the contract.
    unsafe { argument.cast::<T>().read() }
}

#[inline(always)]
pub unsafe fn store<T>(argument: *mut u8, value: T) {
    // SAFETY: the contract.
    unsafe { argument.cast::<T>().write(value) }
}

/// `mpi_f08` passes null for an `ierror` that is left out.
#[inline(always)]
pub unsafe fn report(ierror: *mut i32, code: i32) {
    // SAFETY: the contract.
    if let Some(ierror) = unsafe { ierror.as_mut() } {
        *ierror = code;
    }
}

/// A place in an array of requests, which Fortran counts from 1.
pub struct Index(*mut u8, i32);

impl Index {
    pub unsafe fn new(index: *mut u8) -> Index {
        Index(index, MPI_UNDEFINED)
    }

    pub fn c(&mut self) -> *mut u8 {
        place(&mut self.1)
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        // SAFETY: see the module.
        unsafe { store(self.0, self.1 + i32::from(self.1 != MPI_UNDEFINED)) }
    }
}

pub struct Indices {
    first: *mut u8,
    count: *mut u8,
}

impl Indices {
    pub unsafe fn new(first: *mut u8, count: *mut u8) -> Indices {
        // SAFETY: the contract. A call that fails early sets no count.
        unsafe { store(count, MPI_UNDEFINED) };
        Indices { first, count }
    }

    pub fn c(&mut self) -> *mut u8 {
        self.first
    }
}

impl Drop for Indices {
    fn drop(&mut self) {
        // SAFETY: see the module. The call has written that many.
        unsafe {
            for index in 0..value::<i32>(self.count) {
                *self.first.cast::<i32>().add(index as usize) += 1;
            }
        }
    }
}

/// The room for a string, which in C includes the closing zero.
pub struct Room(*mut u8, i32);

impl Room {
    pub unsafe fn new(room: *mut u8) -> Room {
        // SAFETY: the contract.
        let characters: i32 = unsafe { value(room) };
        Room(room, characters.saturating_add((characters > 0).into()))
    }

    pub fn c(&mut self) -> *mut u8 {
        place(&mut self.1)
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        // SAFETY: see the module.
        unsafe { store(self.0, self.1 - i32::from(self.1 > 0)) }
    }
}

/// An `INTEGER` that has 64 bits in C: a file's handle, or an extent of MPI 1.
pub struct Narrowed(*mut u8, u64);

impl Narrowed {
    pub unsafe fn new(integer: *mut u8) -> Narrowed {
        // SAFETY: the contract.
        Narrowed(integer, unsafe { value::<u32>(integer) }.into())
    }

    pub fn c(&mut self) -> *mut u8 {
        place(&mut self.1)
    }
}

impl Drop for Narrowed {
    fn drop(&mut self) {
        // SAFETY: see the module.
        unsafe { store(self.0, self.1 as u32) }
    }
}
