//! Operations and error handlers in Open MPI's ABI, which must be given Fortran's handles.
//!
//! Each function here stands in for C's of that name. The program's function is the state of one of ours.
#![allow(non_snake_case)]

use std::ptr::null_mut;

use crate::entry_points::c;
use crate::handles::{RawHandle, type_in_fortran};

type Operation = extern "C" fn(*mut u8, *mut u8, &mut i32, &mut i32);
type Handler = extern "C" fn(&mut i32, &mut i32);

/// No call of this ABI has more items than an integer counts.
unsafe extern "C" fn reduce(
    left: *mut u8,
    right: *mut u8,
    len: i64,
    datatype: RawHandle,
    function: Operation,
) {
    // SAFETY: the library passes a handle.
    function(left, right, &mut (len as i32), &mut unsafe { type_in_fortran(datatype) })
}

pub unsafe extern "C" fn MPI_Op_create(function: *mut u8, commute: i32, op: *mut u8) -> i32 {
    // SAFETY: the contract.
    unsafe { c::PMPIX_Op_create_x(reduce as *mut u8, null_mut(), commute, function, op) }
}

macro_rules! handlers {
    ($($name:ident $create:ident $from_c:ident;)*) => {$(
        pub unsafe extern "C" fn $name(function: *mut u8, errhandler: *mut u8) -> i32 {
            unsafe extern "C" fn handle(object: RawHandle, mut code: i32, function: Handler) {
                // SAFETY: the library passes a handle.
                function(&mut unsafe { c::$from_c(object) }, &mut code)
            }
            // SAFETY: the contract.
            unsafe { c::$create(handle as *mut u8, null_mut(), function, errhandler) }
        }
    )*};
}

handlers! {
    MPI_Comm_create_errhandler PMPIX_Comm_create_errhandler_x PMPI_Comm_c2f;
    MPI_Win_create_errhandler PMPIX_Win_create_errhandler_x PMPI_Win_c2f;
    MPI_File_create_errhandler PMPIX_File_create_errhandler_x PMPI_File_c2f;
    MPI_Session_create_errhandler PMPIX_Session_create_errhandler_x PMPI_Session_c2f;
}
