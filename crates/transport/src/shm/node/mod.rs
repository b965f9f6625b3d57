//! The memory in which some ranks of a clique run collectives without messages: flags, and a buffer for long data.

#[cfg(not(loom))]
mod buffer;
#[cfg_attr(loom, expect(dead_code))]
mod flags;
#[cfg_attr(all(loom, not(test)), expect(dead_code))]
mod head;
#[cfg(not(loom))]
mod memory;
mod tree;

#[cfg(not(loom))]
pub use {
    buffer::CollectiveBuffer,
    flags::{Flags, Posts, Round, Terms},
    memory::{NodeId, NodeMemory},
};
