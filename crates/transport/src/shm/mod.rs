//! Shared memory between the ranks of a clique.
//!
//! A pair starts on the receiver's queue. Once it is busy, the sender takes one of the receiver's
//! rings and says so in its last cell, which keeps frames in order across both.

mod batons;
#[cfg(not(loom))]
mod cells;
#[cfg(not(loom))]
mod endpoint;
#[cfg(not(loom))]
mod extents;
#[cfg(not(loom))]
mod layout;
mod lines;
mod node;
mod queue;
mod ring;
#[cfg(not(loom))]
mod segment;

#[cfg(not(loom))]
pub use {
    endpoint::{Endpoint, Outlet},
    extents::NODES,
    node::{CollectiveBuffer, Flags, NodeId, NodeMemory, Posts, Round, Terms},
    ring::INLINE,
    segment::Segment,
};
