//! A set of collective flags as plain words, for ranks that need to share a few and run no rounds on it.

use rankwire_sys::memory::{Shareable, View};
use rankwire_sys::sync::{AtomicU64, Ordering};

use super::super::super::extents::NODES;
use super::super::super::segment::Segment;
use super::{Head, NodeMemory, node_extent};

impl NodeMemory {
    /// Up to 64 words, in the place of the first posts. The first member makes them zero, before the others have joined.
    pub fn words<T: Shareable>(&self, segment: &Segment) -> View<T> {
        let extent = segment.open(self.members[0], node_extent(segment, self.id.0 as usize % NODES));
        if self.me == 0 {
            let words = extent.slice::<AtomicU64>(size_of::<Head>(), size_of::<T>().div_ceil(8));
            words.iter().for_each(|word| word.store(0, Ordering::Relaxed));
        }
        extent.view(size_of::<Head>())
    }
}
