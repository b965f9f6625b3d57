//! Reduce-scatter.

use std::iter::empty;

use super::allreduce::Allreduce;
use super::columns::{self, Columns};
use super::gather::Rooted;
use super::partials::{self, Across};
use super::phases::Leaders;
use super::{halving, reduce};
use crate::coll::node::{Node, Outcome};
use crate::coll::order::{Fork, forks};
use crate::coll::select::{self, Algorithm, Choice, Operation, Work};
use crate::coll::stage::{Stage, Usage};
use crate::coll::{Blocks, Call, Collective, Items, Reduction, Root, Team, boxed};

pub struct ReduceScatter {
    pub reduction: Reduction,
    /// It may be the start of the input.
    pub output: Items,
    /// Where each local rank's items start in the result, and then its length.
    pub starts: Vec<usize>,
    /// Whether the call gives one count for all.
    pub is_even: bool,
}

impl Collective for ReduceScatter {
    fn call(&self) -> Call {
        if self.is_even { Call::ReduceScatterBlock } else { Call::ReduceScatter }
    }

    fn reduction(&self) -> Option<&Reduction> {
        Some(&self.reduction)
    }

    #[inline(always)]
    fn work(&self) -> Option<Work> {
        Some(Work::reducing(Operation::ReduceScatter, &self.reduction))
    }

    async fn run(&self, team: &Team<'_>) {
        let (input, wants) = (&self.reduction.input, |rank: usize| self.starts[rank]..self.starts[rank + 1]);
        if !team.is_inter() {
            let team = &team.with_digest(self.starts.iter().copied());
            let Choice { algorithm, shorter } =
                select::choose(team, Work::reducing(Operation::ReduceScatter, &self.reduction));
            // Pairwise begins with the same pairs as halving.
            let long = shorter.map(|_| team.long());
            return match algorithm {
                Algorithm::Hierarchical => boxed(|| self.hierarchical(team)).await,
                Algorithm::MultiLeader => boxed(|| self.multi_leader(team)).await,
                Algorithm::Pairwise => boxed(|| self.pairwise(long.as_ref().unwrap_or(team))).await,
                _ => {
                    let (_room, work) = input.scratch_like(input.count());
                    halving::reduce(team, &self.reduction, &work).await;
                    halving::scatter(team, 0..team.size(), &work, wants, &self.output).await
                }
            };
        }
        let (_room, ours) = reduce::within_side(team, &self.reduction).await;
        let (_room, theirs) = input.scratch_like(ours.count());
        let mut all = None;
        if team.rank() == 0 {
            team.exchange(0, &ours.buffer(), 0, theirs.buffer()).await;
            all = Some(Blocks::Uneven((0..team.comm.size()).map(|rank| theirs.part(wants(rank))).collect()));
        }
        let ends = Rooted { root: Root::Rank(0), own: Some(self.output.buffer()), all, is_even: false };
        ends.scatter_linear(&team.local()).await;
    }

    fn on_host(&self, stage: &mut Stage) -> Option<Self> {
        let (reduction, output) =
            (stage.reduction(&self.reduction), stage.items(&self.output, Usage::Written));
        Some(ReduceScatter { reduction, output, starts: self.starts.clone(), ..*self })
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        let all = 0..node.size();
        node.reduce_scatter(&self.reduction, &self.starts, std::slice::from_ref(&all), &self.output).await
    }
}

impl ReduceScatter {
    /// An allreduce, which for short blocks takes no more messages.
    async fn hierarchical(&self, team: &Team<'_>) {
        let (_room, output) = self.reduction.input.scratch_like(self.reduction.input.count());
        let whole = Allreduce { reduction: self.reduction.clone(), output };
        whole.hierarchical(team).await;
        if !team.has_failed() {
            self.output.assign(&whole.output.slice(self.starts[team.rank()]..self.starts[team.rank() + 1]));
        }
    }

    /// In each step a clique reduces the blocks of another, and sends it those. Each leader has the blocks of the ranks
    /// from itself to the next leader.
    async fn multi_leader(&self, team: &Team<'_>) {
        let (leaders, columns) = (Leaders::of_cliques(team, 0), &Columns::new(team, usize::MAX));
        let (across, group) = (&Across::new(team, &self.reduction), &leaders.teams(team).0);
        let (tiers, network, me) = (across.tiers, &columns.network(team), group.rank());
        let (cliques, ours) = (tiers.count(), tiers.own_places());
        let starts = |clique: usize| {
            let ranks = tiers.places(clique..clique + 1);
            Vec::from_iter(
                columns.firsts().map(|column| self.starts[ranks.start + columns.leader(column, ranks.len())]),
            )
        };
        let held = starts(tiers.own);
        let held = held[me]..held[me + 1];
        let arrivals =
            &Vec::from_iter((0..cliques).map(|clique| across.room(clique..clique + 1, held.len())));
        let before = |step| async move {
            let starts = starts((tiers.own + 1 + step) % cliques);
            let leaving = (step + 1 < cliques).then(|| across.own_room(starts[me + 1] - starts[me]));
            columns::reduce(group, across, &starts, &leaving.as_ref().unwrap_or(&arrivals[tiers.own]).items)
                .await;
            leaving
        };
        let between = |step, leaving: Option<partials::Partials>| async move {
            if let Some(((_, network), leaving)) = network.as_ref().zip(leaving) {
                let (to, from) =
                    ((tiers.own + 1 + step) % cliques, (tiers.own + cliques - 1 - step) % cliques);
                network.exchange(to, &leaving.items.buffer(), from, arrivals[from].items.buffer()).await;
            }
        };
        columns::pipeline(cliques, before, between, |_, ()| async {}).await;

        let Some((column, _)) = network else {
            let leader =
                (0..columns.count).map(|it| columns.leader(it, ours.len())).take_while(|&it| it < me).last();
            return group.all_at_once(empty(), leader.map(|it| (it, self.output.buffer())).into_iter()).await;
        };
        let (_room, result) = self.reduction.input.scratch_like(held.len());
        match group.has_failed() {
            // Scratch starts uninitialised, and must not reach the program so.
            true => result.assign(&self.reduction.input.slice(held.clone())),
            false => partials::fold(
                &self.reduction.op,
                &Vec::from_iter(arrivals.iter().flat_map(|it| it.all())),
                &result,
            ),
        }
        let block = |member: usize| {
            result.slice(
                self.starts[ours.start + member] - held.start
                    ..self.starts[ours.start + member + 1] - held.start,
            )
        };
        self.output.assign(&block(me));
        let followers = me + 1..columns.leader(column + 1, ours.len());
        group.all_at_once(followers.map(|member| (member, block(member).buffer())), empty()).await;
    }

    /// Halving by whole blocks, a message for each. At each fork a rank keeps the blocks of those who are on the same side
    /// of their own forks of that width. So it is left with its own, and no last step has to move the results.
    async fn pairwise(&self, team: &Team<'_>) {
        let (Reduction { input, op }, rank, size) = (&self.reduction, team.rank(), team.size());
        let (block, mut ours) = (|owner: usize| self.starts[owner]..self.starts[owner + 1], input);
        let longest = (0..size).map(|owner| block(owner).len()).max().unwrap_or(0);
        // Only the pages that a step touches cost memory.
        let [(_room, work), (_more_room, spare)] =
            [input.count(), longest].map(|count| input.scratch_like(count));
        let mut result = input.slice(block(rank));
        for Fork { partner, width, .. } in forks(rank, size) {
            let blocks_of = |member: usize| (member % (2 * width)..size).step_by(2 * width).map(block);
            let sends: Vec<_> =
                blocks_of(partner).map(|given| team.send(partner, &ours.part(given))).collect();
            for kept in blocks_of(rank) {
                let is_last = 2 * width == size && self.output.base() != input.base();
                result = if is_last { self.output.clone() } else { work.slice(kept.clone()) };
                team.receive_and_combine(
                    partner,
                    op,
                    (&ours.slice(kept.clone()), &spare.slice(0..kept.len())),
                    &result,
                )
                .await;
            }
            for send in sends {
                send.await;
            }
            ours = &work;
        }
        self.output.assign(&result);
    }
}
