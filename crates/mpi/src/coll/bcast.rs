//! Broadcast.

use rankwire_datatype::Buffer;

use super::barrier::doublings;
use super::hierarchy::Tiers;
use super::{Blocks, Call, Collective, Node, Outcome, Root, Scratch, Stop, Team, allgather, boxed};
use crate::Comm;

/// From this much a rank, a tree's repeated sends of the whole cost more than going through it in pieces.
const LONG_SHARE: usize = 8 << 10;
/// With messages, that also takes this many ranks.
const RING_RANKS: usize = 8;

/// On shared cores each level of a tree waits for a turn, so up to these limits the root sends to all.
const DIRECT_RANKS: usize = 64;
const DIRECT_BYTES: usize = 16 << 10;

pub struct Bcast {
    pub buffer: Buffer,
    pub root: Root,
}

impl Collective for Bcast {
    fn call(&self) -> Call {
        Call::Bcast(self.root)
    }

    async fn run(&self, team: &Team<'_>) {
        match self.root {
            Root::Rank(root) if team.is_inter() => {
                if team.rank() == 0 {
                    team.receive(root, self.buffer.clone()).await;
                }
                bcast(&team.local(), &self.buffer, 0).await;
            }
            Root::Rank(root) => bcast(team, &self.buffer, root).await,
            Root::Here => team.deliver(0, &self.buffer).await,
            Root::Beside => {}
        }
    }

    /// With short data the root should not have to wait for the others.
    fn suits_node(&self, comm: &Comm) -> bool {
        is_long(comm.size(), self.buffer.len(), comm.runtime.engine.is_oversubscribed())
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        let Root::Rank(root) = self.root else { return Err(Stop::Declined) };
        node.long().bcast(&self.buffer, root).await
    }
}

pub(super) async fn bcast(team: &Team<'_>, buffer: &Buffer, root: usize) {
    match team.hierarchy() {
        Some(hierarchy) => boxed(|| in_tiers(team, buffer, team.led_by(root, &hierarchy.cliques))).await,
        None => flat(team, buffer, root).await,
    }
}

/// The data enters each clique once.
async fn in_tiers(team: &Team<'_>, buffer: &Buffer, (tiers, root): (Tiers, usize)) {
    let (mates, leaders) = team.in_tiers(&tiers);
    if let Some(leaders) = leaders {
        flat(&leaders, buffer, root).await;
    }
    binomial(&mates, buffer, 0).await;
}

/// With up to three ranks the tree is direct anyway.
fn is_small_and_oversubscribed(size: usize, is_oversubscribed: bool) -> bool {
    is_oversubscribed && (4..=DIRECT_RANKS).contains(&size)
}

fn is_long(size: usize, len: usize, is_oversubscribed: bool) -> bool {
    if is_small_and_oversubscribed(size, is_oversubscribed) {
        len > DIRECT_BYTES
    } else {
        size > 2 && len / size >= LONG_SHARE
    }
}

async fn flat(team: &Team<'_>, buffer: &Buffer, root: usize) {
    let (size, is_oversubscribed) = (team.size(), team.is_oversubscribed());
    if is_long(size, buffer.len(), is_oversubscribed) {
        boxed(|| long(team, buffer, root)).await
    } else if is_small_and_oversubscribed(size, is_oversubscribed) {
        directly(team, buffer, root).await
    } else {
        binomial(team, buffer, root).await
    }
}

async fn long(team: &Team<'_>, buffer: &Buffer, root: usize) {
    let (size, is_oversubscribed, team) = (team.size(), team.is_oversubscribed(), &team.long());
    if is_small_and_oversubscribed(size, is_oversubscribed) {
        tree_in_place_of_direct(team, buffer, root).await
    } else if is_oversubscribed || size < RING_RANKS {
        // A ring and a tree copy the same number of bytes in all, which is what counts when cores are short.
        binomial(team, buffer, root).await
    } else {
        ring_in_place_of_tree(team, buffer, root).await
    }
}

async fn ring_in_place_of_tree(team: &Team<'_>, buffer: &Buffer, root: usize) {
    let (parent, children) = Tree::new(team, root).relatives();
    team.heralded(children, parent, scatter_and_ring(team, buffer, root)).await
}

async fn tree_in_place_of_direct(team: &Team<'_>, buffer: &Buffer, root: usize) {
    let tree = Tree::new(team, root);
    // The root's children hear from it anyway.
    let is_far = |place: &usize| place.count_ones() > 1;
    let to = if tree.place == 0 { 0..team.size() } else { 0..0 };
    let to = to.filter(is_far).map(|place| tree.rank_at(place)).collect();
    let from = Vec::from_iter(is_far(&tree.place).then_some(root));
    team.heralded(to, from, binomial(team, buffer, root)).await
}

pub(super) async fn directly(team: &Team<'_>, buffer: &Buffer, root: usize) {
    if team.rank() == root {
        team.in_steps(team.size(), |to| (to != root).then(|| (to, buffer.clone())), |_| None).await
    } else {
        team.receive(root, buffer.clone()).await
    }
}

/// The first ranks of an inter-communicator's two sides swap data, and each spreads what it got.
pub(super) async fn swap_and_spread(team: &Team<'_>, ours: &Buffer, theirs: &Buffer) {
    if team.rank() == 0 {
        team.exchange(0, ours, 0, theirs.clone()).await;
    }
    bcast(&team.local(), theirs, 0).await;
}

/// A rank's place in a binomial tree. Places count on from the root, and a subtree's are consecutive.
#[derive(Clone, Copy)]
pub(super) struct Tree {
    root: usize,
    size: usize,
    pub place: usize,
    /// The number of places in our subtree.
    pub width: usize,
}

impl Tree {
    pub fn new(team: &Team, root: usize) -> Tree {
        let (size, place) = (team.size(), (team.rank() + team.size() - root) % team.size());
        let width = if place == 0 { size } else { (1 << place.trailing_zeros()).min(size - place) };
        Tree { root, size, place, width }
    }

    pub fn rank_at(self, place: usize) -> usize {
        (place + self.root) % self.size
    }

    pub fn parent(self) -> Option<usize> {
        (self.place != 0).then(|| self.rank_at(self.place & (self.place - 1)))
    }

    /// The parent if there is one, and the children.
    pub fn relatives(self) -> (Vec<usize>, Vec<usize>) {
        (Vec::from_iter(self.parent()), self.children().map(|(child, _)| child).collect())
    }

    /// Each child's rank, and its subtree as places counted from ours. The largest comes first.
    pub fn children(self) -> impl Iterator<Item = (usize, std::ops::Range<usize>)> {
        doublings(self.width)
            .rev()
            .map(move |gap| (self.rank_at(self.place + gap), gap..self.width.min(2 * gap)))
    }
}

pub(super) async fn binomial(team: &Team<'_>, buffer: &Buffer, root: usize) {
    let tree = Tree::new(team, root);
    if let Some(parent) = tree.parent() {
        team.receive(parent, buffer.clone()).await;
    }
    team.all_at_once(tree.children().map(|(child, _)| (child, buffer.clone())), std::iter::empty()).await;
}

pub(super) async fn scatter_and_ring(team: &Team<'_>, buffer: &Buffer, root: usize) {
    let (rank, size, len) = (team.rank(), team.size(), buffer.len());
    // Shares are cut by bytes, as ranks may describe the data with different types.
    let packed = (!buffer.is_contiguous()).then(|| Scratch::new(len));
    let whole = packed.as_ref().map_or_else(|| buffer.clone(), Scratch::buffer);
    let start = whole.host_address().expect("scratch is contiguous").expose_provenance();
    let cut = |rank: usize| rank * len.div_ceil(size);
    let share = |rank: usize| {
        let (from, to) = (cut(rank).min(len), cut(rank + 1).min(len));
        // SAFETY: a part of `whole`, which outlives it.
        unsafe { Buffer::bytes(std::ptr::with_exposed_provenance_mut(start + from), to - from) }
    };
    if rank == root {
        if packed.is_some() {
            whole.copy_from(buffer, len);
        }
        team.in_steps(size, |to| (to != root).then(|| (to, share(to))), |_| None).await;
    } else {
        team.receive(root, share(rank)).await;
    }
    allgather::ring(team, &Blocks::Uneven((0..size).map(share).collect()), Some(root)).await;
    if packed.is_some() && rank != root {
        buffer.copy_from(&whole, len);
    }
}
