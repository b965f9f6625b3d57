//! Allgather.

use rankwire_datatype::Buffer;

use super::barrier::doublings;
use super::{Blocks, Call, Collective, Node, Outcome, Scratch, Team, alltoall, bcast, boxed};
use crate::Comm;

/// Up to this mean block length, fewer messages are worth an extra copy.
const BRUCK_BYTES: usize = 2048;
/// Up to this many ranks, one round of direct sends beats any forwarding.
const DIRECT_RANKS: usize = 4;

pub struct Allgather {
    /// `None` if our block is in place.
    pub own: Option<Buffer>,
    pub all: Blocks,
}

impl Collective for Allgather {
    fn call(&self) -> Call {
        if matches!(self.all, Blocks::Even(..)) { Call::Allgather } else { Call::Allgatherv }
    }

    async fn run(&self, team: &Team<'_>) {
        match &self.own {
            Some(own) if team.is_inter() => boxed(|| across(team, own, &self.all)).await,
            own => allgather(team, own.as_ref(), &self.all).await,
        }
    }

    fn suits_node(&self, comm: &Comm) -> bool {
        comm.moves_through_node()
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        node.allgather(self.own.as_ref(), &self.all).await
    }
}

fn suits_bruck(size: usize, all: &Blocks) -> bool {
    let total = || match all {
        Blocks::Even(..) => size * all.get(0).len(),
        _ => (0..size).map(|rank| all.get(rank).len()).sum(),
    };
    size > DIRECT_RANKS && total() <= size * BRUCK_BYTES
}

async fn allgather(team: &Team<'_>, own: Option<&Buffer>, all: &Blocks) {
    let (size, place) = (team.size(), all.get(team.rank()));
    if let Some(own) = own {
        team.copy(own, &place);
    }
    // All of these begin with a message to the next rank.
    if suits_bruck(size, all) {
        // Its messages hold several blocks, and would not show where the ranks think that uneven ones end.
        let is_uneven = !matches!(all, Blocks::Even(..));
        let signed = is_uneven.then(|| team.with_digest((0..size).map(|rank| all.get(rank).len())));
        bruck(signed.as_ref().unwrap_or(team), all).await
    } else if size <= DIRECT_RANKS || team.is_oversubscribed() {
        // On a shared core, each step of a ring would wait for a turn.
        alltoall::with_others(&team.long(), &Blocks::Same(place), all).await
    } else {
        ring(&team.long(), all, None).await
    }
}

async fn across(team: &Team<'_>, own: &Buffer, all: &Blocks) {
    let Blocks::Even(theirs, _) = all else {
        return alltoall::with_others(team, &Blocks::Same(own.clone()), all).await;
    };
    let (local, len) = (team.local(), own.len());
    let ours = Scratch::new(local.size() * len);
    let blocks =
        Blocks::Uneven((0..local.size()).map(|rank| ours.part(rank * len..(rank + 1) * len)).collect());
    allgather(&local, Some(own), &blocks).await;
    bcast::swap_and_spread(team, &ours.buffer(), &theirs.buffer()).await;
}

/// Doubles the number of blocks that each rank holds in every step. Our own block must be in place.
pub(super) async fn bruck(team: &Team<'_>, all: &Blocks) {
    let (rank, size) = (team.rank(), team.size());
    let block = |place: usize| all.get((rank + size - place) % size);
    let mut ends = vec![0; size + 1];
    (0..size).for_each(|place| ends[place + 1] = ends[place] + block(place).len());
    let packed = Scratch::new(ends[size]);
    let blocks = |first: usize, count: usize| packed.part(ends[first]..ends[first + count]);
    team.copy(&block(0), &blocks(0, 1));
    for held in doublings(size) {
        let count = held.min(size - held);
        team.exchange(
            (rank + held) % size,
            &blocks(0, count),
            (rank + size - held) % size,
            blocks(held, count),
        )
        .await;
    }
    (1..size).for_each(|place| team.copy(&blocks(place, 1), &block(place)));
}

/// Passes the blocks round a ring. Nothing is sent to a rank that `has_all` of them.
pub(super) async fn ring(team: &Team<'_>, all: &Blocks, has_all: Option<usize>) {
    let (rank, size) = (team.rank(), team.size());
    let back = |steps: usize| (rank + size - steps) % size;
    let next = Some((rank + 1) % size).filter(|&next| Some(next) != has_all);
    for step in 1..size {
        let send = next.map(|next| team.send(next, &all.get(back(step - 1))));
        if Some(rank) != has_all {
            team.receive(back(1), all.get(back(step))).await;
        }
        if let Some(send) = send {
            send.await;
        }
    }
}
