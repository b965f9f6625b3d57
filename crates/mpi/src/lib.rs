//! The MPI standard in Rust types, a module for each chapter.
//!
//! Ranks that are passed in must be in range; the language bindings check them, and name the
//! argument if they are not.

pub mod checkpoint;
pub mod coll;
pub mod comm;
pub mod error;
mod faults;
pub mod file;
pub mod group;
pub mod hardware;
pub mod info;
pub mod p2p;
pub mod processes;
pub mod request;
pub mod rma;
pub mod runtime;
pub mod session;
pub mod topology;

pub use comm::Comm;
pub use error::{Class, Error, Result};
pub use group::Group;
pub use info::Info;
pub use runtime::Runtime;
pub use session::Session;
