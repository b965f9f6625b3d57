//! Stream sockets: TCP between cliques, and Unix sockets to other jobs on this machine.
//!
//! A pair has one connection, which either side dials on first use. It starts with three greetings
//! that prove the secret both ways, and ends with a farewell. One that ends without is a death.
//! If both dial at once, the process with the lower name leaves the other's call unanswered.

mod attempt;
mod connection;
mod dial;
mod directory;
mod door;
mod endpoint;
mod greeting;
mod inbox;
mod outbox;
#[cfg(test)]
mod tests;
mod wire;

pub use directory::{Card, Directory, Job, Lease};
pub use endpoint::Endpoint;
pub use greeting::{REPRESENTATION, VERSION};
