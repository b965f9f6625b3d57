//! Broadcast.

use rankwire_datatype::Buffer;

use super::binomial::{self, Tree};
use super::phases::{self, Leaders};
use super::ring;
use crate::coll::node::{Node, Outcome, Stop};
use crate::coll::select::{self, Algorithm, Choice, Operation, Work};
use crate::coll::team::Partners;
use crate::coll::{Blocks, Call, Collective, Root, Team, boxed};
use crate::scratch::Scratch;

pub struct Bcast {
    pub buffer: Buffer,
    pub root: Root,
}

impl Collective for Bcast {
    fn call(&self) -> Call {
        Call::Bcast(self.root)
    }

    fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    #[inline(always)]
    fn work(&self) -> Option<Work> {
        Some(work(&self.buffer))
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

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        let Root::Rank(root) = self.root else { return Err(Stop::Declined) };
        node.bcast(&self.buffer, root).await
    }
}

#[inline(always)]
fn work(buffer: &Buffer) -> Work {
    Work::new(Operation::Bcast, buffer.len())
}

pub(crate) async fn bcast(team: &Team<'_>, buffer: &Buffer, root: usize) {
    match select::choose(team, work(buffer)) {
        Choice { algorithm: Algorithm::Hierarchical, .. } => boxed(|| hierarchical(team, buffer, root)).await,
        choice => flat(team, buffer, root, choice).await,
    }
}

/// The data enters each clique once.
async fn hierarchical(team: &Team<'_>, buffer: &Buffer, root: usize) {
    let leaders = Leaders::of_cliques(team, root);
    let (group, network) = leaders.teams(team);
    if let Some(network) = network {
        flat(&network, buffer, leaders.root, select::choose(&network, work(buffer))).await;
    }
    phases::release(&group, buffer, leaders.ours).await;
}

async fn flat(team: &Team<'_>, buffer: &Buffer, root: usize, choice: Choice) {
    match choice {
        Choice { algorithm: Algorithm::Linear, .. } => linear(team, buffer, root).await,
        Choice { algorithm: Algorithm::Binomial, shorter: None } => binomial::bcast(team, buffer, root).await,
        _ => boxed(|| long(team, buffer, root, choice)).await,
    }
}

async fn long(team: &Team<'_>, buffer: &Buffer, root: usize, Choice { algorithm, shorter }: Choice) {
    let (team, tree) = (&team.long(), Tree::new(team, root));
    let partners = match shorter {
        None => Partners::default(),
        Some(Algorithm::Linear) => beyond_the_children(tree),
        Some(_) => tree.upwards().reversed(),
    };
    match algorithm {
        Algorithm::ScatterRing => team.announced(partners, scatter_and_ring(team, buffer, root)).await,
        _ => team.announced(partners, binomial::bcast(team, buffer, root)).await,
    }
}

/// The partners of a linear broadcast that are none in a binomial one.
fn beyond_the_children(tree: Tree) -> Partners {
    let is_beyond = |place: &usize| place.count_ones() > 1;
    let places = if tree.place == 0 { 0..tree.width } else { 0..0 };
    Partners {
        to: places.filter(is_beyond).map(|place| tree.rank_at(place)).collect(),
        from: Vec::from_iter(is_beyond(&tree.place).then(|| tree.rank_at(0))),
    }
}

async fn linear(team: &Team<'_>, buffer: &Buffer, root: usize) {
    if team.rank() == root {
        team.in_steps(team.size(), |to| (to != root).then(|| (to, buffer.clone())), |_| None).await
    } else {
        team.receive(root, buffer.clone()).await
    }
}

/// The first ranks of an inter-communicator's two sides swap data, and each spreads what it got.
pub(crate) async fn swap_and_spread(team: &Team<'_>, ours: &Buffer, theirs: &Buffer) {
    if team.rank() == 0 {
        team.exchange(0, ours, 0, theirs.clone()).await;
    }
    bcast(&team.local(), theirs, 0).await;
}

async fn scatter_and_ring(team: &Team<'_>, buffer: &Buffer, root: usize) {
    let (rank, size, len) = (team.rank(), team.size(), buffer.len());
    // Shares are cut by bytes, as ranks may describe the data with different types.
    let packed = (!buffer.is_contiguous()).then(|| Scratch::new(len));
    let whole = packed.as_ref().map_or_else(|| buffer.clone(), Scratch::buffer);
    let cut = |rank: usize| len.min(rank * len.div_ceil(size));
    let share = |rank: usize| whole.contiguous_part(cut(rank)..cut(rank + 1)).expect("scratch is contiguous");
    if rank == root {
        if packed.is_some() {
            whole.copy_from(buffer, len);
        }
        team.in_steps(size, |to| (to != root).then(|| (to, share(to))), |_| None).await;
    } else {
        team.receive(root, share(rank)).await;
    }
    ring::allgather(team, &Blocks::Uneven((0..size).map(share).collect()), Some(root)).await;
    if packed.is_some() && rank != root {
        buffer.copy_from(&whole, len);
    }
}
