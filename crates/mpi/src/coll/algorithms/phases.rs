//! What the hierarchical algorithms share: a node phase within each clique, a network phase among leaders, and a node
//! phase again.
//!
//! Each clique finds for itself whether its node phases use the collective flags or messages. The others cannot tell.

use std::borrow::Cow;

use rankwire_datatype::Buffer;

use super::binomial::{self, Tree};
use crate::coll::node::{Node, Outcome, unless_declined};
use crate::coll::team::{Partners, Team};
use crate::comm::Tiers;

/// One leader for each group: the root in its own, and the first rank in the others.
pub(super) struct Leaders<'a> {
    pub tiers: &'a Tiers,
    ranks: Cow<'a, [u32]>,
    /// The root's place among the leaders.
    pub root: usize,
    /// Our leader's place in our group.
    pub ours: usize,
}

impl<'a> Leaders<'a> {
    pub fn of_cliques(team: &Team<'a>, root: usize) -> Leaders<'a> {
        let tiers = &team.hierarchy().expect("it is the algorithm's precondition").cliques;
        let (group, mut ranks) = (tiers.group_of(root), Cow::from(&tiers.leaders));
        if ranks[group] as usize != root {
            ranks.to_mut()[group] = root as u32;
        }
        let ours = tiers.own_group().binary_search(&(root as u32)).unwrap_or(0);
        Leaders { tiers, ranks, root: group, ours }
    }

    /// The team of our own group, and that of the leaders if we are one.
    pub fn teams<'b>(&'b self, team: &'b Team) -> (Team<'b>, Option<Team<'b>>) {
        (team.among(self.tiers.own_group()).expect("we are in our own group"), team.among(&self.ranks))
    }

    /// Our partners when data flows to the root by a binomial tree in each group, and one among the leaders.
    pub fn upwards(&self, team: &Team) -> Partners {
        let ((group, leaders), mut all) = (self.teams(team), Partners::default());
        for (tier, root) in [(group, self.ours)].into_iter().chain(leaders.zip(Some(self.root))) {
            let Partners { to, from } = Tree::new(&tier, root).upwards();
            all.to.extend(to.into_iter().map(|rank| tier.rank_in_comm(rank)));
            all.from.extend(from.into_iter().map(|rank| tier.rank_in_comm(rank)));
        }
        all
    }
}

/// Runs a node phase on the flags. If it returns false, the whole clique must run that phase with messages.
pub(super) async fn on_node<'a, F: Future<Output = Outcome>>(
    team: &Team<'a>,
    phase: impl FnOnce(Node<'a, false>) -> F,
) -> bool {
    let Some(node) = Node::for_phase(team) else { return false };
    unless_declined(phase(node).await).map(|result| result.unwrap_or_else(|error| team.fail(error))).is_some()
}

/// The last phase: every rank gets its leader's data.
pub(super) async fn release(group: &Team<'_>, data: &Buffer, leader: usize) {
    if !on_node(group, |node| node.bcast(data, leader)).await {
        binomial::bcast(group, data, leader).await
    }
}
