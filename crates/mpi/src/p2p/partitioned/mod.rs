//! Partitioned communication.
//!
//! A send and a receive match once, in the order of their making, by a header that gives the pair a context of its own.
//! In each round, neighbouring partitions of the sender's that are ready travel as one active message, which is marked
//! with the number of the first. The receiver may divide the same bytes differently.

mod receive;
mod send;

pub use receive::PartitionedReceive;
pub use send::PartitionedSend;

use crate::{Result, ensure};

/// The context, the number of partitions, and the bytes in each.
type Header = [u64; 3];

#[inline]
fn ensure_partition(partition: usize, partitions: usize) -> Result {
    ensure!(partition < partitions, Arg, "partition is {partition}, but the request has {partitions}");
    Ok(())
}
