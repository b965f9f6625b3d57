//! Barrier.

use rankwire_datatype::Buffer;

use super::phases::{self, Leaders};
use super::{bcast, binomial};
use crate::coll::node::{Node, Outcome};
use crate::coll::order::doublings;
use crate::coll::select::{self, Algorithm, Operation, Work};
use crate::coll::{Call, Collective, Team, boxed};

pub struct Barrier;

impl Collective for Barrier {
    fn call(&self) -> Call {
        Call::Barrier
    }

    #[inline(always)]
    fn work(&self) -> Option<Work> {
        Some(Work::new(Operation::Barrier, 0))
    }

    async fn run(&self, team: &Team<'_>) {
        if team.is_inter() {
            barrier(&team.local()).await;
            bcast::swap_and_spread(team, &Buffer::empty(), &Buffer::empty()).await;
        } else {
            barrier(team).await;
        }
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
        barrier(team).await
    }
}

async fn barrier(team: &Team<'_>) {
    match select::choose(team, Work::new(Operation::Barrier, 0)).algorithm {
        Algorithm::Hierarchical => boxed(|| hierarchical(team)).await,
        _ => dissemination(team).await,
    }
}

async fn hierarchical(team: &Team<'_>) {
    let leaders = Leaders::of_cliques(team, 0);
    let (group, network) = leaders.teams(team);
    if !phases::on_node(&group, |node| Barrier.run_on_node(node)).await {
        binomial::fan_in(&group).await;
    }
    if let Some(network) = network {
        dissemination(&network).await;
    }
    phases::release(&group, &Buffer::empty(), 0).await;
}

async fn dissemination(team: &Team<'_>) {
    let (rank, size) = (team.rank(), team.size());
    for distance in doublings(size) {
        let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
        team.exchange(to, &Buffer::empty(), from, Buffer::empty()).await;
    }
}
