//! Inclusive and exclusive scans.

use std::iter::{empty, once};

use super::binomial::Tree;
use super::columns::{self, Columns, piece};
use super::partials::{self, Across, Partials};
use super::phases::Leaders;
use crate::coll::node::{Node, Outcome};
use crate::coll::order::{Fork, forks};
use crate::coll::select::{self, Algorithm, Operation, Work};
use crate::coll::stage::{Stage, Usage};
use crate::coll::{Call, Collective, Items, Reduction, Team, boxed};

pub struct Scan {
    pub reduction: Reduction,
    /// It may be the input. An exclusive scan leaves rank 0's alone.
    pub output: Items,
    pub is_inclusive: bool,
}

impl Collective for Scan {
    fn call(&self) -> Call {
        if self.is_inclusive { Call::Scan } else { Call::Exscan }
    }

    fn reduction(&self) -> Option<&Reduction> {
        Some(&self.reduction)
    }

    #[inline(always)]
    fn work(&self) -> Option<Work> {
        Some(Work::reducing(Operation::Scan, &self.reduction))
    }

    fn on_host(&self, stage: &mut Stage) -> Option<Self> {
        Some(Scan {
            reduction: stage.reduction(&self.reduction),
            output: stage.items(&self.output, Usage::Written),
            ..*self
        })
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        let prefix = 0..node.me() + usize::from(self.is_inclusive);
        node.fold(&self.reduction, std::slice::from_ref(&prefix), usize::MAX, Some(&self.output)).await
    }

    async fn run(&self, team: &Team<'_>) {
        match select::choose(team, Work::reducing(Operation::Scan, &self.reduction)).algorithm {
            Algorithm::Hierarchical => boxed(|| self.hierarchical(team)).await,
            _ => self.doubling(team).await,
        }
    }
}

impl Scan {
    /// The leader of a column gathers its clique's operands, learns what those before them combine to, and works out
    /// every member's result. Short data has one column.
    async fn hierarchical(&self, team: &Team<'_>) {
        let (input, bytes, tuning) = (&self.reduction.input, self.reduction.bytes(), team.comm.coll_tuning);
        // The first column has the same pairs at any size.
        let team = &team.with_digest(once(input.count()));
        let columns = &Columns::new(team, input.count().min(bytes / tuning.fold_bytes.max(1)));
        let (leaders, across) = (Leaders::of_cliques(team, 0), &Across::new(team, &self.reduction));
        let (group, network, ours) =
            (&leaders.teams(team).0, &columns.network(team), &across.tiers.own_places());
        // A leader holds a part of every member's operand.
        let segments =
            (bytes * team.size() / across.tiers.count() / columns.count).div_ceil(tuning.segment).max(1);
        let part = |items: &Items, segment, column| {
            items.slice(piece(piece(0..input.count(), segment, segments), column, columns.count))
        };
        let leaders = || (0..columns.count).map(|column| (column, columns.leader(column, ours.len())));
        let others = |member: &(usize, _)| member.0 != group.rank();
        let before = |segment| async move {
            let operands = network.as_ref().map(|&(column, _)| {
                let own = part(input, segment, column);
                let operands =
                    Partials::new(input, own.count(), ours.clone().map(|rank| rank..rank + 1).collect());
                operands.get(group.rank()).assign(&own);
                operands
            });
            let sends = leaders().map(|(column, leader)| (leader, part(input, segment, column).buffer()));
            let receives = operands
                .iter()
                .flat_map(|it| (0..ours.len()).map(|member| (member, it.get(member).buffer())));
            group.all_at_once(sends.filter(others), receives.filter(others)).await;
            operands
        };
        let between = |_, operands: Option<Partials>| async move {
            let (operands, (_, network)) = operands.zip(network.as_ref())?;
            let earlier = earlier_cliques(network, across, &operands).await;
            Some(self.results(across, earlier, &operands))
        };
        let after = |segment, results: Option<Partials>| async move {
            // An exclusive scan has nothing for rank 0, whose output may be empty.
            let has_result = |member: usize| self.is_inclusive || ours.start + member > 0;
            let is_due = has_result(group.rank());
            if let Some((results, &(column, _))) = results.as_ref().zip(network.as_ref()).filter(|_| is_due) {
                part(&self.output, segment, column).assign(&results.get(group.rank()));
            }
            let takers = || (0..ours.len()).filter(|&member| has_result(member));
            let sends =
                results.iter().flat_map(|it| takers().map(|member| (member, it.get(member).buffer())));
            let receives = leaders()
                .filter(|_| is_due)
                .map(|(column, leader)| (leader, part(&self.output, segment, column).buffer()));
            group.all_at_once(sends.filter(others), receives.filter(others)).await;
        };
        columns::pipeline(segments, before, between, after).await
    }

    /// Those of the ranks whose operands these are, after the `earlier` ones.
    fn results(&self, across: &Across, mut earlier: Option<Partials>, operands: &Partials) -> Partials {
        let results = Partials::new(&operands.items, operands.get(0).count(), operands.subtrees.clone());
        for (operand, (_, result)) in operands.all().zip(results.all()) {
            let so_far = across.join(earlier.iter().flat_map(Partials::all).chain([operand]));
            let counted = if self.is_inclusive { Some(&so_far) } else { earlier.as_ref() };
            partials::fold(
                &self.reduction.op,
                &Vec::from_iter(counted.into_iter().flat_map(Partials::all)),
                &result,
            );
            earlier = Some(so_far);
        }
        results
    }

    async fn doubling(&self, team: &Team<'_>) {
        let Scan { reduction: Reduction { input, op }, output, is_inclusive } = self;
        let (rank, size) = (team.rank(), team.size());
        // Memory that no step touches costs next to nothing.
        let [(_room, combined), (_more_room, theirs)] = [(); 2].map(|()| input.scratch_like(input.count()));
        // The reductions over our side of the next fork, and over the ranks of that side that count for our result.
        let (mut subtree, mut prefix) = (input, is_inclusive.then_some(input));
        for Fork { partner, width, sibling_is_left, .. } in
            forks(rank, size).filter(|fork| fork.partner < size)
        {
            // After the last fork nobody needs a subtree, so the data goes only one way.
            match (2 * width < size, sibling_is_left, prefix) {
                (true, ..) => {
                    team.exchange(partner, &subtree.buffer(), partner, theirs.buffer()).await;
                    op.combine(subtree, &theirs, sibling_is_left, &combined);
                    subtree = &combined;
                    match prefix {
                        _ if !sibling_is_left => continue,
                        Some(prefix) => op.combine(prefix, &theirs, true, output),
                        None => output.assign(&theirs),
                    }
                }
                (false, true, Some(prefix)) => {
                    team.receive_and_combine(partner, op, (prefix, &theirs), output).await
                }
                (false, true, None) => team.receive(partner, output.buffer()).await,
                (false, false, _) => {
                    let send = team.send(partner, &subtree.buffer());
                    prefix.inspect(|prefix| output.assign(prefix));
                    send.await;
                    return;
                }
            }
            prefix = Some(output);
        }
        prefix.inspect(|prefix| output.assign(prefix));
    }
}

/// The partials of all cliques before ours, if there are any. Subtrees' totals go up a tree, and these come down.
async fn earlier_cliques(network: &Team<'_>, across: &Across<'_>, operands: &Partials) -> Option<Partials> {
    let (tree, ours) = (Tree::new(network, 0), across.join(operands.all()));
    let (me, count) = (network.rank(), ours.get(0).count());
    // Nobody needs the total of a subtree that ends with the last clique.
    let is_needed = |end: usize| end < network.size();
    let children = Vec::from_iter(tree.children().map(|(child, places)| {
        let end = if is_needed(me + places.end) { me + places.end } else { child };
        (child, across.room(child..end, count))
    }));
    network.all_at_once(empty(), children.iter().map(|(child, total)| (*child, total.items.buffer()))).await;
    let before = |end: usize| {
        ours.all()
            .chain(children.iter().filter(move |(child, _)| *child < end).flat_map(|(_, total)| total.all()))
    };
    let mut earlier = None;
    if let Some(parent) = tree.parent() {
        let total = is_needed(me + tree.width).then(|| across.join(before(usize::MAX)));
        let total = total.unwrap_or_else(|| across.room(me..me, count));
        let landing = earlier.insert(across.room(0..me, count));
        network.exchange(parent, &total.items.buffer(), parent, landing.items.buffer()).await;
    }
    let theirs = |child: usize| across.join(earlier.iter().flat_map(Partials::all).chain(before(child)));
    let prefixes = Vec::from_iter(children.iter().map(|&(child, _)| (child, theirs(child))));
    network.all_at_once(prefixes.iter().map(|(child, it)| (*child, it.items.buffer())), empty()).await;
    earlier
}
