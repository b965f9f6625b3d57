//! Reductions among the leaders of cliques whose ranks are not one subtree of the [`order`], as with 24 on a host.
//!
//! Such a clique cannot combine its operands into one without changing the bits of a sum. It can combine them into a
//! few *partials*, one for each subtree that its ranks make up. So can any run of cliques, and leaders pass those on.

use std::iter::{empty, once};
use std::ops::Range;

use super::halving::share;
use crate::coll::order::{self, doublings};
use crate::coll::{Items, Op, Reduction, Room, Team};
use crate::comm::Tiers;

/// Some ranks, and what their operands combine to.
pub(super) type Partial = (Range<usize>, Items);

/// Room for the partials of those subtrees, one after the other.
pub(super) struct Partials {
    _room: Room,
    pub items: Items,
    pub subtrees: Vec<Range<usize>>,
    count: usize,
}

impl Partials {
    pub fn new(like: &Items, count: usize, subtrees: Vec<Range<usize>>) -> Partials {
        let (_room, items) = like.scratch_like(count * subtrees.len());
        Partials { _room, items, subtrees, count }
    }

    pub fn get(&self, number: usize) -> Items {
        self.items.slice(number * self.count..(number + 1) * self.count)
    }

    /// Those items of each.
    pub fn parts(&self, items: Range<usize>) -> impl Iterator<Item = Partial> {
        let ranks = self.subtrees.iter().cloned().enumerate();
        ranks.map(move |(number, ranks)| (ranks, self.get(number).slice(items.clone())))
    }

    pub fn all(&self) -> impl Iterator<Item = Partial> {
        self.parts(0..self.count)
    }
}

/// Combines partials that follow each other and make up a subtree, or all ranks up to some. It leaves them as they are.
pub(super) fn fold(op: &Op, partials: &[Partial], out: &Items) {
    let (first, last) = match partials {
        [] => return,
        [(_, only)] => return out.assign(only),
        [(first, _), .., (last, _)] => (first, last),
    };
    let middle = first.start + (last.end - first.start).next_power_of_two() / 2;
    // Only those of an exact operation can lie across the middle.
    let place = partials.partition_point(|(ranks, _)| ranks.start < middle).min(partials.len() - 1);
    let (left, right) = partials.split_at(place);
    let left = if let [(_, only)] = left {
        only
    } else {
        fold(op, left, out);
        out
    };
    match (op, right) {
        // A function of the program's would overwrite it.
        (Op::Kernel(_), [(_, only)]) => op.combine(left, only, false, out),
        _ => {
            let (_room, spare) = out.scratch_like(out.count());
            fold(op, right, &spare);
            op.combine(left, &spare, false, out)
        }
    }
}

/// One reduction across the cliques.
pub(super) struct Across<'a> {
    pub tiers: &'a Tiers,
    pub reduction: &'a Reduction,
    /// Whether each clique has one partial, which an algorithm for single ranks can take as that of one.
    pub is_regular: bool,
}

impl<'a> Across<'a> {
    pub fn new(team: &Team<'a>, reduction: &'a Reduction) -> Across<'a> {
        let hierarchy = team.hierarchy().expect("it is the algorithm's precondition");
        Across {
            tiers: &hierarchy.cliques,
            reduction,
            is_regular: hierarchy.are_subtrees || reduction.is_exact(),
        }
    }

    pub fn subtrees(&self, ranks: Range<usize>) -> Vec<Range<usize>> {
        match self.reduction.is_exact() {
            true => Vec::from_iter(Some(ranks).filter(|it| !it.is_empty())),
            false => order::subtrees(ranks, self.tiers.ranks.len()),
        }
    }

    /// Those of our clique, as places in it.
    pub fn own_subtrees(&self) -> Vec<Range<usize>> {
        let ours = self.tiers.own_places();
        self.subtrees(ours.clone()).into_iter().map(|it| it.start - ours.start..it.end - ours.start).collect()
    }

    /// The team of the one of those that we are in.
    pub fn subtree_team<'b>(&'b self, group: &'b Team, subtrees: &[Range<usize>]) -> Team<'b> {
        let ours = subtrees.iter().find_map(|places| group.among(&self.tiers.own_group()[places.clone()]));
        ours.expect("they cover the clique")
    }

    /// Room for the partials of those cliques.
    pub fn room(&self, cliques: Range<usize>, count: usize) -> Partials {
        Partials::new(&self.reduction.input, count, self.subtrees(self.tiers.places(cliques)))
    }

    pub fn own_room(&self, count: usize) -> Partials {
        self.room(self.tiers.own..self.tiers.own + 1, count)
    }

    /// Combines partials, in any order but with no gap among them, as far as they can be.
    pub fn join(&self, partials: impl Iterator<Item = Partial>) -> Partials {
        let mut all = Vec::from_iter(partials);
        all.sort_unstable_by_key(|(ranks, _)| ranks.start);
        let (ranks, count) = (all[0].0.start..all[all.len() - 1].0.end, all[0].1.count());
        let joined = Partials::new(&self.reduction.input, count, self.subtrees(ranks));
        for (subtree, out) in joined.all() {
            let place = |rank| all.partition_point(|(ranks, _)| ranks.start < rank);
            fold(&self.reduction.op, &all[place(subtree.start)..place(subtree.end)], &out);
        }
        joined
    }

    /// Joins ours with those of the cliques that this leader has gathered.
    pub async fn take_in(
        &self,
        network: &Team<'_>,
        ours: &Partials,
        from: usize,
        cliques: Range<usize>,
    ) -> Partials {
        let theirs = self.room(cliques, ours.count);
        network.receive(from, theirs.items.buffer()).await;
        self.join(ours.all().chain(theirs.all()))
    }

    /// Recursive doubling, or for long data halving. A leader that takes part returns its [`share`] of the result.
    async fn combine(&self, network: &Team<'_>, mut ours: Partials, is_long: bool) -> Option<Partials> {
        let (seats, me, count) = (Seats::new(network), network.rank(), ours.count);
        let Some(seat) = seats.of(me) else {
            network.deliver(me - 1, &ours.items.buffer()).await;
            return None;
        };
        if let Some(guest) = seats.guest(seat) {
            ours = self.take_in(network, &ours, guest, guest..guest + 1).await;
        }
        for width in doublings(seats.count) {
            let (partner, sibling) = (seats.leader(seat ^ width), (seat ^ width) & !(width - 1));
            let held = if is_long { share(seat, width, count).start } else { 0 };
            let [kept, given] = [seat, seat ^ width].map(|seat| {
                let items = if is_long { share(seat, 2 * width, count) } else { 0..count };
                items.start - held..items.end - held
            });
            let theirs = self.room(seats.leader(sibling)..seats.leader(sibling + width), kept.len());
            if is_long {
                let message = |(_, items): Partial| (partner, items.buffer());
                network.all_at_once(ours.parts(given).map(message), theirs.all().map(message)).await;
            } else {
                network.exchange(partner, &ours.items.buffer(), partner, theirs.items.buffer()).await;
            }
            ours = self.join(ours.parts(kept).chain(theirs.all()));
        }
        Some(ours)
    }

    /// Short and long data have the same pairs.
    pub async fn allreduce(&self, network: &Team<'_>, ours: Partials, output: &Items, is_long: bool) {
        let (seats, me, count) = (Seats::new(network), network.rank(), output.count());
        let Some((result, seat)) = self.combine(network, ours, is_long).await.zip(seats.of(me)) else {
            return network.receive(me - 1, output.buffer()).await;
        };
        let shares = if is_long { seats.count } else { 1 };
        output.slice(share(seat, shares, count)).assign(&result.items);
        for width in doublings(shares).rev() {
            let [held, missing] = [seat, seat ^ width].map(|seat| output.part(share(seat, 2 * width, count)));
            let partner = seats.leader(seat ^ width);
            network.exchange(partner, &held, partner, missing).await;
        }
        if let Some(guest) = seats.guest(seat) {
            network.deliver(guest, &output.buffer()).await;
        }
    }

    /// For long data. Only the root has an output.
    pub async fn reduce(&self, network: &Team<'_>, ours: Partials, root: usize, output: Option<&Items>) {
        let (seats, count) = (Seats::new(network), ours.count);
        let result = self.combine(network, ours, true).await.zip(seats.of(network.rank()));
        let Some(output) = output else {
            return network
                .all_at_once(once(root).zip(result.as_ref().map(|(it, _)| it.items.buffer())), empty())
                .await;
        };
        let items = |seat| share(seat, seats.count, count);
        result.inspect(|(result, seat)| output.slice(items(*seat)).assign(&result.items));
        let parts = (0..seats.count).map(|seat| (seats.leader(seat), output.part(items(seat))));
        network.all_at_once(empty(), parts.filter(|&(leader, _)| leader != root)).await;
    }
}

/// The places in a recursive doubling, which are a power of two. Each of the first few stands for two cliques: its
/// leader's, and the next one, its *guest*.
struct Seats {
    count: usize,
    shared: usize,
}

impl Seats {
    fn new(network: &Team) -> Seats {
        let count = 1 << network.size().ilog2();
        Seats { count, shared: network.size() - count }
    }

    fn leader(&self, seat: usize) -> usize {
        seat + seat.min(self.shared)
    }

    fn guest(&self, seat: usize) -> Option<usize> {
        (seat < self.shared).then_some(2 * seat + 1)
    }

    /// `None` for a guest.
    fn of(&self, leader: usize) -> Option<usize> {
        match leader < 2 * self.shared {
            true => leader.is_multiple_of(2).then_some(leader / 2),
            false => Some(leader - self.shared),
        }
    }
}
