//! Inclusive and exclusive scans.

use crate::coll::op::Op;

use crate::coll::node::{Node, Outcome};
use crate::coll::order::{Fork, forks};
use crate::coll::select::{Operation, Work};
use crate::coll::{Call, Collective, Items, Reduction, Team};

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

    fn op(&self) -> Option<&Op> {
        Some(&self.reduction.op)
    }

    #[inline(always)]
    fn work(&self) -> Option<Work> {
        Some(Work::reducing(Operation::Scan, &self.reduction))
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        let prefix = 0..node.me() + usize::from(self.is_inclusive);
        node.fold(&self.reduction, prefix, Some(&self.output)).await
    }

    /// By recursive doubling.
    async fn run(&self, team: &Team<'_>) {
        let Scan { reduction: Reduction { input, op }, output, is_inclusive } = self;
        // `subtree` is the reduction over our side of the next fork.
        let [(_room, subtree), (_more_room, theirs)] = [(); 2].map(|()| input.scratch_like(input.count()));
        subtree.assign(input);
        let mut has_output = *is_inclusive;
        if has_output {
            output.assign(input);
        }
        let has_partner = |fork: &Fork| fork.partner < team.size();
        for Fork { partner, sibling_is_left, .. } in forks(team.rank(), team.size()).filter(has_partner) {
            team.exchange(partner, &subtree.buffer(), partner, theirs.buffer()).await;
            if sibling_is_left && has_output {
                op.apply(&theirs, output);
            } else if sibling_is_left {
                output.assign(&theirs);
                has_output = true;
            }
            op.combine(&subtree, &theirs, sibling_is_left, &subtree);
        }
    }
}
