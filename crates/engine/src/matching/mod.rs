//! Hashed matching that keeps MPI's order, with wildcards too.
//!
//! A message is looked up under each shape of pattern that is in use, so no operation walks a long queue.

mod chains;
mod envelope;
mod line;
mod posted;
mod summary;
#[cfg(test)]
mod tests;
mod unexpected;

pub use envelope::{ANY_SOURCE, ANY_TAG, Envelope, patterns_admitting};
pub use posted::Posted;
pub use unexpected::Unexpected;
