//! Generates the C entry points and `mpi.h` from the declarations in `libmpi/src/api`.
//!
//! A declaration is a public function named like the MPI call. The types of its parameters are
//! roles, listed in [`roles`], which say what the C parameters are and how they are checked.
//!
//! - If a role depends on the width of counts, there is also a large-count form, `NAME_c`.
//! - If it returns `Result<impl Collective>`, there are blocking, nonblocking and persistent forms.
//! - `#[doc(alias = "OTHER")]` gives it an older name too. One that ends in `_x` takes large counts.

mod constants;
mod declarations;
mod exports;
mod header;
mod roles;

use std::path::Path;

/// The text of `mpi.h`.
pub fn c_header(declarations: &Path) -> Result<String, String> {
    Ok(header::write(&declarations::read(declarations)?))
}

/// Rust source for the `MPI_` and `PMPI_` symbols.
pub fn entry_points(declarations: &Path) -> Result<String, String> {
    Ok(exports::write(&declarations::read(declarations)?))
}

/// Rust source for the ABI's constants.
pub fn rust_constants() -> String {
    constants::rust()
}
