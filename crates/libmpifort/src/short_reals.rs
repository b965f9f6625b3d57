//! Datatypes by precision and range, for compilers such as flang, whose least kinds of real have two bytes.
//!
//! Each function here stands in for C's of that name, which knows no such kinds.
#![allow(non_snake_case)]

use crate::entry_points::c;

unsafe extern "C" {
    fn rankwire_fortran_short_kind(
        is_complex: bool,
        p: i32,
        r: i32,
        newtype: *mut u8,
        code: &mut i32,
    ) -> bool;
}

macro_rules! stand_ins {
    ($($name:ident $is_complex:literal)*) => {$(
        pub unsafe extern "C" fn $name(p: i32, r: i32, newtype: *mut u8) -> i32 {
            let mut code = 0;
            // SAFETY: the contract.
            unsafe {
                let is_short = rankwire_fortran_short_kind($is_complex, p, r, newtype, &mut code);
                if is_short { code } else { c::$name(p, r, newtype) }
            }
        }
    )*};
}

stand_ins! {
    MPI_Type_create_f90_real false
    PMPI_Type_create_f90_real false
    MPI_Type_create_f90_complex true
    PMPI_Type_create_f90_complex true
}
