//! Telling the C library about Fortran's types, as the standard ABI asks of a Fortran binding.

use std::ffi::CStr;

use crate::abi::MPI_INFO_NULL;
use crate::entry_points::c;
use crate::place;

/// No option of a compiler changes these.
const SIZES: [(&CStr, &CStr); 4] = [
    (c"mpi_logical_size", c"4"),
    (c"mpi_integer_size", c"4"),
    (c"mpi_real_size", c"4"),
    (c"mpi_double_precision_size", c"8"),
];

/// The library has all the optional datatypes, whether or not a compiler has their kinds.
const OPTIONAL_TYPES: &str = "logical1 logical2 logical4 logical8 logical16 integer1 integer2 integer4 integer8 \
    integer16 real2 real4 real8 real16 complex4 complex8 complex16 complex32 double_complex";

/// It leaves alone what another binding has said before.
pub fn register() {
    let (mut info, mut is_set) = (0u64, 0);
    // SAFETY: these may be called before `MPI_Init`. Each pointer is to a value of the type that C declares, or to
    // a string that is only read.
    unsafe {
        c::PMPI_Abi_get_fortran_info(place(&mut info));
        if info == MPI_INFO_NULL.into() {
            c::PMPI_Info_create(place(&mut info));
            let set =
                |key: *const u8, value: &CStr| c::PMPI_Info_set(info, key.cast_mut(), value.as_ptr() as _);
            for (key, size) in SIZES {
                set(key.as_ptr().cast(), size);
            }
            for name in OPTIONAL_TYPES.split(' ') {
                set(format!("mpi_{name}_supported\0").as_ptr(), c"true");
            }
            c::PMPI_Abi_set_fortran_info(info);
        }
        c::PMPI_Info_free(place(&mut info));
        c::PMPI_Abi_get_fortran_booleans(4, place(&mut 0), place(&mut 0), place(&mut is_set));
        if is_set == 0 {
            c::PMPI_Abi_set_fortran_booleans(4, place(&mut 1), place(&mut 0));
        }
    }
}
