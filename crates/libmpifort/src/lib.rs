//! The Fortran interface, as gfortran calls it. It converts, and leaves checks and work to the C interface.
//!
//! # The contract
//!
//! The generated [`entry_points`] pass the program's arguments to the unsafe functions of the other modules.
//! Each of those trusts that a pointer is the argument that the standard's Fortran binding describes.

mod addresses;
mod attributes;
mod datarep;
mod described;
mod generalized;
mod integers;
mod module_procedures;
mod plugins;
mod section;
mod sentinels;
mod staging;
mod text;

#[allow(dead_code, clippy::unnecessary_cast)]
mod abi {
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

#[allow(dead_code, non_snake_case, unused_variables, clippy::all, clippy::undocumented_unsafe_blocks)]
mod entry_points {
    use std::ptr::null_mut;

    use crate::addresses::{Address, Widened};
    use crate::attributes::{Attribute, NewAttribute, NewKey, key_in_c};
    use crate::described::Described;
    use crate::integers::{Index, Indices, Narrowed, Room, report, value};
    use crate::section::{Section, refuse_section};
    use crate::sentinels::{Detached, buffer, errcodes, status, weights};
    use crate::staging::{Stage, unstage};
    use crate::text::{OutText, Text, TextLists, Texts, is_root};
    use crate::{datarep, generalized};

    include!(concat!(env!("OUT_DIR"), "/entry_points.rs"));
}

/// A place of ours, as C's functions take it.
fn place<T: ?Sized>(value: &mut T) -> *mut u8 {
    std::ptr::from_mut(value).cast()
}
