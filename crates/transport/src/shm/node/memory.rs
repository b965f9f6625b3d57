//! Handing out collective flags and buffers. The first member of a node owns them, and tells the others a [`NodeId`].

mod words;

use rankwire_sys::doorbell::Doorbell;
use rankwire_sys::memory::View;
use rankwire_sys::sync::{AtomicU64, Ordering};

use super::super::extents::{BUFFERS, Extent, NODES};
use super::super::lines::LINE;
use super::super::segment::Segment;
use super::buffer::{CollectiveBuffer, buffer_bytes};
use super::flags::{Flags, Post};
use super::head::Head;
use super::tree::Tree;
use crate::Peer;

fn node_extent(segment: &Segment, number: usize) -> Extent {
    Extent::Node { number, len: size_of::<Head>() + Flags::posts_for(segment.ranks()) * size_of::<Post>() }
}

fn buffer_extent(segment: &Segment, number: usize) -> Extent {
    Extent::Buffer { number, len: buffer_bytes(segment.ranks(), &segment.tuning.node) }
}

/// The name of a use of the flags in the high bits, and their number among the owner's in the low.
#[derive(Clone, Copy)]
pub struct NodeId(pub u32);

pub struct NodeMemory {
    pub flags: Flags,
    pub id: NodeId,
    head: View<Head>,
    members: Vec<Peer>,
    me: usize,
    doorbells: Vec<View<Doorbell>>,
}

/// A rank's threads must take turns at the functions that have a segment.
impl NodeMemory {
    /// Takes a set of our flags. We must be the first member. If `is_modest`, it leaves half of all flags and buffers to others.
    pub fn create(segment: &Segment, is_modest: bool, members: Vec<Peer>) -> Option<NodeMemory> {
        for number in if is_modest { NODES / 2 } else { 0 }..NODES {
            let extent = segment.provide(segment.me, node_extent(segment, number)).ok()?;
            let head = extent.view::<Head>(0);
            if !head.is_in_use() {
                let posts = extent.slice::<Post>(size_of::<Head>(), Flags::posts_for(members.len()));
                posts.iter().for_each(Post::clear);
                return Some(NodeMemory::open(segment, NodeId(head.hand_out() | number as u32), members, 0));
            }
        }
        None
    }

    /// Joins as `members[me]`. It is too late once all who had joined have left.
    pub fn join(segment: &Segment, id: NodeId, members: Vec<Peer>, me: usize) -> Option<NodeMemory> {
        let head = segment.open(members[0], node_extent(segment, id.0 as usize % NODES)).view::<Head>(0);
        head.try_join(id.0).then(|| NodeMemory::open(segment, id, members, me))
    }

    fn open(segment: &Segment, id: NodeId, members: Vec<Peer>, me: usize) -> NodeMemory {
        let extent = segment.open(members[0], node_extent(segment, id.0 as usize % NODES));
        let posts = extent.slice(size_of::<Head>(), Flags::posts_for(members.len()));
        let (places, tuning) =
            (Vec::from_iter(members.iter().map(|&peer| segment.place_of(peer))), segment.tuning.node);
        NodeMemory {
            flags: Flags::new(posts, Tree::new(&places, me, tuning.fan_in, tuning.top)),
            id,
            head: extent.view(0),
            doorbells: members.iter().map(|&peer| segment.doorbell(peer)).collect(),
            members,
            me,
        }
    }

    /// Gives it a buffer, if we are the first member and have one left. A round must pass before others look for it.
    pub fn provide_buffer(&self, segment: &Segment) {
        if self.me != 0 || self.head.buffer.load(Ordering::Relaxed) != 0 {
            return;
        }
        let extents =
            (0..NODES).filter_map(|number| segment.find(segment.me, node_extent(segment, number))?.ok());
        let heads = extents.map(|extent| extent.view::<Head>(0)).filter(|head| head.is_in_use());
        let taken = Vec::from_iter(heads.map(|head| head.buffer.load(Ordering::Relaxed) as usize));
        let first = if self.id.0 as usize % NODES < NODES / 2 { 0 } else { BUFFERS / 2 };
        let free = (first..BUFFERS).find(|number| !taken.contains(&(number + 1)));
        if let Some(number) =
            free.filter(|&number| segment.provide(segment.me, buffer_extent(segment, number)).is_ok())
        {
            self.head.buffer.store(number as u32 + 1, Ordering::Relaxed);
        }
    }

    /// `None` if it has none, or this process has no room to map it.
    pub fn open_buffer(&self, segment: &Segment) -> Option<CollectiveBuffer> {
        let number = self.head.buffer.load(Ordering::Relaxed).checked_sub(1)? as usize;
        let extent = segment.find(self.members[0], buffer_extent(segment, number))?.ok()?;
        let tuning = &segment.tuning.node;
        let lines = extent.slice(0, buffer_bytes(segment.ranks(), tuning) / LINE);
        CollectiveBuffer::new(lines, self.members.len(), self.me, tuning)
    }

    /// A word that members write before a call's first round, and read after its last. Calls take two in turn.
    pub fn longest_queue(&self, call: u32) -> &AtomicU64 {
        &self.head.longest_queues[call as usize % 2]
    }

    #[inline(always)]
    pub fn wake_members(&self) {
        Doorbell::ring_all(self.doorbells.iter().map(|doorbell| &**doorbell));
    }

    /// For a member that leaves a round before its end. It never posts again, so no later round is ever complete.
    pub fn break_off(&self) {
        self.head.mark_broken();
        self.wake_members();
    }

    #[inline(always)]
    pub fn is_broken(&self) -> bool {
        self.head.is_broken()
    }
}

impl Drop for NodeMemory {
    fn drop(&mut self) {
        self.head.leave();
    }
}
