//! Broadcast.

use std::iter::empty;
use std::ops::Range;

use rankwire_datatype::Buffer;

use super::binomial::{self, Tree};
use super::columns::{self, Columns, piece};
use super::phases::{self, Leaders};
use super::ring;
use crate::coll::node::{Node, Outcome, Stop};
use crate::coll::select::{self, Algorithm, Choice, Operation, Work};
use crate::coll::team::Partners;
use crate::coll::{Blocks, Call, Collective, Root, Team, boxed};
use crate::scratch::Scratch;

pub struct Bcast {
    pub buffer: Buffer,
    pub root: Root,
}

impl Collective for Bcast {
    fn call(&self) -> Call {
        Call::Bcast(self.root)
    }

    fn is_empty(&self) -> bool {
        self.buffer.is_empty()
    }

    #[inline(always)]
    fn work(&self) -> Option<Work> {
        Some(work(&self.buffer))
    }

    async fn run(&self, team: &Team<'_>) {
        if self.buffer.is_rounding() && !matches!(self.root, Root::Here | Root::Beside) {
            return boxed(|| self.run_on_copy(team)).await;
        }
        spread(team, &self.buffer, self.root).await
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        let Root::Rank(root) = self.root else { return Err(Stop::Declined) };
        node.bcast(&self.buffer, root).await
    }
}

impl Bcast {
    /// Others must get what has come, and not what this processor can hold of it.
    async fn run_on_copy(&self, team: &Team<'_>) {
        let bytes = Bytes::new(&self.buffer, !team.is_inter() && self.root == Root::Rank(team.rank()));
        spread(team, &bytes.part(0..self.buffer.len()).typed_like(&self.buffer), self.root).await;
        bytes.store();
    }
}

#[inline(always)]
async fn spread(team: &Team<'_>, buffer: &Buffer, root: Root) {
    match root {
        Root::Rank(root) if team.is_inter() => {
            if team.rank() == 0 {
                team.receive(root, buffer.clone()).await;
            }
            bcast(&team.local(), buffer, 0).await;
        }
        Root::Rank(root) => bcast(team, buffer, root).await,
        Root::Here => team.deliver(0, buffer).await,
        Root::Beside => {}
    }
}

#[inline(always)]
fn work(buffer: &Buffer) -> Work {
    Work::new(Operation::Bcast, buffer.len())
}

pub(crate) async fn bcast(team: &Team<'_>, buffer: &Buffer, root: usize) {
    match select::choose(team, work(buffer)) {
        Choice { algorithm: Algorithm::Hierarchical, .. } => boxed(|| hierarchical(team, buffer, root)).await,
        Choice { algorithm: Algorithm::MultiLeader, .. } => {
            let partners = Leaders::of_cliques(team, root).upwards(team).reversed();
            boxed(|| team.announced(partners, multi_leader(team, buffer, root))).await
        }
        choice => flat(team, buffer, root, choice).await,
    }
}

/// The data enters each clique once.
async fn hierarchical(team: &Team<'_>, buffer: &Buffer, root: usize) {
    let leaders = Leaders::of_cliques(team, root);
    let (group, network) = leaders.teams(team);
    if let Some(network) = network {
        flat(&network, buffer, leaders.root, select::choose(&network, work(buffer))).await;
    }
    phases::release(&group, buffer, leaders.ours).await;
}

/// The root's clique gets each segment first. Its leaders send their columns of it, and the others' release those.
async fn multi_leader(team: &Team<'_>, buffer: &Buffer, root: usize) {
    let (leaders, tuning) = (&Leaders::of_cliques(team, root), team.comm.coll_tuning);
    let (columns, segments) = (&Columns::new(team, tuning.bcast_leaders), tuning.bcast_segments);
    let (group, network, is_first) =
        (&leaders.teams(team).0, &columns.network(team), leaders.tiers.own == leaders.root);
    let bytes = &Bytes::new(buffer, team.rank() == root);
    let segment = |number| piece(0..buffer.len(), number, segments);
    let part = |number, column| bytes.part(piece(segment(number), column, columns.count));
    let before = |number| async move {
        if is_first {
            phases::release(group, &bytes.part(segment(number)), leaders.ours).await;
        }
    };
    let between = |number: usize, ()| async move {
        let Some((column, network)) = network else { return };
        let data = part(number, *column);
        if network.size() > tuning.chain_cliques {
            return flat(network, &data, leaders.root, select::choose(network, work(&data))).await;
        }
        let [next, previous] = [1, network.size() - 1].map(|step| (network.rank() + step) % network.size());
        // A segment goes on while the next arrives. The root's clique and the last segment have no next to wait for.
        let passed = if is_first { number..number + 1 } else { number.saturating_sub(1)..number };
        let onward = |numbers: Range<usize>| {
            numbers.filter(|_| next != leaders.root).map(|it| (next, part(it, *column)))
        };
        network.all_at_once(onward(passed), (!is_first).then_some((previous, data)).into_iter()).await;
        if !is_first && number + 1 == segments {
            network.all_at_once(onward(number..segments), empty()).await;
        }
    };
    let after = |number, ()| async move {
        for column in (0..columns.count).filter(|_| !is_first) {
            phases::release(group, &part(number, column), columns.leader(column, group.size())).await;
        }
    };
    columns::pipeline(segments, before, between, after).await;
    bytes.store();
}

/// A broadcast's data where it can be cut anywhere, as ranks may describe it with different types.
struct Bytes<'a> {
    buffer: &'a Buffer,
    packed: Option<Scratch<u8>>,
    is_root: bool,
}

impl Bytes<'_> {
    fn new(buffer: &Buffer, is_root: bool) -> Bytes<'_> {
        let packed = (!buffer.is_contiguous()).then(|| Scratch::zeroed(buffer.len()));
        packed.iter().filter(|_| is_root).for_each(|it| it.buffer().copy_from(buffer, buffer.len()));
        Bytes { buffer, packed, is_root }
    }

    fn part(&self, bytes: Range<usize>) -> Buffer {
        match &self.packed {
            Some(packed) => packed.part(bytes),
            None => self.buffer.contiguous_part(bytes).expect("it is contiguous"),
        }
    }

    fn store(&self) {
        if let Some(packed) = self.packed.as_ref().filter(|_| !self.is_root) {
            self.buffer.copy_from(&packed.buffer(), self.buffer.len());
        }
    }
}

async fn flat(team: &Team<'_>, buffer: &Buffer, root: usize, choice: Choice) {
    match choice {
        Choice { algorithm: Algorithm::Linear, .. } => linear(team, buffer, root).await,
        Choice { algorithm: Algorithm::Binomial, shorter: None } => binomial::bcast(team, buffer, root).await,
        _ => boxed(|| long(team, buffer, root, choice)).await,
    }
}

async fn long(team: &Team<'_>, buffer: &Buffer, root: usize, Choice { algorithm, shorter }: Choice) {
    let (team, tree) = (&team.long(), Tree::new(team, root));
    let partners = match shorter {
        None => Partners::default(),
        Some(Algorithm::Linear) => beyond_the_children(tree),
        Some(_) => tree.upwards().reversed(),
    };
    match algorithm {
        Algorithm::ScatterRing => team.announced(partners, scatter_and_ring(team, buffer, root)).await,
        _ => team.announced(partners, binomial::bcast(team, buffer, root)).await,
    }
}

/// The partners of a linear broadcast that are none in a binomial one.
fn beyond_the_children(tree: Tree) -> Partners {
    let is_beyond = |place: &usize| place.count_ones() > 1;
    let places = if tree.place == 0 { 0..tree.width } else { 0..0 };
    Partners {
        to: places.filter(is_beyond).map(|place| tree.rank_at(place)).collect(),
        from: Vec::from_iter(is_beyond(&tree.place).then(|| tree.rank_at(0))),
    }
}

async fn linear(team: &Team<'_>, buffer: &Buffer, root: usize) {
    if team.rank() == root {
        team.in_steps(team.size(), |to| (to != root).then(|| (to, buffer.clone())), |_| None).await
    } else {
        team.receive(root, buffer.clone()).await
    }
}

/// The first ranks of an inter-communicator's two sides swap data, and each spreads what it got.
pub(crate) async fn swap_and_spread(team: &Team<'_>, ours: &Buffer, theirs: &Buffer) {
    if team.rank() == 0 {
        team.exchange(0, ours, 0, theirs.clone()).await;
    }
    bcast(&team.local(), theirs, 0).await;
}

async fn scatter_and_ring(team: &Team<'_>, buffer: &Buffer, root: usize) {
    let (rank, size, len) = (team.rank(), team.size(), buffer.len());
    let bytes = Bytes::new(buffer, rank == root);
    let cut = |rank: usize| len.min(rank * len.div_ceil(size));
    let share = |rank: usize| bytes.part(cut(rank)..cut(rank + 1));
    if rank == root {
        team.in_steps(size, |to| (to != root).then(|| (to, share(to))), |_| None).await;
    } else {
        team.receive(root, share(rank)).await;
    }
    ring::allgather(team, &Blocks::Uneven((0..size).map(share).collect()), Some(root)).await;
    bytes.store();
}
