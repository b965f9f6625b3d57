//! Handles in Open MPI's ABI, where a predefined one is the address of an exported object.
//!
//! An executable has its own copies of those objects, which the loader fills from ours. So the first word of each
//! holds the library's number. Any other handle is its number made negative, which no address is.

use std::ptr;

use super::constants::*;

/// Predefined handles have numbers below this, and nothing is mapped there.
const FIRST_OTHER: u32 = 0x1000;

#[repr(C, align(8))]
struct Object<const WORDS: usize>([u32; WORDS]);

macro_rules! objects {
    ($($symbol:ident = $handle:ident, $bytes:literal;)*) => {
        $(
            #[unsafe(no_mangle)]
            static mut $symbol: Object<{ $bytes / 4 }> = {
                let mut words = [0; _];
                words[0] = $handle;
                Object(words)
            };
        )*

        #[inline]
        fn object(handle: u32) -> *const u8 {
            match handle {
                $($handle => (&raw const $symbol).cast(),)*
                _ => ptr::null(),
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/objects.rs"));

/// The library's number for a handle of the program's, which must be one that it was given, or null.
#[inline(always)]
pub unsafe fn inward(raw: u64) -> u32 {
    if (raw as i64) < FIRST_OTHER.into() {
        return raw as u32;
    }
    // SAFETY: it is the address of an object.
    unsafe { ptr::with_exposed_provenance::<u32>(raw as usize).read() }
}

/// What the program holds for a handle.
#[inline(always)]
pub fn outward(handle: u32) -> u64 {
    match handle {
        // It is known at compile time where it matters most.
        MPI_REQUEST_NULL => (&raw const ompi_request_null).expose_provenance() as u64,
        ..FIRST_OTHER => object(handle).expose_provenance() as u64,
        _ => u64::from(handle) | !0 << 32,
    }
}

/// A predefined handle is its number within its kind.
pub fn to_fortran(handle: u32) -> i32 {
    if handle < FIRST_OTHER { (handle as u8).into() } else { handle as i32 }
}

pub fn from_fortran(number: i32, first_of_kind: u32) -> u32 {
    u8::try_from(number).map_or(number as u32, |small| first_of_kind + u32::from(small))
}
