//! A communicator's ranks in two tiers, so that few of a collective's messages cross the network.

use std::collections::HashMap;

use crate::comm_core::CommCore;

/// Groups of ranks, each within one clique and led by its first.
pub(crate) struct Tiers {
    /// The ranks of our own group.
    pub mates: Vec<u32>,
    pub leaders: Vec<u32>,
}

pub(crate) struct Hierarchy {
    /// A group for each clique.
    pub cliques: Tiers,
    /// The widest groups that are whole subtrees of the reductions' tree, if there are any.
    pub subtrees: Option<Tiers>,
}

pub fn clique_of(comm: &CommCore, rank: usize) -> u32 {
    comm.lane.engine().world.cliques.part_of(comm.group().peer(rank))
}

/// Every member finds the same with no messages.
pub fn find_hierarchy(comm: &CommCore) -> Option<Hierarchy> {
    let (cliques, rank): (Vec<_>, _) =
        ((0..comm.size()).map(|rank| clique_of(comm, rank)).collect(), comm.rank());
    let (ranks, mut firsts) = (0..comm.size() as u32, HashMap::new());
    let leads = |&other: &u32| *firsts.entry(cliques[other as usize]).or_insert(other) == other;
    let leaders: Vec<_> = ranks.clone().filter(leads).collect();
    if leaders.len() == 1 || leaders.len() == comm.size() {
        return None;
    }
    let mates = ranks.clone().filter(|&other| cliques[other as usize] == cliques[rank]).collect();
    // A subtree ends wherever the clique changes.
    let borders = (1..comm.size()).filter(|&other| cliques[other] != cliques[other - 1]);
    let width = 1 << borders.fold(0, |bits, border| bits | border).trailing_zeros();
    let subtrees = (width > 1).then(|| Tiers {
        mates: ranks.clone().skip(rank / width * width).take(width).collect(),
        leaders: ranks.step_by(width).collect(),
    });
    Some(Hierarchy { cliques: Tiers { mates, leaders }, subtrees })
}
