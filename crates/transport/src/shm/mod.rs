//! Shared memory between the ranks of a clique.
//!
//! A pair starts on the receiver's queue. Once it is busy, the sender takes one of the receiver's
//! rings and says so in its last cell, which keeps frames in order across both.

mod batons;
#[cfg(not(loom))]
mod board;
#[cfg(not(loom))]
mod cells;
#[cfg(not(loom))]
mod census;
#[cfg(not(loom))]
mod endpoint;
#[cfg(not(loom))]
mod extents;
#[cfg(not(loom))]
mod layout;
mod queue;
mod ring;
#[cfg(not(loom))]
mod segment;
#[cfg(not(loom))]
mod table;
#[cfg(not(loom))]
mod trays;

#[cfg(not(loom))]
pub use {
    board::{Board, Posts, Round},
    endpoint::{Endpoint, Outlet},
    ring::INLINE,
    segment::Segment,
    table::Table,
    trays::Trays,
};
