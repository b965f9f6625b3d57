//! The types of the declarations' parameters, each with the function that makes it from C arguments.
//!
//! `rankwire_bindings` lists the same roles with their C types, and calls the function whose name is
//! the role's in snake case.
//!
//! # Safety
//! The unsafe functions here all have one contract: a pointer that is not null is valid for all
//! that the standard lets the call do with it. A role is safe to use because of that promise.

mod buffers;
mod extensions;
mod files;
mod handles;
mod numbers;
mod pointers;
mod status;
mod text;
mod tools;
mod windows;

pub use buffers::*;
pub use extensions::*;
pub use files::*;
pub use handles::*;
pub use numbers::*;
pub use pointers::*;
pub use status::*;
pub use text::*;
pub use tools::*;
pub use windows::*;

use crate::objects::attributes::{CopyFn, DeleteFn};
use crate::objects::errhandler::ErrorFn;
pub use crate::objects::generalized::{CancelFn, FreeFn, QueryFn};

/// A C argument, with the name that errors call it by.
#[derive(Clone, Copy)]
pub struct Arg<T = i64> {
    pub value: T,
    pub name: &'static str,
}

pub type CommCopyFn = CopyFn;
pub type CommDeleteFn = DeleteFn;
pub type TypeCopyFn = CopyFn;
pub type TypeDeleteFn = DeleteFn;
pub type CommErrorFn = ErrorFn;
pub type WinCopyFn = CopyFn;
pub type WinDeleteFn = DeleteFn;
pub type WinErrorFn = ErrorFn;
pub type FileErrorFn = ErrorFn;
pub type SessionErrorFn = ErrorFn;
/// On a little-endian machine the count reads the same as an `int` and as an `MPI_Count`.
pub type UserFn = Option<extern "C" fn(*mut u8, *mut u8, &mut i64, &mut crate::abi::RawHandle)>;

/// `F` is one of the function pointers above, and the argument is a function of that type.
pub unsafe fn callback<F>(function: Arg<*mut u8>) -> rankwire_mpi::Result<Option<F>> {
    const { assert!(size_of::<Option<F>>() == size_of::<*mut u8>()) };
    // SAFETY: an optional function pointer is laid out like a C one.
    Ok(unsafe { std::mem::transmute_copy(&function.value) })
}
