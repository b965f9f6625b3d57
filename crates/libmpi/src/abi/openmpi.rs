//! What is particular to the ABI of Open MPI 4.1 and 5.0.

use std::sync::atomic::AtomicPtr;

use super::MPI_SUCCESS;

/// A handle as C holds it. Inside the library, handles are `u32`.
pub type RawHandle = u64;

pub const STANDARD_VERSION: (i32, i32) = (-1, -1);
/// mpi4py takes the release from the start, and PETSc looks for the one that it was built with.
pub const LIBRARY_VERSION: &str =
    concat!("Open MPI v5.0.11 and v4.1 have this ABI, Rankwire ", env!("CARGO_PKG_VERSION"), "\n");

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct RawStatus {
    pub source: i32,
    pub tag: i32,
    pub error: i32,
    unused: u32,
    pub(super) outcome: [u32; 2],
}

pub fn unweighted() -> usize {
    super::MPI_UNWEIGHTED as usize
}

pub fn all_tool_handles() -> usize {
    super::MPI_T_PVAR_ALL_HANDLES as usize
}

/// The number that stands for `MPI_COMM_DUP_FN` in place of a function.
pub const DUP_FN: Option<usize> = None;

macro_rules! attribute_callbacks {
    ($($duplicate:ident $skip:ident $delete:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $duplicate(_: RawHandle, _: i32, _: usize, value: usize, copy: &mut usize, flag: &mut i32) -> i32 {
            (*copy, *flag) = (value, 1);
            MPI_SUCCESS
        }

        #[unsafe(no_mangle)]
        extern "C" fn $skip(_: RawHandle, _: i32, _: usize, _: usize, _: usize, flag: &mut i32) -> i32 {
            *flag = 0;
            MPI_SUCCESS
        }

        #[unsafe(no_mangle)]
        extern "C" fn $delete(_: RawHandle, _: i32, _: usize, _: usize) -> i32 {
            MPI_SUCCESS
        }
    )*};
}

attribute_callbacks! {
    OMPI_C_MPI_DUP_FN OMPI_C_MPI_NULL_COPY_FN OMPI_C_MPI_NULL_DELETE_FN;
    OMPI_C_MPI_COMM_DUP_FN OMPI_C_MPI_COMM_NULL_COPY_FN OMPI_C_MPI_COMM_NULL_DELETE_FN;
    OMPI_C_MPI_TYPE_DUP_FN OMPI_C_MPI_TYPE_NULL_COPY_FN OMPI_C_MPI_TYPE_NULL_DELETE_FN;
    OMPI_C_MPI_WIN_DUP_FN OMPI_C_MPI_WIN_NULL_COPY_FN OMPI_C_MPI_WIN_NULL_DELETE_FN;
}

/// The Fortran library points these to its own sentinels.
macro_rules! ignored_statuses {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        static $name: AtomicPtr<u8> = AtomicPtr::new(std::ptr::dangling_mut());
    )*};
}

ignored_statuses!(MPI_F_STATUS_IGNORE MPI_F_STATUSES_IGNORE MPI_F08_STATUS_IGNORE MPI_F08_STATUSES_IGNORE);
