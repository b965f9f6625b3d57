//! Ordered, reliable frames and bulk data to a peer. This layer knows no tags.

#[cfg(not(loom))]
mod channels;
mod clique;
mod contact;
#[cfg(not(loom))]
pub mod fabric;
pub mod network;
mod secret;
pub mod shm;
pub mod socket;

#[cfg(not(loom))]
pub use channels::{Channels, Fabric, Networks, Via};
pub use clique::{Members, Partition};
pub use contact::{Contact, Lookup};
pub use secret::Secret;

/// A process that frames can be sent to: a rank of this job, or a number that [`socket::Directory`]
/// has given to a rank of another.
pub type Peer = u32;

/// The engine's part of a frame, beside the payload.
pub type Header = [u64; 3];

/// How many independent sets of channels join each pair of processes.
pub const LANES: usize = rankwire_job::presence::LANES;

/// What a receiver says after taking a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Continue,
    /// Leave further frames where they are, if that is possible.
    Enough,
}

/// The chunk size that keeps a pipeline busiest, by the square-root rule. `in_flight` is the
/// transport's bandwidth times its latency, in bytes.
pub fn pipeline_chunk(len: usize, in_flight: usize, largest: usize) -> usize {
    let ideal = (len as f32 * in_flight as f32).sqrt() / 2.75;
    (ideal as usize).max(1).next_power_of_two().min(largest)
}
