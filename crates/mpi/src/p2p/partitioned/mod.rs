//! Partitioned communication.
//!
//! A send and a receive match once, in the order of their making, by a header that gives the pair a context of its own.
//! In each round, neighbouring partitions of the sender's that are ready travel as one active message, which is marked
//! with the number of the first. The receiver may divide the same bytes differently.

mod receive;
mod send;

use std::sync::Arc;

use rankwire_engine::{Lane, Pollers};
pub use receive::PartitionedReceive;
pub use send::PartitionedSend;

use crate::p2p::Status;
use crate::request::until;
use crate::{Result, ensure};

/// Where a request is in its round. No task drives that: the engine moves the data, and whoever asks sees the end.
pub enum Stage {
    Inactive,
    Pending,
    Over(Status),
}

pub trait Partitioned: Send + Sync + 'static {
    /// Begins a round. It returns false, and does nothing, if the last has not been retired.
    fn start(&self) -> bool;

    /// It makes no progress. If a round is over, `retire` makes the request inactive.
    fn check(&self, retire: bool) -> Stage;
}

/// Lets the round of a request that is freed run to its end.
pub fn finish_unobserved(lane: &'static Lane, request: Arc<impl Partitioned>) {
    lane.spawn(Pollers::Any, until(move || !matches!(request.check(true), Stage::Pending)));
}

/// The context, the number of partitions, and the bytes in each.
type Header = [u64; 3];

#[inline]
fn ensure_partition(partition: usize, partitions: usize) -> Result {
    ensure!(partition < partitions, Arg, "partition is {partition}, but the request has {partitions}");
    Ok(())
}
