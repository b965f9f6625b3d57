//! Unix sockets to the processes of other jobs on this machine.
//!
//! A connection carries frames one way, and its sender dials it on first use. It starts with a
//! greeting that proves the receiver's secret, and ends with a farewell. One that ends without is a death.

mod directory;
mod endpoint;

pub use directory::{Card, Directory, Job, Lease};
pub use endpoint::{Endpoint, Event, LARGEST_FRAME};
