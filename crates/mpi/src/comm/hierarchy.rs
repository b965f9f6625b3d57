//! A communicator's ranks in two tiers, so that few of a collective's messages cross the network.

use std::ops::Range;

use crate::comm_core::CommCore;

/// The ranks in a group for each clique. Both are in ascending order.
pub(crate) struct Tiers {
    /// All ranks, group after group.
    pub ranks: Vec<u32>,
    /// The first rank of each group.
    pub leaders: Vec<u32>,
    /// Where each group starts in `ranks`, and then the number of those.
    starts: Vec<usize>,
    /// The number of our own group.
    pub own: usize,
}

impl Tiers {
    /// Puts ranks with equal keys together.
    fn new(comm: &CommCore, key: impl Fn(usize) -> usize) -> Tiers {
        let mut keyed = Vec::from_iter((0..comm.size()).map(|rank| (key(rank), rank as u32)));
        keyed.sort_unstable();
        let mut groups = Vec::from_iter(keyed.chunk_by(|left, right| left.0 == right.0));
        groups.sort_unstable_by_key(|group| group[0].1);
        let mut tiers = Tiers { ranks: Vec::new(), leaders: Vec::new(), starts: vec![0], own: 0 };
        for group in groups {
            tiers.leaders.push(group[0].1);
            tiers.ranks.extend(group.iter().map(|&(_, rank)| rank));
            tiers.starts.push(tiers.ranks.len());
        }
        Tiers { own: tiers.group_of(comm.rank()), ..tiers }
    }

    pub fn group(&self, number: usize) -> &[u32] {
        &self.ranks[self.starts[number]..self.starts[number + 1]]
    }

    pub fn groups(&self) -> impl Iterator<Item = &[u32]> {
        (0..self.leaders.len()).map(|number| self.group(number))
    }

    /// The number of that rank's group.
    pub fn group_of(&self, rank: usize) -> usize {
        // Where groups are runs of neighbours, it is the first that we try.
        let candidates = 0..self.leaders.partition_point(|&leader| leader as usize <= rank);
        let has_rank = |&number: &usize| self.group(number).binary_search(&(rank as u32)).is_ok();
        candidates.rev().find(has_rank).expect("every rank is in a group")
    }

    /// The number of groups.
    pub fn count(&self) -> usize {
        self.leaders.len()
    }

    /// Where those groups are in `ranks`.
    pub fn places(&self, groups: Range<usize>) -> Range<usize> {
        self.starts[groups.start]..self.starts[groups.end]
    }

    pub fn own_places(&self) -> Range<usize> {
        self.places(self.own..self.own + 1)
    }

    pub fn own_group(&self) -> &[u32] {
        self.group(self.own)
    }
}

pub(crate) struct Hierarchy {
    /// A group for each clique.
    pub cliques: Tiers,
    /// The ranks of the smallest clique, and of the largest.
    pub smallest: usize,
    pub largest: usize,
    /// Whether each clique's ranks follow each other.
    pub are_consecutive: bool,
    /// Whether they do, and each clique stands for one operand in the order of reductions.
    pub are_subtrees: bool,
}

impl Hierarchy {
    /// Every member finds the same with no messages. It is `None` for one clique, and for a clique of each rank.
    pub fn find(comm: &CommCore) -> Option<Hierarchy> {
        let clique_of = |rank| comm.lane.engine().world.cliques.part_of(comm.group().peer(rank)) as usize;
        let cliques = Tiers::new(comm, clique_of);
        if cliques.leaders.len() == 1 || cliques.leaders.len() == comm.size() {
            return None;
        }
        let sizes = || cliques.groups().map(<[u32]>::len);
        let (smallest, largest) = (sizes().min()?, sizes().max()?);
        let are_consecutive = cliques.ranks.is_sorted();
        // The order cuts its last subtree off, so that one may be smaller.
        let are_full = sizes().take(cliques.count() - 1).all(|size| size == largest);
        let are_subtrees = are_consecutive && largest.is_power_of_two() && are_full;
        Some(Hierarchy { cliques, smallest, largest, are_consecutive, are_subtrees })
    }
}
