//! The procedures of MPICH's modules and of ours.

use super::{TypeTable, copy, hash};
use crate::abi::{MPI_F_STATUS_SIZE, MPI_SUCCESS};
use crate::flang::section;
use crate::integers::report;

/// MPICH also compares handles with integers.
macro_rules! comparisons {
    ($name:literal, $($operator:tt $word:literal),*) => {$(
        comparison!(
            $operator,
            concat!("__mpi_constants_MOD_", $name, $word),
            concat!("__mpi_f08_types_MOD_mpi_", $name, "_", $word),
            concat!("__mpi_f08_types_MOD_mpi_", $name, "_f08_", $word, "_f"),
            concat!("__mpi_f08_types_MOD_mpi_", $name, "_f_", $word, "_f08")
        );
    )*};
}

macro_rules! handles {
    ($($name:literal)*) => {$(
        derived_type!($name, 1, "mpi_f08_types" "mpi_constants");
        comparisons!($name, == "eq", != "neq");
    )*};
}

handles!("comm" "datatype" "errhandler" "file" "group" "info" "message" "op" "request" "session" "win");
derived_type!("status", MPI_F_STATUS_SIZE as usize, "mpi_f08_types" "mpi_constants");

/// `MPI_Sizeof`, for an argument that comes with a descriptor.
macro_rules! described_sizes {
    ($($symbol:expr),*) => {$(
        const _: () = {
            #[unsafe(export_name = $symbol)]
            unsafe extern "C" fn size_of(x: *mut u8, size: &mut i32, ierror: *mut i32) {
                // SAFETY: the contract.
                unsafe {
                    *size = section!(x).element_bytes() as i32;
                    report(ierror, MPI_SUCCESS);
                }
            }
        };
    )*};
}

macro_rules! sizes_in_mpichs_f08 {
    ($($kind:literal)*) => { described_sizes!($(concat!("__mpi_f08_types_MOD_mpi_sizeof_", $kind)),*); };
}

described_sizes!("mpi_sizeof_f08ts_");
sizes_in_mpichs_f08!(
    "character" "logical" "xint8" "xint16" "xint32" "xint64" "xreal32" "xreal64" "xreal128"
    "xcomplex32" "xcomplex64" "xcomplex128"
);

/// MPICH's module `mpi` has a procedure for each kind, and another for arrays of it.
macro_rules! fixed_sizes {
    ($($bytes:literal: $($kind:literal)*;)*) => {$($(
        fixed_size!($bytes, concat!("__mpi_sizeofs_MOD_mpi_sizeof_", $kind));
        fixed_size!($bytes, concat!("__mpi_sizeofs_MOD_mpi_sizeof_", $kind, "v"));
    )*)*};
}

fixed_sizes! {
    1: "ch" "ch1" "i1";
    2: "i2";
    4: "i" "i4" "l" "l4" "r" "r4";
    8: "cx" "cx8" "d" "i8" "r8";
    16: "cx16";
}

sync_regs!(mpi_f_sync_reg_f08ts_ pmpi_f_sync_reg_f08ts_ pmpir_f_sync_reg_f08ts_);
