//! MPICH's extensions, `MPIX_`.

pub mod callbacks;
pub mod faults;
pub mod progress;
pub mod queries;
mod unsupported;
