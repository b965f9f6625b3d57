//! Inclusive and exclusive scans, by recursive doubling.

use rankwire_datatype::Kernel;

use super::barrier::doublings;
use super::{Call, Collective, Items, Reduction, Team};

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

    fn kernel(&self) -> Option<Kernel> {
        self.reduction.kernel()
    }

    async fn run(&self, team: &Team<'_>) {
        let Scan { reduction: Reduction { input, op }, output, is_inclusive } = self;
        // `subtree` is the reduction over the ranks that differ from us only in the bits done so far.
        let [(_room, subtree), (_more_room, theirs)] = [(); 2].map(|()| input.scratch_like(input.count()));
        subtree.assign(input);
        let mut has_output = *is_inclusive;
        if has_output {
            output.assign(input);
        }
        for partner in
            doublings(team.size()).map(|bit| team.rank() ^ bit).filter(|&partner| partner < team.size())
        {
            team.exchange(partner, &subtree.buffer(), partner, theirs.buffer()).await;
            let theirs_first = partner < team.rank();
            if theirs_first && has_output {
                op.apply(&theirs, output);
            } else if theirs_first {
                output.assign(&theirs);
                has_output = true;
            }
            op.combine(&subtree, &theirs, theirs_first, &subtree);
        }
    }
}
