//! Stream sockets: TCP between cliques, and Unix sockets to other jobs on this machine.
//!
//! A pair has one connection, which either side dials on first use. It starts with three greetings
//! that prove the secret both ways, and ends with a farewell. If it ends without, both dial again, and their session
//! goes on. A peer that refuses that call is dead.
//! If both dial at once, the process with the lower name leaves the other's call unanswered.

mod attempt;
mod connection;
mod dial;
mod directory;
mod door;
mod endpoint;
mod greeting;
mod inbox;
mod log;
mod outbox;
mod session;
#[cfg(test)]
mod tests;
mod wire;

pub use directory::{Card, Directory, Job, Lease};
pub use endpoint::Endpoint;
pub use greeting::{VERSION, obstacle, representation};
