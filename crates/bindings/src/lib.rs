//! Generates the entry points, headers and modules of C and Fortran from the declarations in `libmpi/src/api`.
//!
//! A declaration is a public function named like the MPI call. The types of its parameters are
//! roles, listed in [`roles`], which say what the C parameters are and how they are checked.
//!
//! - If a role depends on the width of counts, there is also a large-count form, `NAME_c`.
//! - If it returns `Result<impl Collective>`, there are blocking, nonblocking and persistent forms.
//! - If its name starts with `MPI_T_`, it returns a bare code and calls no error handler.
//! - Those of a module named `openmpi` are only in that ABI.
//! - `#[doc(alias = "OTHER")]` gives it an older name too. One that ends in `_x` takes large counts.

mod checking;
mod constants;
mod declarations;
mod exports;
mod fortran;
mod header;
mod recording;
mod roles;

use std::path::Path;

pub use exports::keep_linked;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Abi {
    Mpich,
    Standard,
    OpenMpi,
}

/// The text of the ABI's C header.
pub fn c_header(declarations: &Path, abi: Abi) -> Result<String, String> {
    Ok(header::write(abi, &declarations::read(declarations, abi)?))
}

/// Rust source for the `MPI_` and `PMPI_` symbols.
pub fn entry_points(declarations: &Path, abi: Abi) -> Result<String, String> {
    Ok(exports::write(&declarations::read(declarations, abi)?))
}

/// Rust source for the objects that are Open MPI's predefined handles.
pub fn open_mpi_objects() -> String {
    constants::objects()
}

/// Rust source for the ABI's constants.
pub fn rust_constants(abi: Abi) -> String {
    constants::rust(abi)
}

/// The template of `mpif.h`, which mpifort fills in for a compiler and an ABI.
pub fn fortran_header(declarations: &Path) -> Result<String, String> {
    Ok(fortran::header(&declarations::read(declarations, Abi::Mpich)?))
}

/// The same for the source of the modules `mpi` and `mpi_f08`.
pub fn fortran_modules(declarations: &Path) -> Result<String, String> {
    Ok(fortran::modules(&declarations::read(declarations, Abi::Mpich)?))
}

/// Rust source for the symbols that Fortran programs call.
pub fn fortran_entry_points(declarations: &Path, abi: Abi) -> Result<String, String> {
    Ok(fortran::entry_points(&declarations::read(declarations, abi)?, abi))
}

/// Rust source for Fortran's sentinels.
pub fn fortran_sentinels(abi: Abi) -> String {
    fortran::sentinels::variables(abi)
}

/// C source for the library through which plug-ins find those.
pub fn fortran_sentinel_aliases(abi: Abi) -> String {
    fortran::sentinels::aliases(abi)
}
