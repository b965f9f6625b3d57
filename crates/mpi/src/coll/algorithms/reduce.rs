//! Reduce.

use std::iter::empty;
use std::ops::Range;

use super::halving;
use super::partials::Across;
use super::phases::{self, Leaders};
use crate::coll::blocks::Room;
use crate::coll::node::{Node, Outcome, Shares, Stop};
use crate::coll::order::forks;
use crate::coll::select::{self, Algorithm, Choice, Operation, Work};
use crate::coll::stage::{Stage, Usage};
use crate::coll::team::Partners;
use crate::coll::{Call, Collective, Items, Reduction, Root, Team, boxed};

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

    fn reduction(&self) -> Option<&Reduction> {
        Some(&self.reduction)
    }

    #[inline(always)]
    fn work(&self) -> Option<Work> {
        Some(Work::reducing(Operation::Reduce, &self.reduction))
    }

    async fn run(&self, team: &Team<'_>) {
        match (self.root, &self.output) {
            (Root::Rank(root), _) if team.is_inter() => {
                let (_room, result) = within_side(team, &self.reduction).await;
                if team.rank() == 0 {
                    team.deliver(root, &result.buffer()).await;
                }
            }
            (Root::Rank(root), output) => reduce(team, &self.reduction, root, output.as_ref()).await,
            (Root::Here, Some(output)) => team.receive(0, output.buffer()).await,
            _ => {}
        }
    }

    fn on_host(&self, stage: &mut Stage) -> Option<Self> {
        let output = self.output.as_ref().map(|output| stage.items(output, Usage::Written));
        Some(Reduce { reduction: stage.reduction(&self.reduction), output, ..*self })
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        let Root::Rank(root) = self.root else { return Err(Stop::Declined) };
        node.reduce(&self.reduction, Shares::ToRoot(root), self.output.as_ref()).await
    }
}

fn choose(team: &Team, reduction: &Reduction) -> Choice {
    select::choose(team, Work::reducing(Operation::Reduce, reduction))
}

async fn reduce(team: &Team<'_>, reduction: &Reduction, root: usize, output: Option<&Items>) {
    match choose(team, reduction).algorithm {
        Algorithm::Hierarchical => boxed(|| hierarchical(team, reduction, root, output)).await,
        // These join neighbours first, and so keep within cliques as long as the order allows.
        _ => flat(team, reduction, root, output).await,
    }
}

async fn hierarchical(team: &Team<'_>, reduction: &Reduction, root: usize, output: Option<&Items>) {
    let (leaders, across) = (Leaders::of_cliques(team, root), Across::new(team, reduction));
    let (group, network) = leaders.teams(team);
    let partials = network.is_some().then(|| across.own_room(reduction.input.count()));
    in_clique(&group, &across, leaders.ours, partials.as_ref().map(|it| &it.items)).await;
    let Some((network, mut partials)) = network.zip(partials) else { return };
    let root = leaders.root;
    if across.is_regular {
        let reduction = Reduction { input: partials.get(0), op: reduction.op.clone() };
        return flat(&network, &reduction, root, output).await;
    }
    if choose(&network, reduction).algorithm == Algorithm::Halving {
        let network = &network.long();
        return network
            .announced(partners(network, root), across.reduce(network, partials, root, output))
            .await;
    }
    for step in tree_steps(&network, root) {
        match step {
            Step::To(parent) => return network.deliver(parent, &partials.items.buffer()).await,
            Step::From(child, cliques) => {
                partials = across.take_in(&network, &partials, child, cliques).await
            }
        }
    }
    output.inspect(|output| output.assign(&partials.items));
}

/// A first node phase, which leaves the clique's partials with its leader.
pub(super) async fn in_clique(
    group: &Team<'_>,
    across: &Across<'_>,
    leader: usize,
    partials: Option<&Items>,
) {
    let (reduction, subtrees) = (across.reduction, &across.own_subtrees());
    let count = reduction.input.count();
    let partial = |number: usize| partials.map(|all| all.slice(number * count..(number + 1) * count));
    let is_done = match subtrees.len() {
        1 => phases::on_node(group, |node| node.reduce(reduction, Shares::ToRoot(leader), partials)).await,
        // The leader does all the arithmetic, which with messages the subtrees share.
        _ => {
            let longest = group.comm.coll_tuning.reduction_long;
            phases::on_node(group, |node| node.fold(reduction, subtrees, longest, partials)).await
        }
    };
    if !is_done {
        let ours = across.subtree_team(group, subtrees);
        let number = subtrees.partition_point(|it| it.end <= group.rank());
        if subtrees[number].contains(&leader) {
            flat(&ours, reduction, leader - subtrees[number].start, partial(number).as_ref()).await;
        } else if ours.rank() > 0 {
            flat(&ours, reduction, 0, None).await;
        } else {
            let (_room, result) = reduction.input.scratch_like(count);
            flat(&ours, reduction, 0, Some(&result)).await;
            group.deliver(leader, &result.buffer()).await;
        }
        let others = subtrees.iter().enumerate().filter(|(_, it)| !it.contains(&leader));
        group
            .all_at_once(
                empty(),
                others.filter_map(|(number, it)| Some((it.start, partial(number)?.buffer()))),
            )
            .await;
    }
    if group.has_failed() {
        // Scratch starts uninitialised, and must not reach the program so.
        (0..subtrees.len()).filter_map(partial).for_each(|it| it.assign(&reduction.input));
    }
}

async fn flat(team: &Team<'_>, reduction: &Reduction, root: usize, output: Option<&Items>) {
    let Choice { algorithm: Algorithm::Halving, shorter } = choose(team, reduction) else {
        return binomial(team, reduction, root, output).await;
    };
    // Halving has the pairs of the tree that ends at rank 0, and of no other.
    let partners = if shorter.is_some() && root != 0 { partners(team, root) } else { Partners::default() };
    let team = &team.long();
    boxed(|| team.announced(partners, by_halving(team, reduction, root, output))).await
}

/// Reduces over our side of an inter-communicator. Only rank 0 gets any items.
pub(super) async fn within_side(team: &Team<'_>, reduction: &Reduction) -> (Room, Items) {
    let (room, result) =
        reduction.input.scratch_like(if team.rank() == 0 { reduction.input.count() } else { 0 });
    reduce(&team.local(), reduction, 0, Some(&result).filter(|_| team.rank() == 0)).await;
    (room, result)
}

enum Step {
    /// A child, and the ranks that it speaks for.
    From(usize, Range<usize>),
    To(usize),
}

/// Our part in the tree. Each subtree's result gathers at the root if that is in it, and else at its first rank.
fn tree_steps(team: &Team, root: usize) -> impl Iterator<Item = Step> + Send + use<> {
    let (rank, mut has_sent) = (team.rank(), false);
    forks(rank, team.size()).map_while(move |fork| {
        let partner = if fork.sibling.contains(&root) { root } else { fork.sibling.start };
        let sends = partner == root || rank != root && fork.sibling_is_left;
        let is_over = std::mem::replace(&mut has_sent, sends);
        (!is_over).then_some(if sends { Step::To(partner) } else { Step::From(partner, fork.sibling) })
    })
}

fn partners(team: &Team, root: usize) -> Partners {
    let mut partners = Partners::default();
    tree_steps(team, root).for_each(|step| match step {
        Step::To(rank) => partners.to.push(rank),
        Step::From(rank, _) => partners.from.push(rank),
    });
    partners
}

/// Ranks other than the root may lend an `output` to work in.
pub(super) async fn binomial(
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
            Step::From(child, _) => child,
        };
        let (_, theirs) = spare.get_or_insert_with(|| input.scratch_like(count));
        team.receive_and_combine(partner, op, (if has_combined { work } else { input }, theirs), work).await;
        has_combined = true;
    }
    if let Some(output) = output.filter(|_| !has_combined) {
        output.assign(input);
    }
}

async fn by_halving(team: &Team<'_>, reduction: &Reduction, root: usize, output: Option<&Items>) {
    let count = reduction.input.count();
    let (_room, scratch) = reduction.input.scratch_like(if output.is_some() { 0 } else { count });
    let work = output.unwrap_or(&scratch);
    halving::reduce(team, reduction, work).await;
    halving::gather(team, work, root).await;
}
