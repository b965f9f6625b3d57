//! Attributes, which are integers in Fortran and addresses in C. `T` is the integer: MPI 1 has 32 bits.
//!
//! `c` gives C's argument, and dropping finishes the work. Whoever calls `new` vouches for the pointers, and for
//! the object, which is C's handle.

use std::marker::PhantomData;

use crate::abi::{self, MPI_KEYVAL_INVALID, MPI_SUCCESS};
use crate::handles::{is_predefined_key, predefined_key_in_c};
use crate::integers::{store, value};
use crate::place;

unsafe extern "C" {
    safe fn rankwire_fortran_adopt_key(key: i32, integer_bytes: usize);
    fn rankwire_fortran_adopt_attribute(object: u64, key: i32, value: i64);
    fn rankwire_fortran_attribute(object: u64, key: i32) -> i64;
}

pub unsafe fn key_in_c(key: *mut u8) -> i32 {
    // SAFETY: the contract.
    let key = unsafe { value(key) };
    if is_predefined_key(key) { predefined_key_in_c(key) } else { key }
}

/// A key whose callbacks are Fortran's.
pub struct NewKey<T>(*mut u8, i32, PhantomData<T>);

impl<T> NewKey<T> {
    pub unsafe fn new(key: *mut u8) -> Self {
        NewKey(key, MPI_KEYVAL_INVALID, PhantomData)
    }

    pub fn c(&mut self) -> *mut u8 {
        place(&mut self.1)
    }
}

impl<T> Drop for NewKey<T> {
    fn drop(&mut self) {
        rankwire_fortran_adopt_key(self.1, size_of::<T>());
        // SAFETY: see the module.
        unsafe { store(self.0, self.1) }
    }
}

pub struct NewAttribute {
    object: u64,
    key: i32,
    value: i64,
}

impl NewAttribute {
    pub unsafe fn new(object: u64, key: *mut u8, integer: i64) -> NewAttribute {
        // SAFETY: the contract.
        unsafe { NewAttribute { object, key: value(key), value: integer } }
    }

    pub fn c(&mut self) -> *mut u8 {
        self.value as *mut u8
    }
}

impl Drop for NewAttribute {
    fn drop(&mut self) {
        // SAFETY: see the module.
        unsafe { rankwire_fortran_adopt_attribute(self.object, self.key, self.value) }
    }
}

/// An attribute that a call looks for.
pub struct Attribute<T> {
    object: u64,
    key: i32,
    in_c: *mut u8,
    result: *mut T,
    is_found: *mut u8,
}

impl<T> Attribute<T> {
    pub unsafe fn new(object: u64, key: *mut u8, result: *mut u8, is_found: *mut u8) -> Self {
        // SAFETY: the contract. A call that fails does not set the flag.
        unsafe {
            store(is_found, 0i32);
            let key = key_in_c(key);
            Attribute { object, key, in_c: std::ptr::null_mut(), result: result.cast(), is_found }
        }
    }

    pub fn c(&mut self) -> *mut u8 {
        place(&mut self.in_c)
    }
}

impl<T> Drop for Attribute<T> {
    fn drop(&mut self) {
        // SAFETY: see the module. C has a pointer to the value of each predefined attribute but the base.
        unsafe {
            let mut integer: i64 = match self.key {
                _ if value::<i32>(self.is_found) == 0 => return,
                abi::MPI_WIN_BASE => self.in_c as i64,
                abi::MPI_WIN_SIZE => value(self.in_c),
                key if is_predefined_key(key) => value::<i32>(self.in_c).into(),
                key => rankwire_fortran_attribute(self.object, key),
            };
            // On a little-endian machine the low half comes first.
            self.result.write(value(place(&mut integer)));
        }
    }
}

/// Each is there twice: as an external procedure, and as one of `mpi_f08`.
macro_rules! callbacks {
    ($([$($name:literal)*] $parameters:tt $body:block)*) => {$($(
        const _: () = {
            #[unsafe(export_name = concat!("mpi_", $name, "_fn_"))]
            extern "C" fn external $parameters $body

            #[unsafe(export_name = concat!("__mpi_f08_callbacks_MOD_mpi_", $name, "_fn"))]
            extern "C" fn in_module $parameters $body
        };
    )*)*};
}

type Unused = usize;

callbacks! {
    ["comm_dup" "type_dup" "win_dup"]
    (_: Unused, _: Unused, _: Unused, value: &i64, copy: &mut i64, flag: &mut i32, ierror: &mut i32) {
        (*copy, *flag, *ierror) = (*value, 1, MPI_SUCCESS);
    }
    ["dup"] (_: Unused, _: Unused, _: Unused, value: &i32, copy: &mut i32, flag: &mut i32, ierror: &mut i32) {
        (*copy, *flag, *ierror) = (*value, 1, MPI_SUCCESS);
    }
    ["null_copy" "comm_null_copy" "type_null_copy" "win_null_copy"]
    (_: Unused, _: Unused, _: Unused, _: Unused, _: Unused, flag: &mut i32, ierror: &mut i32) {
        (*flag, *ierror) = (0, MPI_SUCCESS);
    }
    ["null_delete" "comm_null_delete" "type_null_delete" "win_null_delete"]
    (_: Unused, _: Unused, _: Unused, _: Unused, ierror: &mut i32) {
        *ierror = MPI_SUCCESS;
    }
}
