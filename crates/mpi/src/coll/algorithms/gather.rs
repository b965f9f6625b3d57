//! Gather and scatter.

use std::iter::{empty, once, repeat_n};

use rankwire_datatype::Buffer;
use rankwire_tuning::Fact;

use super::binomial::Tree;
use super::capsules::Capsules;
use super::phases::{self, Leaders};
use crate::coll::node::{Node, Outcome, Stop};
use crate::coll::select::{self, Algorithm, Choice, Operation, Work};
use crate::coll::stage::{Stage, Usage};
use crate::coll::team::Partners;
use crate::coll::{Blocks, Call, Collective, Root, Team, boxed};
use crate::scratch::Scratch;

/// The two ends of a gather or scatter.
pub struct Rooted {
    pub root: Root,
    /// This rank's block: none at a root that works in place, or in the root's group of an inter-communicator.
    pub own: Option<Buffer>,
    /// Everyone's blocks, at the root.
    pub all: Option<Blocks>,
    /// Whether this is not a `v` call, so that every rank knows every length.
    pub is_even: bool,
}

pub struct Gather(pub Rooted);
pub struct Scatter(pub Rooted);

impl Rooted {
    #[inline]
    fn block_len(&self) -> usize {
        self.all.as_ref().map_or_else(|| self.own.as_ref().map_or(0, Buffer::len), |all| all.len_of(0))
    }

    #[inline(always)]
    fn work(&self, operation: Operation) -> Work {
        Work::new(operation, if self.is_even { self.block_len() } else { 0 })
            .with(Fact::EvenBlocks, self.is_even)
    }

    /// The algorithm and the root, unless the algorithm is linear for every size.
    #[inline(always)]
    fn forwarding(&self, team: &Team, operation: Operation) -> Option<(Choice, usize)> {
        let (Root::Rank(root), false) = (self.root, team.is_inter()) else { return None };
        let choice = select::choose(team, self.work(operation));
        (choice.algorithm != Algorithm::Linear || choice.shorter.is_some()).then_some((choice, root))
    }

    /// The root's block for each rank but itself.
    fn others(&self, team: &Team, rank: usize) -> Option<(usize, Buffer)> {
        let all = self.all.as_ref().filter(|_| team.is_inter() || rank != team.rank())?;
        Some((rank, all.get(rank)))
    }

    pub(super) async fn gather_linear(&self, team: &Team<'_>) {
        match (&self.own, &self.all, self.root) {
            (Some(own), None, Root::Rank(root)) => return team.deliver(root, own).await,
            (Some(own), Some(all), _) => team.copy(own, &all.get(team.rank())),
            _ => {}
        }
        team.in_steps(team.size(), |_| None, |rank| self.others(team, rank)).await;
    }

    pub(super) async fn scatter_linear(&self, team: &Team<'_>) {
        match (&self.own, &self.all, self.root) {
            (Some(own), None, Root::Rank(root)) => {
                return team.all_at_once(empty(), [(root, own.clone())].into_iter()).await;
            }
            (Some(own), Some(all), _) => team.copy(&all.get(team.rank()), own),
            _ => {}
        }
        team.in_steps(team.size(), |rank| self.others(team, rank), |_| None).await;
    }

    pub(super) async fn gather_binomial(&self, team: &Team<'_>, root: usize) {
        let (len, tree) = (self.block_len(), Tree::new(team, root));
        let subtree = Scratch::new(tree.width * len);
        let blocks = |places: std::ops::Range<usize>| subtree.part(places.start * len..places.end * len);
        if let Some(own) = &self.own {
            team.copy(own, &self.all.as_ref().map_or_else(|| blocks(0..1), |all| all.get(team.rank())));
        }
        team.all_at_once(empty(), tree.children().map(|(child, places)| (child, blocks(places)))).await;
        if let Some(all) = &self.all {
            (1..tree.width)
                .for_each(|place| team.copy(&blocks(place..place + 1), &all.get(tree.rank_at(place))));
        } else if let Some(parent) = tree.parent() {
            team.deliver(parent, &subtree.buffer()).await;
        }
    }

    async fn scatter_binomial(&self, team: &Team<'_>, root: usize) {
        let (len, tree) = (self.block_len(), Tree::new(team, root));
        let subtree = Scratch::new(tree.width * len);
        let blocks = |places: std::ops::Range<usize>| subtree.part(places.start * len..places.end * len);
        if let Some(all) = &self.all {
            (0..tree.width)
                .for_each(|place| team.copy(&all.get(tree.rank_at(place)), &blocks(place..place + 1)));
        } else if let Some(parent) = tree.parent() {
            team.receive(parent, subtree.buffer()).await;
        }
        team.all_at_once(tree.children().map(|(child, places)| (child, blocks(places))), empty()).await;
        if let Some(own) = &self.own {
            team.copy(&blocks(0..1), own);
        }
    }

    /// Our own block, wherever it is.
    fn own_block(&self, team: &Team) -> Option<Buffer> {
        self.own.clone().or_else(|| Some(self.all.as_ref()?.get(team.rank())))
    }

    async fn gather_hierarchical(&self, team: &Team<'_>, root: usize) {
        let leaders = Leaders::of_cliques(team, root);
        let (group, network) = leaders.teams(team);
        let packed = Packed::new(self, &leaders, (&group, network.is_some()));
        let local = packed.within_group(self.own_block(team));
        if !phases::on_node(&group, |node| node.gather(local.own.as_ref(), local.all.as_ref())).await {
            local.gather_binomial(&group, leaders.ours).await;
        }
        if let Some(network) = network {
            packed.among_leaders().gather_binomial(&network, leaders.root).await;
        }
        if let Some(all) = &self.all {
            if let Some(own) = &self.own {
                team.copy(own, &all.get(root));
            }
            let others = packed.at_root().filter(|&(rank, _)| rank != root);
            others.for_each(|(rank, block)| team.copy(&block, &all.get(rank)));
        }
    }

    /// The capsules for a `v` call, one of our own and at the root one for each rank, and the ends of the call on them.
    fn capsules<'a>(&self, team: &'a Team) -> (Capsules<'a>, Capsules<'a>, Rooted) {
        let (own, all) =
            (Capsules::new(team, 1), Capsules::new(team, self.all.as_ref().map_or(0, |_| team.size())));
        let ends = Rooted {
            root: self.root,
            own: Some(own.get(0)),
            all: self.all.as_ref().map(|_| all.blocks()),
            is_even: true,
        };
        (own, all, ends)
    }

    async fn gather_in_capsules(&self, team: &Team<'_>, root: usize) {
        let (own, all, ends) = self.capsules(team);
        let leaving = self.own.as_ref().filter(|_| self.all.is_none());
        leaving.inspect(|block| own.fill(0, block));
        ends.gather_hierarchical(team, root).await;
        let Some(blocks) = &self.all else {
            let long = leaving.filter(|block| own.is_too_long(block.len()));
            return team.all_at_once(long.map(|block| (root, block.clone())).into_iter(), empty()).await;
        };
        let are_due = all.open((0..team.size()).map(|rank| self.others(team, rank)));
        self.own.as_ref().inspect(|own| team.copy(own, &blocks.get(root)));
        team.in_steps(team.size(), |_| None, |rank| self.others(team, rank).filter(|_| are_due[rank])).await
    }

    async fn scatter_in_capsules(&self, team: &Team<'_>, root: usize) {
        let (own, all, ends) = self.capsules(team);
        (0..team.size())
            .filter_map(|rank| self.others(team, rank))
            .for_each(|(rank, block)| all.fill(rank, &block));
        ends.scatter_hierarchical(team, root).await;
        let Some(blocks) = &self.all else {
            let arrival = self.own.clone().map(|block| (root, block));
            let is_due = own.open(once(arrival.clone()))[0];
            return team.all_at_once(empty(), arrival.filter(|_| is_due).into_iter()).await;
        };
        self.own.as_ref().inspect(|own| team.copy(&blocks.get(root), own));
        let long = |rank| self.others(team, rank).filter(|(_, block)| all.is_too_long(block.len()));
        team.in_steps(team.size(), long, |_| None).await
    }

    async fn scatter_hierarchical(&self, team: &Team<'_>, root: usize) {
        let leaders = Leaders::of_cliques(team, root);
        let (group, network) = leaders.teams(team);
        let packed = Packed::new(self, &leaders, (&group, network.is_some()));
        if let Some(all) = &self.all {
            packed.at_root().for_each(|(rank, block)| team.copy(&all.get(rank), &block));
        }
        if let Some(network) = network {
            packed.among_leaders().scatter_binomial(&network, leaders.root).await;
        }
        let local = packed.within_group(self.own.clone());
        let on_node = |node| Node::scatter(node, local.all.as_ref(), local.own.as_ref(), leaders.ours);
        if !phases::on_node(&group, on_node).await {
            local.scatter_binomial(&group, leaders.ours).await;
        }
    }
}

/// The blocks of a hierarchical gather or scatter on their way. Each clique's are padded to those of the largest.
struct Packed<'a> {
    leaders: &'a Leaders<'a>,
    block_len: usize,
    members: usize,
    clique_len: usize,
    /// At a leader.
    own_clique: Option<Scratch<u8>>,
    /// At the root.
    all_cliques: Option<Scratch<u8>>,
}

impl<'a> Packed<'a> {
    fn new(ends: &Rooted, leaders: &'a Leaders, (group, is_leader): (&Team, bool)) -> Packed<'a> {
        let (block_len, groups) = (ends.block_len(), leaders.tiers.leaders.len());
        let clique_len = block_len * leaders.tiers.groups().map(<[u32]>::len).max().unwrap_or(0);
        let own_clique = is_leader.then(|| Scratch::zeroed(clique_len));
        let all_cliques = ends.all.is_some().then(|| Scratch::zeroed(groups * clique_len));
        Packed { leaders, block_len, members: group.size(), clique_len, own_clique, all_cliques }
    }

    fn within_group(&self, own: Option<Buffer>) -> Rooted {
        let all = self.own_clique.as_ref().map(|it| Blocks::cut(it, repeat_n(self.block_len, self.members)));
        Rooted { root: Root::Rank(self.leaders.ours), own, all, is_even: true }
    }

    fn among_leaders(&self) -> Rooted {
        let lengths = repeat_n(self.clique_len, self.leaders.tiers.leaders.len());
        let all = self.all_cliques.as_ref().map(|it| Blocks::cut(it, lengths));
        let own = self.own_clique.as_ref().map(Scratch::buffer);
        Rooted { root: Root::Rank(self.leaders.root), own, all, is_even: true }
    }

    /// Each rank and its block. Only the root has any.
    fn at_root(&self) -> impl Iterator<Item = (usize, Buffer)> {
        self.leaders.tiers.groups().enumerate().flat_map(move |(group, ranks)| {
            ranks.iter().enumerate().filter_map(move |(member, &rank)| {
                let start = group * self.clique_len + member * self.block_len;
                Some((rank as usize, self.all_cliques.as_ref()?.part(start..start + self.block_len)))
            })
        })
    }
}

/// Our partners in a gather that forwards blocks by that algorithm.
fn upwards(team: &Team, algorithm: Option<Algorithm>, root: usize) -> Partners {
    match algorithm {
        Some(Algorithm::Hierarchical) => Leaders::of_cliques(team, root).upwards(team),
        _ => Tree::new(team, root).upwards(),
    }
}

impl Gather {
    async fn forward(&self, team: &Team<'_>, Choice { algorithm, shorter }: Choice, root: usize) {
        match algorithm {
            Algorithm::Hierarchical if !self.0.is_even => self.0.gather_in_capsules(team, root).await,
            Algorithm::Hierarchical => self.0.gather_hierarchical(team, root).await,
            Algorithm::Binomial => self.0.gather_binomial(team, root).await,
            _ => {
                let team = &team.long();
                team.announced(upwards(team, shorter, root), self.0.gather_linear(team)).await
            }
        }
    }
}

impl Collective for Gather {
    fn call(&self) -> Call {
        if self.0.is_even { Call::Gather(self.0.root) } else { Call::Gatherv(self.0.root) }
    }

    #[inline(always)]
    fn work(&self) -> Option<Work> {
        Some(self.0.work(Operation::Gather))
    }

    async fn run(&self, team: &Team<'_>) {
        match self.0.forwarding(team, Operation::Gather) {
            Some((choice, root)) => boxed(|| self.forward(team, choice, root)).await,
            None => self.0.gather_linear(team).await,
        }
    }

    fn on_host(&self, stage: &mut Stage) -> Option<Self> {
        let Rooted { own, all, .. } = &self.0;
        let all = all
            .as_ref()
            .map(|all| stage.blocks(all, if own.is_some() { Usage::Written } else { Usage::Both }));
        Some(Gather(Rooted { own: own.clone(), all, ..self.0 }))
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        node.gather(self.0.own.as_ref(), self.0.all.as_ref()).await
    }
}

impl Scatter {
    async fn forward(&self, team: &Team<'_>, Choice { algorithm, shorter }: Choice, root: usize) {
        match algorithm {
            Algorithm::Hierarchical if !self.0.is_even => self.0.scatter_in_capsules(team, root).await,
            Algorithm::Hierarchical => self.0.scatter_hierarchical(team, root).await,
            Algorithm::Binomial => self.0.scatter_binomial(team, root).await,
            _ => {
                let team = &team.long();
                team.announced(upwards(team, shorter, root).reversed(), self.0.scatter_linear(team)).await
            }
        }
    }
}

impl Collective for Scatter {
    fn call(&self) -> Call {
        if self.0.is_even { Call::Scatter(self.0.root) } else { Call::Scatterv(self.0.root) }
    }

    #[inline(always)]
    fn work(&self) -> Option<Work> {
        Some(self.0.work(Operation::Scatter))
    }

    async fn run(&self, team: &Team<'_>) {
        match self.0.forwarding(team, Operation::Scatter) {
            Some((choice, root)) => boxed(|| self.forward(team, choice, root)).await,
            None => self.0.scatter_linear(team).await,
        }
    }

    fn on_host(&self, stage: &mut Stage) -> Option<Self> {
        let all = self.0.all.as_ref().map(|all| stage.blocks(all, Usage::Read));
        Some(Scatter(Rooted { own: self.0.own.clone(), all, ..self.0 }))
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        let Root::Rank(root) = self.0.root else { return Err(Stop::Declined) };
        node.scatter(self.0.all.as_ref(), self.0.own.as_ref(), root).await
    }
}
