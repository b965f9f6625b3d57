//! What is particular to the standard ABI.

/// A handle as C holds it. Inside the library, handles are `u32`.
pub type RawHandle = u64;

pub const STANDARD_VERSION: (i32, i32) = (super::MPI_ABI_VERSION, super::MPI_ABI_SUBVERSION);
pub const LIBRARY_VERSION: &str = concat!("Rankwire ", env!("CARGO_PKG_VERSION"), ", on the standard ABI\n");

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct RawStatus {
    pub source: i32,
    pub tag: i32,
    pub error: i32,
    pub(super) outcome: [u32; 2],
    unused: [u32; 3],
}

pub fn unweighted() -> usize {
    super::MPI_UNWEIGHTED as usize
}

pub fn all_tool_handles() -> usize {
    super::MPI_T_PVAR_ALL_HANDLES as usize
}

/// The number that stands for `MPI_COMM_DUP_FN` in place of a function.
pub const DUP_FN: Option<usize> = Some(1);
