//! Gather and scatter.

use std::iter::empty;

use rankwire_datatype::Buffer;

use super::bcast::Tree;
use super::{Blocks, Call, Collective, Root, Scratch, Team, boxed};

/// Beyond this many ranks, blocks of up to this many bytes are worth forwarding through a tree.
const TREE_RANKS: usize = 32;
const TREE_BYTES: usize = 2048;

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
    fn block_len(&self) -> usize {
        self.all.as_ref().map(|all| all.get(0)).or_else(|| self.own.clone()).map_or(0, |block| block.len())
    }

    /// The tree that short blocks take, if the call has one.
    fn tree(&self, team: &Team) -> Option<Tree> {
        let Root::Rank(root) = self.root else { return None };
        (self.is_even && !team.is_inter() && team.size() > TREE_RANKS).then(|| Tree::new(team, root))
    }

    /// The root's block for each rank but itself.
    fn others(&self, team: &Team, rank: usize) -> Option<(usize, Buffer)> {
        let all = self.all.as_ref().filter(|_| team.is_inter() || rank != team.rank())?;
        Some((rank, all.get(rank)))
    }

    pub(super) async fn gather_directly(&self, team: &Team<'_>) {
        match (&self.own, &self.all, self.root) {
            (Some(own), None, Root::Rank(root)) => return team.deliver(root, own).await,
            (Some(own), Some(all), _) => team.copy(own, &all.get(team.rank())),
            _ => {}
        }
        team.in_steps(team.size(), |_| None, |rank| self.others(team, rank)).await;
    }

    pub(super) async fn scatter_directly(&self, team: &Team<'_>) {
        match (&self.own, &self.all, self.root) {
            (Some(own), None, Root::Rank(root)) => {
                return team.all_at_once(empty(), [(root, own.clone())].into_iter()).await;
            }
            (Some(own), Some(all), _) => team.copy(&all.get(team.rank()), own),
            _ => {}
        }
        team.in_steps(team.size(), |rank| self.others(team, rank), |_| None).await;
    }

    pub(super) async fn gather_by_tree(&self, team: &Team<'_>, tree: Tree) {
        let len = self.block_len();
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

    pub(super) async fn scatter_by_tree(&self, team: &Team<'_>, tree: Tree) {
        let len = self.block_len();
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
}

impl Collective for Gather {
    fn call(&self) -> Call {
        if self.0.is_even { Call::Gather(self.0.root) } else { Call::Gatherv(self.0.root) }
    }

    async fn run(&self, team: &Team<'_>) {
        match self.0.tree(team) {
            Some(tree) if self.0.block_len() <= TREE_BYTES => self.0.gather_by_tree(team, tree).await,
            Some(tree) => {
                let (team, (parent, children)) = (team.long(), tree.relatives());
                boxed(|| team.heralded(parent, children, self.0.gather_directly(&team))).await
            }
            None => self.0.gather_directly(team).await,
        }
    }
}

impl Collective for Scatter {
    fn call(&self) -> Call {
        if self.0.is_even { Call::Scatter(self.0.root) } else { Call::Scatterv(self.0.root) }
    }

    async fn run(&self, team: &Team<'_>) {
        match self.0.tree(team) {
            Some(tree) if self.0.block_len() <= TREE_BYTES => self.0.scatter_by_tree(team, tree).await,
            Some(tree) => {
                let (team, (parent, children)) = (team.long(), tree.relatives());
                boxed(|| team.heralded(children, parent, self.0.scatter_directly(&team))).await
            }
            None => self.0.scatter_directly(team).await,
        }
    }
}
