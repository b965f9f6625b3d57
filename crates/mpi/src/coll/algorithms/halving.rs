//! Reductions of long vectors by recursive halving, nearest partner first.
//!
//! The ranks form binary blocks, whose sizes are the powers of two in their number, largest first. Each block halves the
//! vector among its members, and then takes in the result of all later blocks. That is the tree of [`order`].

use std::iter::empty;
use std::ops::Range;

use crate::coll::order::{self, Fork, doublings};
use crate::coll::{Items, Reduction, Team};

#[derive(Clone, Copy)]
struct BinaryBlock {
    first: usize,
    size: usize,
}

impl BinaryBlock {
    fn of(rank: usize, ranks: usize) -> BinaryBlock {
        let members = order::full_subtree(rank, ranks);
        BinaryBlock { first: members.start, size: members.len() }
    }

    fn next(self, ranks: usize) -> Option<BinaryBlock> {
        (self.first + self.size < ranks).then(|| BinaryBlock::of(self.first + self.size, ranks))
    }

    /// The rank in this block whose share contains that of `member` of a larger one.
    fn partner_of(self, member: usize) -> usize {
        self.first + member % self.size
    }

    /// The ranks of the previous block, if any, whose shares make up that of our `member`, with those shares.
    fn partners_before(
        self,
        member: usize,
        ranks: usize,
        count: usize,
    ) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.first.checked_sub(1).map(|rank| BinaryBlock::of(rank, ranks)).into_iter().flat_map(
            move |larger| {
                let members = (member..larger.size).step_by(self.size);
                members.map(move |theirs| (larger.first + theirs, share(theirs, larger.size, count)))
            },
        )
    }
}

/// The items that a member ends up with in a block of that size.
pub(super) fn share(member: usize, block_size: usize, count: usize) -> Range<usize> {
    doublings(block_size).fold(0..count, |range, bit| {
        let middle = range.start + range.len() / 2;
        if member & bit == 0 { range.start..middle } else { middle..range.end }
    })
}

/// Leaves each rank of the first block with its [`share`] of the result in `work`, which may be the input.
pub(super) async fn reduce(team: &Team<'_>, Reduction { input, op }: &Reduction, work: &Items) {
    let (ranks, count) = (team.size(), input.count());
    let block = BinaryBlock::of(team.rank(), ranks);
    let member = team.rank() - block.first;
    if ranks == 1 {
        return work.assign(input);
    }
    let (_room, spare) = input.scratch_like(if block.size > 1 { count.div_ceil(2) } else { 0 });
    let mut ours = input;
    for Fork { width, partner, .. } in order::forks(member, block.size) {
        let (kept, given) = (share(member, 2 * width, count), share(partner, 2 * width, count));
        let (partner, theirs) = (block.first + partner, spare.slice(0..kept.len()));
        let operands = (&ours.slice(kept.clone()), &theirs);
        team.exchange_and_combine(partner, Some(ours.part(given)), op, operands, &work.slice(kept)).await;
        ours = work;
    }
    if let Some(next) = block.next(ranks) {
        let kept = work.slice(share(member, block.size, count));
        let theirs = spare.slice(0..kept.count());
        team.receive_and_combine(next.partner_of(member), op, (&kept, &theirs), &kept).await;
    }
    let parts = block.partners_before(member, ranks, count).map(|(rank, range)| (rank, ours.part(range)));
    team.all_at_once(parts, empty()).await;
}

/// Undoes the scattering of [`reduce`], so that every rank has all of `work`.
pub(super) async fn allgather(team: &Team<'_>, work: &Items) {
    let (ranks, count) = (team.size(), work.count());
    let block = BinaryBlock::of(team.rank(), ranks);
    let member = team.rank() - block.first;
    let parts = block.partners_before(member, ranks, count).map(|(rank, range)| (rank, work.part(range)));
    team.all_at_once(empty(), parts).await;
    if let Some(next) = block.next(ranks) {
        team.deliver(next.partner_of(member), &work.part(share(member, block.size, count))).await;
    }
    for Fork { width, partner, .. } in order::forks(member, block.size).rev() {
        let (held, missing) = (share(member, 2 * width, count), share(partner, 2 * width, count));
        let partner = block.first + partner;
        team.exchange(partner, &work.part(held), partner, work.part(missing)).await;
    }
}

/// After [`reduce`], completes `work` at the root. Empty shares are sent too, since counts may differ by mistake.
pub(super) async fn gather(team: &Team<'_>, work: &Items, root: usize) {
    let (rank, holders) = (team.rank(), BinaryBlock::of(0, team.size()).size);
    let held = |holder: usize| share(holder, holders, work.count());
    if rank == root {
        let others = (0..holders).filter(|&holder| holder != rank);
        team.all_at_once(empty(), others.map(|holder| (holder, work.part(held(holder))))).await;
    } else if rank < holders {
        team.deliver(root, &work.part(held(rank))).await;
    }
}

/// After [`reduce`] among those `reducers`, gives each rank the items that it `wants`, in `output`.
pub(super) async fn scatter(
    team: &Team<'_>,
    reducers: Range<usize>,
    work: &Items,
    wants: impl Fn(usize) -> Range<usize>,
    output: &Items,
) {
    let (rank, holders) = (team.rank(), BinaryBlock::of(0, reducers.len()).size);
    let overlap = |holder: usize, taker: usize| {
        let member = holder.checked_sub(reducers.start).filter(|&member| member < holders)?;
        let (held, wanted) = (share(member, holders, work.count()), wants(taker));
        Some(held.start.max(wanted.start)..held.end.min(wanted.end)).filter(|items| !items.is_empty())
    };
    let start = wants(rank).start;
    let landing = |holder: usize| {
        Some(output.slice(overlap(holder, rank).map(|items| items.start - start..items.end - start)?))
    };
    if let (Some(landing), Some(items)) = (landing(rank), overlap(rank, rank)) {
        landing.assign(&work.slice(items));
    }
    let others = || (0..team.size()).filter(|&other| other != rank);
    let sends = others().filter_map(|taker| Some((taker, work.part(overlap(rank, taker)?))));
    let receives = others().filter_map(|holder| Some((holder, landing(holder)?.buffer())));
    team.all_at_once(sends, receives).await;
}
