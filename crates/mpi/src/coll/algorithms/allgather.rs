//! Allgather.

use rankwire_datatype::{Buffer, is_heterogeneous};

use super::gather::Rooted;
use super::phases::{self, Leaders};
use super::{alltoall, bcast, ring};
use crate::coll::node::{Node, Outcome};
use crate::coll::order::doublings;
use crate::coll::select::{self, Algorithm, Choice, Operation, Work};
use crate::coll::stage::{Stage, Usage};
use crate::coll::team::both;
use crate::coll::{Blocks, Call, Collective, Items, Root, Team, boxed};
use crate::scratch::Scratch;

pub struct Allgather {
    /// `None` if our block is in place.
    pub own: Option<Buffer>,
    pub all: Blocks,
}

impl Collective for Allgather {
    fn call(&self) -> Call {
        if matches!(self.all, Blocks::Even(..)) { Call::Allgather } else { Call::Allgatherv }
    }

    #[inline(always)]
    fn work(&self) -> Option<Work> {
        Some(work(&self.all))
    }

    async fn run(&self, team: &Team<'_>) {
        let ranks = 0..team.comm.peers().len();
        match &self.own {
            _ if is_heterogeneous() && ranks.into_iter().any(|rank| self.all.get(rank).is_rounding()) => {
                boxed(|| self.run_on_copies(team)).await
            }
            Some(own) if team.is_inter() => boxed(|| across(team, own, &self.all)).await,
            own => allgather(team, own.as_ref(), &self.all).await,
        }
    }

    fn on_host(&self, stage: &mut Stage) -> Option<Self> {
        let all = stage.blocks(&self.all, if self.own.is_some() { Usage::Written } else { Usage::Both });
        Some(Allgather { own: self.own.as_ref().map(|own| stage.block(own, Usage::Read)), all })
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        node.gather(self.own.as_ref(), Some(&self.all)).await
    }
}

impl Allgather {
    /// Others must get the blocks that have come, and not what this processor can hold of them.
    async fn run_on_copies(&self, team: &Team<'_>) {
        let ranks = 0..team.comm.peers().len();
        let lengths = ranks.clone().map(|rank| self.all.len_of(rank));
        let packed = Scratch::zeroed(lengths.clone().sum());
        let copies = match self.all {
            Blocks::Even(..) => Blocks::Even(Items::of_bytes(&packed), self.all.len_of(0)),
            _ => Blocks::cut(&packed, lengths),
        };
        match &self.own {
            Some(own) if team.is_inter() => across(team, own, &copies).await,
            own => {
                allgather(team, Some(&own.clone().unwrap_or_else(|| self.all.get(team.rank()))), &copies)
                    .await
            }
        }
        ranks.for_each(|rank| self.all.get(rank).copy_from(&copies.get(rank), copies.len_of(rank)));
    }
}

#[inline(always)]
fn work(all: &Blocks) -> Work {
    Work::new(Operation::Allgather, all.mean_len())
}

async fn allgather(team: &Team<'_>, own: Option<&Buffer>, all: &Blocks) {
    if let Some(own) = own {
        team.copy(own, &all.get(team.rank()));
    }
    match select::choose(team, work(all)) {
        Choice { algorithm: Algorithm::Hierarchical, .. } => boxed(|| hierarchical(team, all)).await,
        Choice { algorithm: Algorithm::MultiLeader, .. } => boxed(|| multi_leader(team, all)).await,
        choice => flat(team, all, choice).await,
    }
}

/// For a team that is not hierarchical. Our own block must be in place.
async fn in_place(team: &Team<'_>, all: &Blocks) {
    flat(team, all, select::choose(team, work(all))).await
}

/// A node phase. Our own block must be in place.
pub(super) async fn in_clique(group: &Team<'_>, all: &Blocks) {
    if !phases::on_node(group, |node| node.gather(None, Some(all))).await {
        in_place(group, all).await;
    }
}

/// Each of these begins with a message to the next rank, so one that has chosen another finds out.
async fn flat(team: &Team<'_>, all: &Blocks, Choice { algorithm, shorter }: Choice) {
    let long = shorter.map(|_| team.long());
    let team = long.as_ref().unwrap_or(team);
    match algorithm {
        Algorithm::Linear => alltoall::linear(team, &Blocks::Same(all.get(team.rank())), all, || {}).await,
        Algorithm::Bruck => {
            let signed = (!matches!(all, Blocks::Even(..))).then(|| with_lengths(team, all));
            bruck(signed.as_ref().unwrap_or(team), all).await
        }
        _ => ring::allgather(team, all, None).await,
    }
}

/// A message that holds several blocks would not show where the ranks think that each ends.
fn with_lengths<'a>(team: &'a Team, all: &Blocks) -> Team<'a> {
    team.with_digest((0..team.size()).map(|rank| all.len_of(rank)))
}

/// The blocks travel packed, clique after clique. Our own must be in place.
async fn hierarchical(team: &Team<'_>, all: &Blocks) {
    let team = &with_lengths(team, all);
    let leaders = Leaders::of_cliques(team, 0);
    let ((group, network), tiers) = (leaders.teams(team), leaders.tiers);
    let lengths = |ranks: &[u32]| Vec::from_iter(ranks.iter().map(|&rank| all.len_of(rank as usize)));
    let packed = Scratch::zeroed(lengths(&tiers.ranks).iter().sum());
    let blocks = Blocks::cut(&packed, lengths(&tiers.ranks));
    let of_group = || Blocks::Uneven(tiers.own_places().map(|place| blocks.get(place)).collect());
    let (own, is_even) = (Some(all.get(team.rank())), matches!(all, Blocks::Even(..)));
    let local = Rooted { root: Root::Rank(0), own, all: network.is_some().then(of_group), is_even };
    if !phases::on_node(&group, |node| node.gather(local.own.as_ref(), local.all.as_ref())).await {
        match is_even {
            true => local.gather_binomial(&group, 0).await,
            false => local.gather_linear(&group).await,
        }
    }
    if let Some(network) = network {
        let cliques = Blocks::cut(&packed, tiers.groups().map(|ranks| lengths(ranks).iter().sum()));
        in_place(&network, &cliques).await;
    }
    phases::release(&group, &packed.buffer(), 0).await;
    for (place, &rank) in tiers.ranks.iter().enumerate().filter(|&(_, &rank)| rank as usize != team.rank()) {
        team.copy(&blocks.get(place), &all.get(rank as usize));
    }
}

/// Each clique's blocks go round a ring of the cliques, where they stay in place. A clique deals the blocks of another
/// to its members, who pass them on, and meanwhile share the last ones with each other. Our own must be in place.
async fn multi_leader(team: &Team<'_>, all: &Blocks) {
    // It begins with a message to the next member and the next clique, which shows any other choice.
    let team = &with_lengths(team, all);
    let leaders = Leaders::of_cliques(team, 0);
    let (group, tiers) = (&leaders.teams(team).0, leaders.tiers);
    let back =
        |steps: usize| tiers.group((tiers.own + tiers.count() - steps % tiers.count()) % tiers.count());
    // The blocks of that clique that are ours to handle, and who handles each in the other.
    let dealt = |owners: &'_ [u32], other: &'_ [u32]| {
        let ours = owners.iter().enumerate().skip(group.rank()).step_by(group.size());
        Vec::from_iter(
            ours.map(|(place, &rank)| (other[place % other.len()] as usize, all.get(rank as usize))),
        )
    };
    let share = |step: usize| async move {
        for owners in back(step).chunks(group.size()) {
            let block =
                |member| owners.get(member).map_or_else(Buffer::empty, |&rank| all.get(rank as usize));
            in_clique(group, &Blocks::Uneven((0..group.size()).map(block).collect())).await;
        }
    };
    for step in 1..tiers.count() {
        let (sends, receives) = (dealt(back(step - 1), back(tiers.count() - 1)), dealt(back(step), back(1)));
        both(team.all_at_once(sends.into_iter(), receives.into_iter()), share(step - 1)).await;
    }
    share(tiers.count() - 1).await
}

async fn across(team: &Team<'_>, own: &Buffer, all: &Blocks) {
    // Blocks that are packed together have lost the types that `-strict` checks.
    let (Blocks::Even(theirs, _), false) = (all, Buffer::keeps_types()) else {
        return alltoall::linear(team, &Blocks::Same(own.clone()), all, || {}).await;
    };
    let (local, len) = (team.local(), own.len());
    let ours = Scratch::new(local.size() * len);
    let blocks = Blocks::cut(&ours, std::iter::repeat_n(len, local.size()));
    allgather(&local, Some(own), &blocks).await;
    bcast::swap_and_spread(team, &ours.buffer(), &theirs.buffer()).await;
}

/// Doubles the number of blocks that each rank holds in every step. Our own block must be in place.
async fn bruck(team: &Team<'_>, all: &Blocks) {
    let (rank, size) = (team.rank(), team.size());
    let block = |place: usize| all.get((rank + size - place) % size);
    let mut ends = vec![0; size + 1];
    (0..size).for_each(|place| ends[place + 1] = ends[place] + all.len_of((rank + size - place) % size));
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
