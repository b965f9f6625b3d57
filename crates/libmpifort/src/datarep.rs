//! The callbacks of data representations. C's are these, which call the program's in Fortran's way.

use std::mem::transmute;
use std::ptr::null_mut;

use crate::abi::MPI_ERR_CONVERSION;
use crate::generalized::ierror;
use crate::handles::{RawHandle, type_in_fortran};
use crate::integers::value;
use crate::place;

type Convert = extern "C" fn(*mut u8, &mut i32, *mut u8, *mut u8, &mut i64, &mut i64, &mut i32);
type Extent = extern "C" fn(&mut i32, *mut u8, &mut i64, &mut i32);

pub struct State {
    read: Convert,
    write: Convert,
    extent: Extent,
    extra_state: i64,
}

/// A representation is never removed, so its state is never freed.
pub unsafe fn state(read: *mut u8, write: *mut u8, extent: *mut u8, extra_state: *mut u8) -> *mut u8 {
    // SAFETY: the contract.
    let state = unsafe {
        State {
            read: transmute::<*mut u8, Convert>(read),
            write: transmute::<*mut u8, Convert>(write),
            extent: transmute::<*mut u8, Extent>(extent),
            extra_state: value(extra_state),
        }
    };
    Box::into_raw(Box::new(state)).cast()
}

macro_rules! conversions {
    ($($name:ident $field:ident;)*) => {$(
        pub unsafe extern "C" fn $name<Count>(
            user: *mut u8,
            datatype: RawHandle,
            mut count: Count,
            file: *mut u8,
            mut position: i64,
            state: &State,
        ) -> i32 {
            // SAFETY: the library passes a handle.
            let mut datatype = unsafe { type_in_fortran(datatype) };
            let (count, mut extra) = (place(&mut count), state.extra_state);
            ierror(|code| (state.$field)(user, &mut datatype, count, file, &mut position, &mut extra, code))
        }
    )*};
}

conversions! {
    read_conversion_fn read;
    write_conversion_fn write;
}

pub unsafe extern "C" fn extent_fn(datatype: RawHandle, extent: *mut u8, state: &State) -> i32 {
    // SAFETY: the library passes a handle.
    let mut datatype = unsafe { type_in_fortran(datatype) };
    ierror(|code| (state.extent)(&mut datatype, extent, &mut { state.extra_state }, code))
}

macro_rules! null_functions {
    ($($name:ident $symbol:literal;)*) => {
        $(
            /// It is known by its address, and is not meant to be called.
            #[unsafe(export_name = $symbol)]
            extern "C" fn $name(_: *mut u8, _: &mut i32, _: *mut u8, _: *mut u8, _: &mut i64, _: &mut i64, ierror: &mut i32) {
                *ierror = MPI_ERR_CONVERSION;
            }
        )*

        /// `ours`, or C's `MPI_CONVERSION_FN_NULL` if the program has given Fortran's.
        pub fn unless_null(given: *mut u8, ours: *mut u8) -> *mut u8 {
            if [$($name as *mut u8),*].contains(&given) { null_mut() } else { ours }
        }
    };
}

null_functions! {
    null "mpi_conversion_fn_null_";
    null_large "mpi_conversion_fn_null_c_";
    null_in_module "__mpi_f08_callbacks_MOD_mpi_conversion_fn_null";
    null_large_in_module "__mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c";
}
