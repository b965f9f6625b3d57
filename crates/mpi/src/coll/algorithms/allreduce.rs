//! Allreduce.

use super::columns::{self, Columns, piece};
use super::partials::{Across, Partials};
use super::phases::{self, Leaders};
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

    pub(super) async fn hierarchical(&self, team: &Team<'_>) {
        let (leaders, across) = (Leaders::of_cliques(team, 0), Across::new(team, &self.reduction));
        let (group, network) = leaders.teams(team);
        let partials =
            (network.is_some() && !across.is_regular).then(|| across.own_room(self.output.count()));
        let landing = partials.as_ref().map_or(&self.output, |it| &it.items);
        reduce::in_clique(&group, &across, 0, network.is_some().then_some(landing)).await;
        if let Some(network) = network {
            self.among_leaders(&network, &across, partials, self.output.clone()).await;
        }
        phases::release(&group, &self.output.buffer(), 0).await;
    }

    /// The network phase for those items of the output. Without `partials`, they hold our clique's only one.
    async fn among_leaders(
        &self,
        network: &Team<'_>,
        across: &Across<'_>,
        partials: Option<Partials>,
        items: Items,
    ) {
        let plan = self.in_place(items);
        let choice = plan.choose(network);
        match partials {
            None => plan.flat(network, choice).await,
            Some(ours) if choice.algorithm == Algorithm::Halving => {
                across.allreduce(&network.long(), ours, &plan.output, true).await
            }
            Some(ours) => across.allreduce(network, ours, &plan.output, false).await,
        }
    }

    /// Each leader reduces its column within its clique, and then with one rank of every other clique.
    async fn multi_leader(&self, team: &Team<'_>) {
        // Its first steps have the pairs of the hierarchical algorithm, in the cliques and among their first ranks.
        let (count, team) = (self.output.count(), &team.with_digest([self.output.count()].into_iter()));
        let (leaders, columns) = (Leaders::of_cliques(team, 0), &Columns::new(team, count));
        let (across, group) = (&Across::new(team, &self.reduction), &leaders.teams(team).0);
        let network = &columns.network(team);
        let segments =
            (self.reduction.bytes() / columns.count).div_ceil(team.comm.coll_tuning.segment).max(1);
        let starts = |segment| columns.starts(piece(0..count, segment, segments));
        let own = |starts: &[usize]| self.output.slice(starts[group.rank()]..starts[group.rank() + 1]);
        let before = |segment| async move {
            let starts = starts(segment);
            let (items, partials) =
                (own(&starts), (!across.is_regular).then(|| across.own_room(own(&starts).count())));
            columns::reduce(group, across, &starts, partials.as_ref().map_or(&items, |it| &it.items)).await;
            (items, partials)
        };
        let between = |_, (items, partials)| async move {
            if let Some((_, network)) = network {
                self.among_leaders(network, across, partials, items).await;
            }
        };
        let after = |segment, ()| async move {
            let shares = starts(segment).windows(2).map(|ends| self.output.part(ends[0]..ends[1])).collect();
            allgather::in_clique(group, &Blocks::Uneven(shares)).await
        };
        columns::pipeline(segments, before, between, after).await
    }

    async fn across(&self, team: &Team<'_>) {
        let (_room, ours) = reduce::within_side(team, &self.reduction).await;
        bcast::swap_and_spread(team, &ours.buffer(), &self.output.buffer()).await;
    }
}
