//! The Fortran interface, as gfortran and compilers like it call it. It converts, and leaves checks and work to the C interface.
//!
//! # The contract
//!
//! The generated [`entry_points`] pass the program's arguments to the unsafe functions of the other modules.
//! Each of those trusts that a pointer is the argument that the standard's Fortran binding describes.

mod addresses;
mod attributes;
#[cfg(mpi_abi = "openmpi")]
mod callbacks;
mod datarep;
#[cfg(not(mpi_abi = "openmpi"))]
mod described;
#[cfg(not(mpi_abi = "openmpi"))]
mod flang;
mod generalized;
#[cfg_attr(mpi_abi = "mpich", path = "handles/mpich.rs")]
#[cfg_attr(not(mpi_abi = "mpich"), path = "handles/pointers.rs")]
mod handles;
mod integers;
mod module_procedures;
mod plugins;
#[cfg(mpi_abi = "standard")]
mod registration;
#[cfg(not(mpi_abi = "openmpi"))]
mod section;
mod sentinels;
#[cfg(not(mpi_abi = "openmpi"))]
mod short_reals;
#[cfg(not(mpi_abi = "openmpi"))]
mod staging;
mod text;

use handles::RawHandle;

#[allow(dead_code, clippy::identity_op, clippy::unnecessary_cast)]
mod abi {
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

#[allow(dead_code, non_snake_case, unused_variables, clippy::all, clippy::undocumented_unsafe_blocks)]
mod entry_points {
    use std::ptr::null_mut;

    use crate::addresses::{Address, Widened};
    use crate::attributes::{Attribute, NewAttribute, NewKey, key_in_c};
    #[cfg(mpi_abi = "openmpi")]
    use crate::callbacks;
    use crate::handles::*;
    use crate::integers::{Index, Indices, Narrowed, Room, report, value};
    use crate::sentinels::{Detached, buffer, errcodes, status, weights};
    use crate::text::{OutText, Text, TextLists, Texts, is_root};
    use crate::{datarep, generalized};
    #[cfg(not(mpi_abi = "openmpi"))]
    use crate::{
        described::Described,
        flang::section,
        section::refuse_section,
        short_reals,
        staging::{Stage, unstage},
    };

    include!(concat!(env!("OUT_DIR"), "/entry_points.rs"));
}

/// A place of ours, as C's functions take it.
fn place<T: ?Sized>(value: &mut T) -> *mut u8 {
    std::ptr::from_mut(value).cast()
}
