//! Reduce, allreduce and reduce-scatter.

use rankwire_datatype::{Buffer, Kernel};

use super::barrier::doublings;
use super::hierarchy::Tiers;
use super::node::{Operand, Shares};
use super::{
    Blocks, Call, Collective, Items, Node, Op, Outcome, Reduction, Root, Rooted, Stop, Team, bcast, boxed,
    halving,
};
use crate::Comm;

/// From this length, dividing the arithmetic among the ranks is worth twice as many steps.
const HALVING_BYTES: usize = 16 << 10;
/// With more ranks to a core, the number of messages counts for more than the number of steps.
const DOUBLING_RANKS_PER_CORE: usize = 2;

fn is_long(ranks: usize, reduction: &Reduction) -> bool {
    reduction.bytes() >= HALVING_BYTES && reduction.input.count() >= ranks
}

/// With two ranks, dividing the vector moves as many bytes to the root, and only adds a step.
fn is_long_for_a_root(ranks: usize, reduction: &Reduction) -> bool {
    is_long(ranks, reduction) && ranks > 2
}

fn prefers_few_messages(team: &Team) -> bool {
    team.is_oversubscribed() && team.comm.runtime.engine.ranks_per_core() > DOUBLING_RANKS_PER_CORE
}

/// Whole cliques, if the order of the operands changes no bit of the result.
fn free_tiers<'a>(team: &Team<'a>, reduction: &Reduction) -> Option<&'a Tiers> {
    let hierarchy = team.hierarchy()?;
    matches!(reduction.op, Op::Kernel(kernel) if kernel.is_exact()).then_some(&hierarchy.cliques)
}

pub struct Reduce {
    /// Its input is ignored in the root's group of an inter-communicator.
    pub reduction: Reduction,
    /// At the root. It may be the input.
    pub output: Option<Items>,
    pub root: Root,
}

impl Collective for Reduce {
    fn call(&self) -> Call {
        Call::Reduce(self.root)
    }

    fn kernel(&self) -> Option<Kernel> {
        self.reduction.kernel()
    }

    async fn run(&self, team: &Team<'_>) {
        match (self.root, &self.output) {
            (Root::Rank(root), _) if team.is_inter() => {
                let (_room, result) = reduce_locally(team, &self.reduction).await;
                if team.rank() == 0 {
                    team.deliver(root, &result.buffer()).await;
                }
            }
            (Root::Rank(root), output) => reduce(team, &self.reduction, root, output.as_ref()).await,
            (Root::Here, Some(output)) => team.receive(0, output.buffer()).await,
            _ => {}
        }
    }

    /// With short data a rank should not have to wait for the others.
    fn suits_node(&self, comm: &Comm) -> bool {
        Operand::of(&self.reduction).is_some() && is_long_for_a_root(comm.size(), &self.reduction)
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        let Root::Rank(root) = self.root else { return Err(Stop::Declined) };
        let output = self.output.as_ref().map_or_else(Buffer::empty, Items::buffer);
        node.long()
            .reduce(&Operand::of(&self.reduction).ok_or(Stop::Declined)?, Shares::ToRoot(root), &output)
            .await
    }
}

async fn reduce(team: &Team<'_>, reduction: &Reduction, root: usize, output: Option<&Items>) {
    // The tree and halving join neighbours first, and so keep within cliques as long as their order allows.
    match free_tiers(team, reduction) {
        Some(tiers) => boxed(|| reduce_in_tiers(team, reduction, team.led_by(root, tiers), output)).await,
        None => reduce_flat(team, reduction, root, output).await,
    }
}

async fn reduce_in_tiers(
    team: &Team<'_>,
    reduction: &Reduction,
    (tiers, root): (Tiers, usize),
    output: Option<&Items>,
) {
    let (mates, leaders) = team.in_tiers(&tiers);
    let Some(leaders) = leaders else { return reduce_flat(&mates, reduction, 0, None).await };
    let (_room, input) = reduction.input.scratch_like(reduction.input.count());
    reduce_flat(&mates, reduction, 0, Some(&input)).await;
    reduce_flat(&leaders, &Reduction { input, op: reduction.op.clone() }, root, output).await;
}

async fn reduce_flat(team: &Team<'_>, reduction: &Reduction, root: usize, output: Option<&Items>) {
    if is_long_for_a_root(team.size(), reduction) {
        let team = team.long();
        // Halving has the pairs of the tree that ends at rank 0, and of no other.
        let (parent, children) =
            if root == 0 { Default::default() } else { relatives(tree_steps(&team, root)) };
        boxed(|| team.heralded(parent, children, reduce_by_halving(&team, reduction, root, output))).await
    } else {
        reduce_by_tree(team, reduction, root, output).await
    }
}

/// Reduces over our side of an inter-communicator. Only rank 0 gets any items.
async fn reduce_locally(team: &Team<'_>, reduction: &Reduction) -> (super::Scratch, Items) {
    let (room, result) =
        reduction.input.scratch_like(if team.rank() == 0 { reduction.input.count() } else { 0 });
    reduce(&team.local(), reduction, 0, Some(&result).filter(|_| team.rank() == 0)).await;
    (room, result)
}

enum Step {
    From(usize),
    To(usize),
}

/// Our part in the tree. Each subtree's result gathers at the root if that is in it, and else at its first rank.
fn tree_steps(team: &Team, root: usize) -> impl Iterator<Item = Step> + Send + use<> {
    let (rank, size, mut has_left) = (team.rank(), team.size(), false);
    doublings(size).filter_map(move |width| {
        let sibling = Some((rank ^ width) & !(width - 1)).filter(|&sibling| sibling < size && !has_left)?;
        let partner = if (sibling..sibling + width).contains(&root) { root } else { sibling };
        has_left = partner == root || rank != root && sibling < rank;
        Some(if has_left { Step::To(partner) } else { Step::From(partner) })
    })
}

/// Those whom the steps send to, and those whom they receive from.
fn relatives(steps: impl Iterator<Item = Step>) -> (Vec<usize>, Vec<usize>) {
    let (mut to, mut from) = (Vec::new(), Vec::new());
    steps.for_each(|step| match step {
        Step::To(rank) => to.push(rank),
        Step::From(rank) => from.push(rank),
    });
    (to, from)
}

/// Ranks other than the root may lend an `output` to work in.
pub(super) async fn reduce_by_tree(
    team: &Team<'_>,
    Reduction { input, op }: &Reduction,
    root: usize,
    output: Option<&Items>,
) {
    let count = input.count();
    let (mut spare, mut own_work, mut has_combined) = (None, None, false);
    for step in tree_steps(team, root) {
        if let (Step::To(parent), false) = (&step, has_combined) {
            return team.deliver(*parent, &input.buffer()).await;
        }
        let work = output.unwrap_or_else(|| &own_work.get_or_insert_with(|| input.scratch_like(count)).1);
        let partner = match step {
            Step::To(parent) => return team.deliver(parent, &work.buffer()).await,
            Step::From(child) => child,
        };
        let (_, theirs) = spare.get_or_insert_with(|| input.scratch_like(count));
        team.receive_and_combine(partner, op, (if has_combined { work } else { input }, theirs), work).await;
        has_combined = true;
    }
    if let Some(output) = output.filter(|_| !has_combined) {
        output.assign(input);
    }
}

pub(super) async fn reduce_by_halving(
    team: &Team<'_>,
    reduction: &Reduction,
    root: usize,
    output: Option<&Items>,
) {
    let count = reduction.input.count();
    let (_room, scratch) = reduction.input.scratch_like(if output.is_some() { 0 } else { count });
    let work = output.unwrap_or(&scratch);
    halving::reduce(team, reduction, work).await;
    halving::deal(team, work, |rank| if rank == root { 0..count } else { 0..0 }, output).await;
}

pub struct Allreduce {
    pub reduction: Reduction,
    /// It may be the input.
    pub output: Items,
}

impl Collective for Allreduce {
    fn call(&self) -> Call {
        Call::Allreduce
    }

    fn kernel(&self) -> Option<Kernel> {
        self.reduction.kernel()
    }

    async fn run(&self, team: &Team<'_>) {
        if team.is_inter() {
            boxed(|| self.across(team)).await
        } else if is_long(team.size(), &self.reduction) {
            self.long(&team.long()).await
        } else if let Some(tiers) = self.tiers(team) {
            boxed(|| self.in_tiers(team, tiers)).await
        } else {
            self.short(team).await
        }
    }

    /// Where a ring is as direct as the buffer, it also carries the vectors that are too short to divide.
    fn suits_node(&self, comm: &Comm) -> bool {
        let suits = |operand: Operand| {
            operand.fits_a_post() || comm.moves_through_node() || is_long(comm.size(), &self.reduction)
        };
        Operand::of(&self.reduction).is_some_and(suits)
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        node.allreduce(&Operand::of(&self.reduction).ok_or(Stop::Declined)?, &self.output.buffer()).await
    }
}

impl Allreduce {
    /// Halving shares a long vector's arithmetic among all ranks, and sends only its last parts far. It has the pairs
    /// of the short algorithms, unless those reduce clique by clique.
    async fn long(&self, team: &Team<'_>) {
        let Some(tiers) = free_tiers(team, &self.reduction) else { return self.by_halving(team).await };
        let ((mates, leaders), mut to, mut from) = (team.in_tiers(tiers), Vec::new(), Vec::new());
        for tier in [&mates].into_iter().chain(&leaders) {
            let (parent, children) = relatives(tree_steps(tier, 0));
            to.extend(parent.into_iter().map(|rank| tier.rank_in_comm(rank)));
            from.extend(children.into_iter().map(|rank| tier.rank_in_comm(rank)));
        }
        boxed(|| team.heralded(to, from, self.by_halving(team))).await
    }

    async fn short(&self, team: &Team<'_>) {
        if team.size().is_power_of_two() && team.hierarchy().is_none() && !prefers_few_messages(team) {
            self.by_doubling(team).await
        } else {
            self.by_tree(team).await
        }
    }

    fn tiers<'a>(&self, team: &Team<'a>) -> Option<&'a Tiers> {
        free_tiers(team, &self.reduction).or(team.hierarchy()?.subtrees.as_ref())
    }

    async fn in_tiers(&self, team: &Team<'_>, tiers: &Tiers) {
        let (mates, leaders) = team.in_tiers(tiers);
        reduce_by_tree(&mates, &self.reduction, 0, Some(&self.output)).await;
        if let Some(leaders) = leaders {
            let reduction = Reduction { input: self.output.clone(), op: self.reduction.op.clone() };
            Allreduce { reduction, output: self.output.clone() }.short(&leaders).await;
        }
        bcast::binomial(&mates, &self.output.buffer(), 0).await;
    }

    async fn across(&self, team: &Team<'_>) {
        let (_room, ours) = reduce_locally(team, &self.reduction).await;
        bcast::swap_and_spread(team, &ours.buffer(), &self.output.buffer()).await;
    }

    pub(super) async fn by_halving(&self, team: &Team<'_>) {
        halving::reduce(team, &self.reduction, &self.output).await;
        halving::spread(team, &self.output).await;
    }

    pub(super) async fn by_tree(&self, team: &Team<'_>) {
        reduce_by_tree(team, &self.reduction, 0, Some(&self.output)).await;
        bcast::bcast(team, &self.output.buffer(), 0).await;
    }

    /// The number of ranks must be a power of two.
    pub(super) async fn by_doubling(&self, team: &Team<'_>) {
        let Allreduce { reduction: Reduction { input, op }, output } = self;
        let (_room, theirs) = input.scratch_like(input.count());
        let mut ours = input;
        for bit in doublings(team.size()) {
            let partner = team.rank() ^ bit;
            team.exchange(partner, &ours.buffer(), partner, theirs.buffer()).await;
            op.combine(ours, &theirs, partner < team.rank(), output);
            ours = output;
        }
        output.assign(ours);
    }
}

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

    fn kernel(&self) -> Option<Kernel> {
        self.reduction.kernel()
    }

    async fn run(&self, team: &Team<'_>) {
        let (input, wants) = (&self.reduction.input, |rank: usize| self.starts[rank]..self.starts[rank + 1]);
        if !team.is_inter() {
            let team = &team.with_digest(self.starts.iter().copied());
            let (_room, work) = input.scratch_like(input.count());
            halving::reduce(team, &self.reduction, &work).await;
            return halving::deal(team, &work, wants, Some(&self.output)).await;
        }
        let (_room, ours) = reduce_locally(team, &self.reduction).await;
        let (_room, theirs) = input.scratch_like(ours.count());
        let mut all = None;
        if team.rank() == 0 {
            team.exchange(0, &ours.buffer(), 0, theirs.buffer()).await;
            all = Some(Blocks::Uneven((0..team.comm.size()).map(|rank| theirs.part(wants(rank))).collect()));
        }
        let ends = Rooted { root: Root::Rank(0), own: Some(self.output.buffer()), all, is_even: false };
        ends.scatter_directly(&team.local()).await;
    }

    fn suits_node(&self, _: &Comm) -> bool {
        Operand::of(&self.reduction).is_some()
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        let node = node.with_digest(self.starts.iter().copied());
        node.reduce(
            &Operand::of(&self.reduction).ok_or(Stop::Declined)?,
            Shares::Scattered(&self.starts),
            &self.output.buffer(),
        )
        .await
    }
}
