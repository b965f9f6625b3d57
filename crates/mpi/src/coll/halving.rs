//! Reductions of long vectors by recursive halving, nearest partner first.
//!
//! The ranks form squads whose sizes are the powers of two in their number, largest first. Each
//! squad halves the vector among its members, and then takes in the result of all later squads.
//! That is the very tree that short reductions follow.

use std::iter::empty;
use std::ops::Range;

use super::barrier::doublings;
use super::{Items, Reduction, Team};

/// Where that tree forks above two or more ranks. A result has the same bits by any algorithm that follows it.
#[inline(always)]
pub(super) fn branches(ranks: Range<usize>) -> [Range<usize>; 2] {
    let middle = ranks.start + ranks.len().next_power_of_two() / 2;
    [ranks.start..middle, middle..ranks.end]
}

#[derive(Clone, Copy)]
pub(super) struct Squad {
    first: usize,
    pub size: usize,
}

impl Squad {
    pub fn of(rank: usize, ranks: usize) -> Squad {
        let size = 1 << (rank ^ ranks).ilog2();
        Squad { first: rank & !(size - 1), size }
    }

    fn next(self, ranks: usize) -> Option<Squad> {
        (self.first + self.size < ranks).then(|| Squad::of(self.first + self.size, ranks))
    }

    /// The rank in this squad whose share contains that of `member` of a larger one.
    fn partner_of(self, member: usize) -> usize {
        self.first + member % self.size
    }

    /// The ranks of the previous squad, if any, whose shares make up that of our `member`, with those shares.
    fn partners_before(
        self,
        member: usize,
        ranks: usize,
        count: usize,
    ) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.first.checked_sub(1).map(|rank| Squad::of(rank, ranks)).into_iter().flat_map(move |larger| {
            let members = (member..larger.size).step_by(self.size);
            members.map(move |theirs| (larger.first + theirs, share(theirs, larger.size, count)))
        })
    }
}

/// The items that a member ends up with in a squad of that size.
pub(super) fn share(member: usize, squad_size: usize, count: usize) -> Range<usize> {
    doublings(squad_size).fold(0..count, |range, bit| {
        let middle = range.start + range.len() / 2;
        if member & bit == 0 { range.start..middle } else { middle..range.end }
    })
}

/// Leaves each rank of the first squad with its [`share`] of the result in `work`, which may be the input.
pub(super) async fn reduce(team: &Team<'_>, Reduction { input, op }: &Reduction, work: &Items) {
    let (ranks, count) = (team.size(), input.count());
    let squad = Squad::of(team.rank(), ranks);
    let member = team.rank() - squad.first;
    if ranks == 1 {
        return work.assign(input);
    }
    let (_room, spare) = input.scratch_like(if squad.size > 1 { count.div_ceil(2) } else { 0 });
    let mut ours = input;
    for bit in doublings(squad.size) {
        let (kept, given) = (share(member, 2 * bit, count), share(member ^ bit, 2 * bit, count));
        let (partner, theirs) = (team.rank() ^ bit, spare.slice(0..kept.len()));
        let send = team.send(partner, &ours.part(given));
        team.receive_and_combine(partner, op, (&ours.slice(kept.clone()), &theirs), &work.slice(kept)).await;
        send.await;
        ours = work;
    }
    if let Some(next) = squad.next(ranks) {
        let kept = work.slice(share(member, squad.size, count));
        let theirs = spare.slice(0..kept.count());
        team.receive_and_combine(next.partner_of(member), op, (&kept, &theirs), &kept).await;
    }
    let parts = squad.partners_before(member, ranks, count).map(|(rank, range)| (rank, ours.part(range)));
    team.all_at_once(parts, empty()).await;
}

/// Undoes the scattering of [`reduce`], so that every rank has all of `work`.
pub(super) async fn spread(team: &Team<'_>, work: &Items) {
    let (ranks, count) = (team.size(), work.count());
    let squad = Squad::of(team.rank(), ranks);
    let member = team.rank() - squad.first;
    let parts = squad.partners_before(member, ranks, count).map(|(rank, range)| (rank, work.part(range)));
    team.all_at_once(empty(), parts).await;
    if let Some(next) = squad.next(ranks) {
        team.deliver(next.partner_of(member), &work.part(share(member, squad.size, count))).await;
    }
    for bit in doublings(squad.size).rev() {
        let (held, missing) = (share(member, 2 * bit, count), share(member ^ bit, 2 * bit, count));
        team.exchange(team.rank() ^ bit, &work.part(held), team.rank() ^ bit, work.part(missing)).await;
    }
}

/// After [`reduce`], gives each rank the items that it `wants`, in `output`.
pub(super) async fn deal(
    team: &Team<'_>,
    work: &Items,
    wants: impl Fn(usize) -> Range<usize>,
    output: Option<&Items>,
) {
    let (rank, holders) = (team.rank(), Squad::of(0, team.size()).size);
    let overlap = |holder: usize, taker: usize| {
        let (held, wanted) = (share(holder, holders, work.count()), wants(taker));
        Some(held.start.max(wanted.start)..held.end.min(wanted.end))
            .filter(|items| holder < holders && !items.is_empty())
    };
    let start = wants(rank).start;
    let landing = |holder: usize| {
        Some(output?.slice(overlap(holder, rank).map(|items| items.start - start..items.end - start)?))
    };
    if let (Some(landing), Some(items)) = (landing(rank), overlap(rank, rank)) {
        landing.assign(&work.slice(items));
    }
    let others = || (0..team.size()).filter(|&other| other != rank);
    let sends = others().filter_map(|taker| Some((taker, work.part(overlap(rank, taker)?))));
    let receives = others().filter_map(|holder| Some((holder, landing(holder)?.buffer())));
    team.all_at_once(sends, receives).await;
}
