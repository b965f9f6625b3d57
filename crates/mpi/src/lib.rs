//! The MPI standard in Rust types, a module for each chapter.
//!
//! The modules form layers, and each imports only from those below it:
//!
//! 1. Values: `error`, `status`, `request`, `signature`, `group`, `topology` and the like.
//! 2. `comm_core`, which is what faults and diagnoses need of a communicator, and `faults`.
//! 3. `runtime`, this process's part in a job, `recorder` and `comm`.
//! 4. The chapters: `p2p` and `coll`, then `constructors`, then the rest. They are functions and types that take a
//!    [`Comm`]. Only sending, receiving and running a collective are its methods.
//!
//! Ranks that are passed in must be in range; the language bindings check them, and name the
//! argument if they are not.

pub mod checkpoint;
mod checkpoint_gate;
pub mod coll;
pub mod comm;
mod comm_core;
pub mod constructors;
pub mod error;
mod faults;
pub mod file;
pub mod group;
pub mod hardware;
pub mod info;
pub mod p2p;
mod place;
pub mod processes;
pub mod recorder;
pub mod recovery;
pub mod request;
pub mod rma;
pub mod runtime;
mod scratch;
mod send_buffer;
pub mod session;
mod signature;
mod status;
pub mod stream;
pub mod topology;
pub mod world;

pub use comm::Comm;
pub use error::{Class, Error, Result};
pub use group::Group;
pub use info::Info;
pub use runtime::Runtime;
pub use session::Session;
