//! Fortran's three bindings, as gfortran calls them. They lie on MPICH's ABI or on Open MPI's.
//!
//! `mpif.h` and the module `mpi` share their symbols. MPICH's of `mpi_f08` take array descriptors for buffers.

mod constants;
mod exports;
mod modules;
mod openmpi;
mod passing;
mod procedure;
pub mod sentinels;

pub use constants::header;
pub use exports::write as entry_points;
pub use modules::write as modules;
