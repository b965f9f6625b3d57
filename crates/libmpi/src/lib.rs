//! The C interface. It converts and checks, and leaves the work to `rankwire_mpi`.
//!
//! Each function is declared once, in [`api`], in safe Rust. The types of its parameters are
//! [`roles`]. The generated [`entry_points`] make those from the C arguments, and that is the one
//! place where the library takes the program's word for its pointers.

mod abi;
mod api;
mod checker;
mod codes;
mod collective_forms;
#[cfg(mpi_abi = "openmpi")]
mod cxx_classes;
mod fortran;
mod listeners;
mod objects;
mod process;
mod raise;
mod recorder;
mod roles;
#[cfg(in_rust_program)]
mod sharing;
#[allow(non_snake_case)]
mod shortcuts;
mod table;

#[cfg(in_rust_program)]
pub use sharing::{C, Handle, Raw, share};

#[allow(non_snake_case, unused_mut, unused_unsafe, clippy::all, clippy::undocumented_unsafe_blocks)]
mod entry_points {
    use rankwire_mpi::Result;

    use crate::abi::RawHandle;
    use crate::raise::raise;
    use crate::roles::Arg;
    use crate::{abi, api, checker, collective_forms, listeners, recorder, roles, shortcuts};

    /// Gives `?` a place to return to.
    #[inline(always)]
    fn attempt<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
        call()
    }

    include!(concat!(env!("OUT_DIR"), "/entry_points.rs"));
}
