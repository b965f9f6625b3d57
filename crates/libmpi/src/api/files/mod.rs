//! MPI-IO.

pub mod access;
mod extents;
mod forms;
pub mod lifecycle;
pub mod views;
