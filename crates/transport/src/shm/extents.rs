//! The parts of a clique's memory that exist only once they are used.

use std::io;
use std::sync::Arc;

use rankwire_job::control::Need;
use rankwire_sys::host::die;
use rankwire_sys::memory::{Mapping, Shareable};
use rankwire_sys::sync::{AtomicU64, Ordering};

use super::node::{BUFFERS, NODES, buffer_bytes, node_bytes};
use super::ring::Ring;
use super::segment::Segment;
use crate::{LANES, Peer};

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
    /// Collective flags.
    Node { number: usize },
    /// A collective buffer.
    Buffer { number: usize },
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

impl Segment {
    /// The place for the extent's offset, and its length.
    fn entry(&self, owner: Peer, extent: Extent) -> (&AtomicU64, usize) {
        let (extents, layout) = (&self.extents[owner as usize], &self.layout);
        match extent {
            Extent::Blocks { lane } => (&extents.blocks[lane], layout.blocks_per_rank * layout.largest_frame),
            Extent::Ring { lane, number } => {
                (&extents.rings[lane][number], layout.ring_bytes + number * RING_STAGGER + size_of::<Ring>())
            }
            Extent::Node { number } => (&extents.nodes[number], node_bytes(layout.ranks)),
            Extent::Buffer { number } => (&extents.buffers[number], buffer_bytes(layout.ranks)),
        }
    }

    /// Makes the extent unless it exists, and maps it. Only one rank may do that for it, and tells the others by a frame.
    pub(super) fn provide(&self, owner: Peer, extent: Extent) -> io::Result<Arc<Mapping>> {
        let (entry, len) = self.entry(owner, extent);
        let need = if matches!(extent, Extent::Blocks { .. }) { Need::Vital } else { Need::Optional };
        let offset = match entry.load(Ordering::Relaxed) {
            0 => self.heap.take(len, need)?,
            offset => offset as usize,
        };
        let mapping = self.heap.map(offset, len)?;
        entry.store(offset as u64, Ordering::Relaxed);
        Ok(mapping)
    }

    /// Maps the extent if it has been provided.
    pub(super) fn find(&self, owner: Peer, extent: Extent) -> Option<io::Result<Arc<Mapping>>> {
        let (entry, len) = self.entry(owner, extent);
        let offset = Some(entry.load(Ordering::Relaxed)).filter(|&offset| offset != 0)?;
        Some(self.heap.map(offset as usize, len))
    }

    /// The same for one that a peer has told us of.
    pub(super) fn open(&self, owner: Peer, extent: Extent) -> Arc<Mapping> {
        or_die(self.find(owner, extent).expect("shared memory is corrupt"))
    }
}

/// Without that memory, messages would be lost.
pub fn or_die<T>(result: io::Result<T>) -> T {
    result.unwrap_or_else(|cause| die(format_args!("cannot get more shared memory: {cause}")))
}
