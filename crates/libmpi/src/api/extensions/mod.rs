//! MPICH's extensions, `MPIX_`.

pub mod callbacks;
pub mod progress;
pub mod queries;
mod unsupported;
