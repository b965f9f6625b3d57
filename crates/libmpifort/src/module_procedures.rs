//! What gfortran would put in the modules' object files, ours and MPICH's. With it here, building the
//! library takes no Fortran compiler, and running it no Fortran runtime.

use crate::abi::MPI_SUCCESS;
use crate::integers::report;
use crate::section::Section;

/// What `CLASS(*)` knows of a type.
#[repr(C)]
struct TypeTable<const WORDS: usize> {
    hash: u32,
    bytes: usize,
    parent: usize,
    initial_value: &'static [i32; WORDS],
    copy: extern "C" fn(&[i32; WORDS], &mut [i32; WORDS]),
    finalize: usize,
    deallocate: usize,
}

extern "C" fn copy<const WORDS: usize>(from: &[i32; WORDS], to: &mut [i32; WORDS]) {
    *to = *from;
}

/// `SELECT TYPE` compares this digest of the names of the module and the type.
const fn hash(name: &[u8]) -> u32 {
    let (mut hash, mut index) = (0u32, 0);
    while index < name.len() {
        hash = hash.wrapping_mul(65_599).wrapping_add(name[index] as u32);
        index += 1;
    }
    hash % 100_000_000
}

macro_rules! derived_type {
    ($name:literal, $words:literal, $($module:literal)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("__", $module, "_MOD___def_init_", $module, "_Mpi_", $name))]
            static INITIAL: [i32; $words] = [0; $words];

            #[unsafe(export_name = concat!("__", $module, "_MOD___vtab_", $module, "_Mpi_", $name))]
            static TABLE: TypeTable<$words> = TypeTable {
                hash: hash(concat!($module, "_Mpi_", $name).as_bytes()),
                bytes: size_of::<[i32; $words]>(),
                parent: 0,
                initial_value: &INITIAL,
                copy,
                finalize: 0,
                deallocate: 0,
            };
        };
    )*};
}

macro_rules! comparison {
    ($operator:tt, $($symbol:expr),*) => {$(
        const _: () = {
            #[unsafe(export_name = $symbol)]
            extern "C" fn compare(left: &i32, right: &i32) -> i32 {
                (left $operator right).into()
            }
        };
    )*};
}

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
derived_type!("status", 5, "mpi_f08_types" "mpi_constants");

/// `MPI_Sizeof`, for an argument that comes with a descriptor.
macro_rules! described_sizes {
    ($($symbol:expr),*) => {$(
        const _: () = {
            #[unsafe(export_name = $symbol)]
            unsafe extern "C" fn size_of(x: *mut u8, size: &mut i32, ierror: *mut i32) {
                // SAFETY: the contract.
                unsafe {
                    *size = Section::at(x).element_bytes() as i32;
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
        fixed_sizes!($bytes, concat!("__mpi_sizeofs_MOD_mpi_sizeof_", $kind));
        fixed_sizes!($bytes, concat!("__mpi_sizeofs_MOD_mpi_sizeof_", $kind, "v"));
    )*)*};
    ($bytes:literal, $symbol:expr) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            extern "C" fn size_of(_: *mut u8, size: &mut i32, ierror: &mut i32) {
                (*size, *ierror) = ($bytes, MPI_SUCCESS);
            }
        };
    };
}

fixed_sizes! {
    1: "ch" "ch1" "i1";
    2: "i2";
    4: "i" "i4" "l" "l4" "r" "r4";
    8: "cx" "cx8" "d" "i8" "r8";
    16: "cx16";
}

/// `MPI_F_sync_reg`. That the compiler cannot see into it is all that it does.
macro_rules! sync_regs {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(_: *mut u8) {}
    )*};
}

sync_regs!(mpi_f_sync_reg_ pmpi_f_sync_reg_ mpi_f_sync_reg_f08ts_ pmpi_f_sync_reg_f08ts_ pmpir_f_sync_reg_f08ts_);
