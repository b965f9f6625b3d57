//! Reduce-scatter.

use super::gather::Rooted;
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
            if algorithm == Algorithm::Pairwise {
                // It begins with the same pairs as halving.
                let long = shorter.map(|_| team.long());
                return boxed(|| self.pairwise(long.as_ref().unwrap_or(team))).await;
            }
            let (_room, work) = input.scratch_like(input.count());
            halving::reduce(team, &self.reduction, &work).await;
            return halving::scatter(team, &work, wants, &self.output).await;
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
        node.reduce_scatter(&self.reduction, &self.starts, &self.output).await
    }
}

impl ReduceScatter {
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
