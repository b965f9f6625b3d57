//! Reduce-scatter.

use crate::coll::op::Op;

use super::gather::Rooted;
use super::{halving, reduce};
use crate::coll::node::{Node, Outcome};
use crate::coll::select::{Operation, Work};
use crate::coll::{Blocks, Call, Collective, Items, Reduction, Root, Team};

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

    fn op(&self) -> Option<&Op> {
        Some(&self.reduction.op)
    }

    #[inline(always)]
    fn work(&self) -> Option<Work> {
        Some(Work::reducing(Operation::ReduceScatter, &self.reduction))
    }

    async fn run(&self, team: &Team<'_>) {
        let (input, wants) = (&self.reduction.input, |rank: usize| self.starts[rank]..self.starts[rank + 1]);
        if !team.is_inter() {
            let team = &team.with_digest(self.starts.iter().copied());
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

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        node.reduce_scatter(&self.reduction, &self.starts, &self.output).await
    }
}
