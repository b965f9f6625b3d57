//! Allreduce.

use super::phases::{self, Leaders};
use super::reduce_scatter::ReduceScatter;
use super::{allgather, bcast, halving, reduce};
use crate::coll::node::{Node, Outcome, Shares};
use crate::coll::order::{Fork, forks};
use crate::coll::select::{self, Algorithm, Choice, Operation, Work};
use crate::coll::stage::{Stage, Usage};
use crate::coll::{Blocks, Call, Collective, Items, Reduction, Team, boxed};

pub struct Allreduce {
    pub reduction: Reduction,
    /// It may be the input.
    pub output: Items,
}

impl Collective for Allreduce {
    fn call(&self) -> Call {
        Call::Allreduce
    }

    fn reduction(&self) -> Option<&Reduction> {
        Some(&self.reduction)
    }

    #[inline(always)]
    fn work(&self) -> Option<Work> {
        Some(Work::reducing(Operation::Allreduce, &self.reduction))
    }

    async fn run(&self, team: &Team<'_>) {
        if team.is_inter() {
            return boxed(|| self.across(team)).await;
        }
        match self.choose(team) {
            Choice { algorithm: Algorithm::Hierarchical, .. } => boxed(|| self.hierarchical(team)).await,
            Choice { algorithm: Algorithm::MultiLeader, .. } => boxed(|| self.multi_leader(team)).await,
            // Halving has the pairs of all short algorithms that keep the order, but not of one that goes by cliques.
            choice @ Choice { shorter: Some(Algorithm::Hierarchical), .. } if self.reduction.is_exact() => {
                let (team, partners) = (&team.long(), Leaders::of_cliques(team, 0).upwards(team));
                boxed(|| team.announced(partners, self.flat(team, choice))).await
            }
            choice => self.flat(team, choice).await,
        }
    }

    fn on_host(&self, stage: &mut Stage) -> Option<Self> {
        Some(Allreduce {
            reduction: stage.reduction(&self.reduction),
            output: stage.items(&self.output, Usage::Written),
        })
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        node.reduce(&self.reduction, Shares::ToAll, Some(&self.output)).await
    }
}

impl Allreduce {
    fn in_place(&self, items: Items) -> Allreduce {
        Allreduce {
            reduction: Reduction { input: items.clone(), op: self.reduction.op.clone() },
            output: items,
        }
    }

    fn choose(&self, team: &Team) -> Choice {
        select::choose(team, Work::reducing(Operation::Allreduce, &self.reduction))
    }

    async fn flat(&self, team: &Team<'_>, choice: Choice) {
        match choice.algorithm {
            Algorithm::Halving => {
                let team = &team.long();
                halving::reduce(team, &self.reduction, &self.output).await;
                halving::allgather(team, &self.output).await;
            }
            Algorithm::Doubling => self.doubling(team).await,
            _ => {
                reduce::binomial(team, &self.reduction, 0, Some(&self.output)).await;
                bcast::bcast(team, &self.output.buffer(), 0).await;
            }
        }
    }

    async fn doubling(&self, team: &Team<'_>) {
        let Allreduce { reduction: Reduction { input, op }, output } = self;
        let (_scratch, room) = input.scratch_like(input.count());
        let mut ours = input;
        for Fork { partner, sibling_is_left, .. } in forks(team.rank(), team.size()) {
            let theirs = op.landing(ours, &room, sibling_is_left, output);
            team.exchange(partner, &ours.buffer(), partner, theirs.buffer()).await;
            op.combine(ours, theirs, sibling_is_left, output);
            ours = output;
        }
        output.assign(ours);
    }

    /// The groups are whole cliques if any order gives the same bits, and else equal subtrees of the one order.
    async fn hierarchical(&self, team: &Team<'_>) {
        let subtrees =
            team.hierarchy().and_then(|it| it.subtrees.as_ref()).filter(|_| !self.reduction.is_exact());
        let leaders = subtrees.map_or_else(|| Leaders::of_cliques(team, 0), |tiers| Leaders::new(tiers, 0));
        let (group, network) = leaders.teams(team);
        let output = network.is_some().then_some(&self.output);
        if !phases::on_node(&group, |node| reduce::on_node(node, &group, &self.reduction, 0, output)).await {
            reduce::binomial(&group, &self.reduction, 0, Some(&self.output)).await;
        }
        if let Some(network) = network {
            let partial = self.in_place(self.output.clone());
            partial.flat(&network, partial.choose(&network)).await;
        }
        phases::release(&group, &self.output.buffer(), 0).await;
    }

    /// Each rank reduces its share of the vector within its clique, and then with one rank of every other clique.
    async fn multi_leader(&self, team: &Team<'_>) {
        // Its first steps have the pairs of the hierarchical algorithm, in the cliques and among their first ranks.
        let team = &team.with_digest([self.output.count()].into_iter());
        let leaders = Leaders::of_cliques(team, 0);
        let (group, _) = leaders.teams(team);
        let starts = Vec::from_iter((0..=group.size()).map(|rank| rank * self.output.count() / group.size()));
        let shares =
            Blocks::Uneven(starts.windows(2).map(|ends| self.output.part(ends[0]..ends[1])).collect());
        let share = self.output.slice(starts[group.rank()]..starts[group.rank() + 1]);
        let local = ReduceScatter {
            reduction: self.reduction.clone(),
            output: share.clone(),
            starts,
            is_even: false,
        };
        if !phases::on_node(&group, |node| local.run_on_node(node)).await {
            local.run(&group).await;
        }
        let counterparts = Vec::from_iter(leaders.tiers.groups().map(|ranks| ranks[group.rank()]));
        let (network, partial) = (team.among(&counterparts).expect("we are one"), self.in_place(share));
        partial.flat(&network, partial.choose(&network)).await;
        if !phases::on_node(&group, |node| node.gather(None, Some(&shares))).await {
            allgather::in_place(&group, &shares).await;
        }
    }

    async fn across(&self, team: &Team<'_>) {
        let (_room, ours) = reduce::within_side(team, &self.reduction).await;
        bcast::swap_and_spread(team, &ours.buffer(), &self.output.buffer()).await;
    }
}
