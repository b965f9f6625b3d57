//! A set of collective flags as plain words, for ranks that need to share a few and run no rounds on it.

use rankwire_sys::memory::View;
use rankwire_sys::sync::AtomicU64;

use super::super::super::extents::NODES;
use super::super::super::segment::Segment;
use super::{Head, NodeMemory, node_extent};

impl NodeMemory {
    /// Up to 64 words, in the place of the first posts. They hold whatever the set's last users have left there.
    pub fn words(&self, segment: &Segment, count: usize) -> View<[AtomicU64]> {
        let extent = node_extent(segment, self.id.0 as usize % NODES);
        segment.open(self.members[0], extent).slice(size_of::<Head>(), count)
    }
}
