//! Handing out collective flags and buffers. The first member of a node owns them, and tells the others a [`NodeId`].

mod words;

use rankwire_sys::doorbell::Doorbell;
use rankwire_sys::memory::{Shareable, View};
use rankwire_sys::sync::{AtomicU32, AtomicU64, Ordering};

use super::super::extents::{BUFFERS, Extent, NODES};
use super::super::lines::LINE;
use super::super::segment::Segment;
use super::buffer::{CollectiveBuffer, buffer_bytes};
use super::flags::{Flags, Post};
use super::tree::Tree;
use crate::Peer;

/// The low bits of [`Head::users`] count the members that have joined and not left.
const USER_BITS: u32 = 16;

fn node_extent(segment: &Segment, number: usize) -> Extent {
    Extent::Node { number, len: size_of::<Head>() + Flags::posts_for(segment.ranks()) * size_of::<Post>() }
}

fn buffer_extent(segment: &Segment, number: usize) -> Extent {
    Extent::Buffer { number, len: buffer_bytes(segment.ranks(), &segment.tuning.node) }
}

#[repr(C, align(128))]
struct Head {
    /// The high bits count how often it has been handed out, which keeps out a latecomer to an earlier use.
    users: AtomicU32,
    is_broken: AtomicU32,
    /// The number of its buffer plus one, or zero.
    buffer: AtomicU32,
    longest_queues: [AtomicU64; 2],
}

// SAFETY: atomic integers only.
unsafe impl Shareable for Head {}

impl Head {
    fn is_in_use(&self) -> bool {
        // Acquires the releases in `drop`: the last members have finished reading.
        !self.users.load(Ordering::Acquire).is_multiple_of(1 << USER_BITS)
    }
}

/// The high bits of [`Head::users`], and the number among the owner's in the low.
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
                let users = head.users.load(Ordering::Relaxed).wrapping_add(1 << USER_BITS);
                posts.iter().for_each(Post::clear);
                head.is_broken.store(0, Ordering::Relaxed);
                head.buffer.store(0, Ordering::Relaxed);
                head.longest_queues.iter().for_each(|word| word.store(0, Ordering::Relaxed));
                head.users.store(users + 1, Ordering::Relaxed);
                return Some(NodeMemory::open(segment, NodeId(users | number as u32), members, 0));
            }
        }
        None
    }

    /// Joins as `members[me]`. It is too late once all who had joined have left.
    pub fn join(segment: &Segment, id: NodeId, members: Vec<Peer>, me: usize) -> Option<NodeMemory> {
        let head = segment.open(members[0], node_extent(segment, id.0 as usize % NODES)).view::<Head>(0);
        let is_ours =
            |users: &u32| users >> USER_BITS == id.0 >> USER_BITS && !users.is_multiple_of(1 << USER_BITS);
        let one_more = |users| Some(users).filter(is_ours).map(|users| users + 1);
        head.users.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).ok()?;
        Some(NodeMemory::open(segment, id, members, me))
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
        // Releases our earlier posts to the acquire in `is_broken`.
        self.head.is_broken.store(1, Ordering::Release);
        self.wake_members();
    }

    #[inline(always)]
    pub fn is_broken(&self) -> bool {
        self.head.is_broken.load(Ordering::Acquire) != 0
    }
}

impl Drop for NodeMemory {
    fn drop(&mut self) {
        // Releases our reads to the acquire in `is_in_use`.
        self.head.users.fetch_sub(1, Ordering::Release);
    }
}
