//! A communicator's ranks in two tiers, so that few of a collective's messages cross the network.

use super::Team;
pub(super) use crate::comm::hierarchy::Tiers;
use crate::comm::hierarchy::{Hierarchy, clique_of, find_hierarchy};

impl<'a> Team<'a> {
    /// `None` unless the team has several cliques, and some have several ranks.
    pub(super) fn hierarchy(&self) -> Option<&'a Hierarchy> {
        let comm = self.comm;
        let applies = comm.spans_cliques() && !comm.spans_jobs() && self.is_whole_group();
        applies.then(|| comm.hierarchy.get_or_init(|| find_hierarchy(comm).map(Box::new)).as_deref())?
    }

    /// The cliques with that rank leading its own, and its place among the leaders.
    pub(super) fn led_by(&self, root: usize, Tiers { mates, leaders }: &Tiers) -> (Tiers, usize) {
        let is_with_root = |&rank: &u32| clique_of(self.comm, rank as usize) == clique_of(self.comm, root);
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
