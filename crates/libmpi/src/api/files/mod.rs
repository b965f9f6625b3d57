//! MPI-IO.
