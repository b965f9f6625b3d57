//! The extensions, `MPIX_`: MPICH's, and our own for checkpoints and exact sums.

pub mod callbacks;
pub mod checkpoints;
pub mod enqueue;
pub mod equal;
pub mod exact_sum;
pub mod faults;
#[cfg(mpi_abi = "openmpi")]
pub mod openmpi;
pub mod progress;
pub mod queries;
pub mod streams;
mod unsupported;
