//! Barrier.

use rankwire_datatype::Buffer;

use super::hierarchy::Tiers;
use super::{Call, Collective, Node, Outcome, Team, bcast, boxed};
use crate::Comm;

pub struct Barrier;

impl Collective for Barrier {
    fn call(&self) -> Call {
        Call::Barrier
    }

    async fn run(&self, team: &Team<'_>) {
        if team.is_inter() {
            within_group(&team.local()).await;
            bcast::swap_and_spread(team, &Buffer::empty(), &Buffer::empty()).await;
        } else {
            within_group(team).await;
        }
    }

    fn suits_node(&self, _: &Comm) -> bool {
        true
    }

    #[inline(always)]
    async fn run_on_node<const BLOCKING: bool>(&self, mut node: Node<'_, BLOCKING>) -> Outcome {
        node.barrier(0).await.map(drop)
    }
}

/// The barrier of `MPI_Finalize`, which matches no other.
pub struct LastBarrier;

impl Collective for LastBarrier {
    fn call(&self) -> Call {
        Call::Finalize
    }

    async fn run(&self, team: &Team<'_>) {
        within_group(team).await
    }
}

async fn within_group(team: &Team<'_>) {
    match team.hierarchy() {
        Some(hierarchy) => boxed(|| in_tiers(team, &hierarchy.cliques)).await,
        None => dissemination(team).await,
    }
}

async fn in_tiers(team: &Team<'_>, tiers: &Tiers) {
    let (mates, leaders) = team.in_tiers(tiers);
    let tree = bcast::Tree::new(&mates, 0);
    mates.all_at_once(std::iter::empty(), tree.children().map(|(child, _)| (child, Buffer::empty()))).await;
    if let Some(parent) = tree.parent() {
        mates.deliver(parent, &Buffer::empty()).await;
    }
    if let Some(leaders) = leaders {
        dissemination(&leaders).await;
    }
    bcast::binomial(&mates, &Buffer::empty(), 0).await;
}

async fn dissemination(team: &Team<'_>) {
    let (rank, size) = (team.rank(), team.size());
    for distance in doublings(size) {
        team.exchange(
            (rank + distance) % size,
            &Buffer::empty(),
            (rank + size - distance) % size,
            Buffer::empty(),
        )
        .await;
    }
}

/// The powers of two below `limit`.
pub(super) fn doublings(limit: usize) -> impl DoubleEndedIterator<Item = usize> + Send {
    (0..limit.next_power_of_two().ilog2()).map(|bit| 1 << bit)
}
