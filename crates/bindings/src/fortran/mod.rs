//! Fortran's three bindings, on each ABI.
//!
//! `mpif.h` and the module `mpi` share their symbols. Those of `mpi_f08` take array descriptors for buffers, except
//! on Open MPI's ABI.
//!
//! The header and the modules are templates. The `Dialect` of the `cli` crate says what their `#if` and `@NAME@` mean.

mod constants;
mod exports;
mod handles;
mod header;
mod modules;
mod openmpi;
mod passing;
mod procedure;
pub mod sentinels;

pub use exports::write as entry_points;
pub use header::write as header;
pub use modules::write as modules;
