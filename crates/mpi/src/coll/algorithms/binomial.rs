//! Binomial trees.

use std::iter::empty;
use std::ops::Range;

use rankwire_datatype::Buffer;

use crate::coll::order::doublings;
use crate::coll::team::{Partners, Team};

/// A rank's place in a binomial tree. Places count on from the root, and a subtree's are consecutive.
#[derive(Clone, Copy)]
pub(super) struct Tree {
    root: usize,
    size: usize,
    pub place: usize,
    /// The number of places in our subtree.
    pub width: usize,
}

impl Tree {
    pub fn new(team: &Team, root: usize) -> Tree {
        let (size, place) = (team.size(), (team.rank() + team.size() - root) % team.size());
        let width = if place == 0 { size } else { (1 << place.trailing_zeros()).min(size - place) };
        Tree { root, size, place, width }
    }

    pub fn rank_at(self, place: usize) -> usize {
        (place + self.root) % self.size
    }

    pub fn parent(self) -> Option<usize> {
        (self.place != 0).then(|| self.rank_at(self.place & (self.place - 1)))
    }

    /// Each child's rank, and its subtree as places counted from ours. The largest comes first.
    pub fn children(self) -> impl Iterator<Item = (usize, Range<usize>)> {
        doublings(self.width)
            .rev()
            .map(move |gap| (self.rank_at(self.place + gap), gap..self.width.min(2 * gap)))
    }

    /// Our partners when data flows to the root.
    pub fn upwards(self) -> Partners {
        Partners {
            to: Vec::from_iter(self.parent()),
            from: self.children().map(|(child, _)| child).collect(),
        }
    }
}

pub(super) async fn bcast(team: &Team<'_>, buffer: &Buffer, root: usize) {
    let tree = Tree::new(team, root);
    if let Some(parent) = tree.parent() {
        team.receive(parent, buffer.clone()).await;
    }
    team.all_at_once(tree.children().map(|(child, _)| (child, buffer.clone())), empty()).await;
}

/// Rank 0 returns once all have come.
pub(super) async fn fan_in(team: &Team<'_>) {
    let tree = Tree::new(team, 0);
    team.all_at_once(empty(), tree.children().map(|(child, _)| (child, Buffer::empty()))).await;
    if let Some(parent) = tree.parent() {
        team.deliver(parent, &Buffer::empty()).await;
    }
}
