//! Inclusive and exclusive scans.

use crate::coll::node::{Node, Outcome};
use crate::coll::order::{Fork, forks};
use crate::coll::select::{Operation, Work};
use crate::coll::stage::{Stage, Usage};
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
        node.fold(&self.reduction, prefix, Some(&self.output)).await
    }

    /// By recursive doubling.
    async fn run(&self, team: &Team<'_>) {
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
