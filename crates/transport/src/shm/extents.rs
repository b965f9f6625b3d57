//! The parts of a clique's memory that exist only once they are used.

use std::io;

use rankwire_sys::host::die;
use rankwire_sys::memory::Shareable;
use rankwire_sys::sync::AtomicU64;

use crate::LANES;

/// The most sets of collective flags that one rank owns.
pub const NODES: usize = 64;
/// The most collective buffers that one rank hands out.
pub const BUFFERS: usize = 8;
/// The most that the settings allow a receiver in a lane.
const MOST_RINGS: usize = 64;
/// Each of a receiver's rings starts that much further into its page, so that their slots spread over a cache's sets.
pub const RING_STAGGER: usize = 128;

#[derive(Clone, Copy)]
pub enum Extent {
    /// The payloads of the cells that a rank sends in that lane.
    Blocks { lane: usize },
    /// It belongs to its receiver.
    Ring { lane: usize, number: usize },
    /// Collective flags. All ranks must give the same `len`, here and for a buffer.
    Node { number: usize, len: usize },
    /// A collective buffer.
    Buffer { number: usize, len: usize },
}

/// Where one rank's extents are in the file. Zero is none yet.
#[repr(C)]
pub struct Extents {
    blocks: [AtomicU64; LANES],
    nodes: [AtomicU64; NODES],
    buffers: [AtomicU64; BUFFERS],
    rings: [[AtomicU64; MOST_RINGS]; LANES],
}

// SAFETY: atomic integers only.
unsafe impl Shareable for Extents {}

impl Extents {
    pub fn offset_of(&self, extent: Extent) -> &AtomicU64 {
        match extent {
            Extent::Blocks { lane } => &self.blocks[lane],
            Extent::Ring { lane, number } => &self.rings[lane][number],
            Extent::Node { number, .. } => &self.nodes[number],
            Extent::Buffer { number, .. } => &self.buffers[number],
        }
    }
}

/// Without that memory, messages would be lost.
pub fn or_die<T>(result: io::Result<T>) -> T {
    result.unwrap_or_else(|cause| die(format_args!("cannot get more shared memory: {cause}")))
}
