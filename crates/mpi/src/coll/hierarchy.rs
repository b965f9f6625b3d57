//! A communicator's ranks in two tiers, so that few of a collective's messages cross the network.

use std::collections::HashMap;

use super::Team;
use crate::Comm;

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

impl Comm {
    fn clique_of(&self, rank: usize) -> u32 {
        self.runtime.engine.world.cliques.part_of(self.group().peer(rank))
    }

    /// Every member finds the same with no messages.
    fn find_hierarchy(&self) -> Option<Hierarchy> {
        let (cliques, rank): (Vec<_>, _) =
            ((0..self.size()).map(|rank| self.clique_of(rank)).collect(), self.rank());
        let (ranks, mut firsts) = (0..self.size() as u32, HashMap::new());
        let leads = |&other: &u32| *firsts.entry(cliques[other as usize]).or_insert(other) == other;
        let leaders: Vec<_> = ranks.clone().filter(leads).collect();
        if leaders.len() == 1 || leaders.len() == self.size() {
            return None;
        }
        let mates = ranks.clone().filter(|&other| cliques[other as usize] == cliques[rank]).collect();
        // A subtree ends wherever the clique changes.
        let borders = (1..self.size()).filter(|&other| cliques[other] != cliques[other - 1]);
        let width = 1 << borders.fold(0, |bits, border| bits | border).trailing_zeros();
        let subtrees = (width > 1).then(|| Tiers {
            mates: ranks.clone().skip(rank / width * width).take(width).collect(),
            leaders: ranks.step_by(width).collect(),
        });
        Some(Hierarchy { cliques: Tiers { mates, leaders }, subtrees })
    }
}

impl<'a> Team<'a> {
    /// `None` unless the team has several cliques, and some have several ranks.
    pub(super) fn hierarchy(&self) -> Option<&'a Hierarchy> {
        let comm = self.comm;
        let applies = comm.spans_cliques() && !comm.spans_jobs() && self.is_whole_group();
        applies.then(|| comm.hierarchy.get_or_init(|| comm.find_hierarchy().map(Box::new)).as_deref())?
    }

    /// The cliques with that rank leading its own, and its place among the leaders.
    pub(super) fn led_by(&self, root: usize, Tiers { mates, leaders }: &Tiers) -> (Tiers, usize) {
        let is_with_root = |&rank: &u32| self.comm.clique_of(rank as usize) == self.comm.clique_of(root);
        // Among neighbours, it is the last leader that is not beyond the root.
        let place =
            leaders[..leaders.partition_point(|&rank| rank as usize <= root)].iter().rposition(is_with_root);
        let place = place.expect("a clique's leader is its first rank");
        let (mut mates, mut leaders) = (mates.clone(), leaders.clone());
        leaders[place] = root as u32;
        if let Some(among_mates) = mates.iter().position(|&rank| rank as usize == root) {
            mates.swap(0, among_mates);
        }
        (Tiers { mates, leaders }, place)
    }

    /// The team of our own group, and that of the leaders if we are one.
    pub(super) fn in_tiers<'b>(&'b self, tiers: &'b Tiers) -> (Team<'b>, Option<Team<'b>>) {
        (self.among(&tiers.mates).expect("we are in our own group"), self.among(&tiers.leaders))
    }
}
