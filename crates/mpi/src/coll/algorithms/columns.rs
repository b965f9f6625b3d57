//! What the algorithms with several leaders share.
//!
//! The data is cut into *columns*. Each has a leader in every clique, and those talk only among themselves. So a host's
//! cores and adapters all have work. Long data is also cut into segments, whose phases overlap.

use std::ops::Range;

use super::partials::Across;
use super::{halving, phases};
use crate::coll::team::{Partners, both};
use crate::coll::{Items, Reduction, Team};
use crate::comm::Tiers;

pub(super) struct Columns<'a> {
    tiers: &'a Tiers,
    pub count: usize,
    /// The column that we lead, if any, and its leaders.
    own: Option<(usize, Vec<u32>)>,
}

impl<'a> Columns<'a> {
    /// As many as the smallest clique has ranks, up to `most`. Its first rank leads the first.
    pub fn new(team: &Team<'a>, most: usize) -> Columns<'a> {
        let hierarchy = team.hierarchy().expect("it is the algorithm's precondition");
        let columns =
            Columns { tiers: &hierarchy.cliques, count: most.clamp(1, hierarchy.smallest), own: None };
        let leader_in = |ranks: &[u32], column| ranks[columns.leader(column, ranks.len())];
        let own = (0..columns.count)
            .find(|&column| leader_in(columns.tiers.own_group(), column) as usize == team.rank())
            .map(|column| (column, columns.tiers.groups().map(|ranks| leader_in(ranks, column)).collect()));
        Columns { own, ..columns }
    }

    /// Its leader's place in a clique of that size. They are spread out, as a host's adapters are.
    pub fn leader(&self, column: usize, members: usize) -> usize {
        column * members / self.count
    }

    /// The column that we lead, and the team of its leaders.
    pub fn network<'b>(&'b self, team: &'b Team) -> Option<(usize, Team<'b>)> {
        self.own.as_ref().and_then(|(column, leaders)| Some((*column, team.among(leaders)?)))
    }

    /// For each member of our clique and then for its end, the number of columns that earlier members lead.
    pub fn firsts(&self) -> impl Iterator<Item = usize> {
        let members = self.tiers.own_group().len();
        (0..=members).map(move |member| (member * self.count).div_ceil(members))
    }

    /// Where each member's part of those items starts, and then their end. Only leaders have any.
    pub fn starts(&self, items: Range<usize>) -> Vec<usize> {
        self.firsts().map(|column| piece(items.clone(), column, self.count).start).collect()
    }
}

/// One of so many nearly equal pieces.
pub(super) fn piece(whole: Range<usize>, number: usize, pieces: usize) -> Range<usize> {
    let start = |number: usize| whole.start + number * whole.len() / pieces;
    start(number)..start(number + 1)
}

/// Takes each segment through a node phase, a network phase and a node phase. The network phase of one runs beside the
/// node phases of its neighbours. Those take turns, so that their messages and rounds have one order.
pub(super) async fn pipeline<Before: Future, Between: Future, After: Future<Output = ()>>(
    segments: usize,
    before: impl Fn(usize) -> Before,
    between: impl Fn(usize, Before::Output) -> Between,
    after: impl Fn(usize, Between::Output) -> After,
) {
    let (mut ready, mut arrived) = (None, None);
    for step in 0..segments + 2 {
        let network = async {
            let data = ready.take()?;
            Some(between(step - 1, data).await)
        };
        let node = async {
            let next = if step < segments { Some(before(step).await) } else { None };
            if let Some(data) = arrived.take() {
                after(step - 2, data).await;
            }
            next
        };
        (arrived, ready) = both(network, node).await;
    }
}

/// A first node phase. It leaves each member with our clique's partials of the items from its start to the next.
pub(super) async fn reduce(group: &Team<'_>, across: &Across<'_>, starts: &[usize], partials: &Items) {
    let Reduction { input, op } = across.reduction;
    let reduction = &Reduction { input: input.slice(starts[0]..starts[group.size()]), op: op.clone() };
    let starts = &Vec::from_iter(starts.iter().map(|start| start - starts[0]));
    let subtrees = &across.own_subtrees();
    if phases::on_node(group, |node| node.reduce_scatter(reduction, starts, subtrees, partials)).await {
        return;
    }
    let (_room, work) = input.scratch_like(reduction.input.count());
    halving::reduce(&across.subtree_team(group, subtrees), reduction, &work).await;
    // The steps below have no fixed pairs, so they may begin only where a difference in sizes is sure to show.
    let firsts = subtrees[1..].iter().map(|it| it.start);
    let to = Vec::from_iter(firsts.clone().filter(|&it| it == group.rank()).map(|_| 0));
    group.announced(Partners { to, from: firsts.filter(|_| group.rank() == 0).collect() }, async {}).await;
    let count = partials.count() / subtrees.len();
    for (number, subtree) in subtrees.iter().cloned().enumerate() {
        let partial = partials.slice(number * count..(number + 1) * count);
        halving::scatter(group, subtree, &work, |member| starts[member]..starts[member + 1], &partial).await;
    }
}
