//! A binomial tree over the members, which closes up around those that have gone.
//!
//! A member's parent is its nearest ancestor that is left. If there is none, it is the lowest member that is left,
//! which is the root. A subtree is a run of members, so few of its edges cross between hosts.

use std::collections::HashSet;
use std::iter::successors;

use rankwire_engine::Peer;

pub struct Tree {
    /// In rising order.
    members: Vec<Peer>,
    /// Our place among them.
    me: usize,
}

impl Tree {
    pub fn new(me: Peer, mut members: Vec<Peer>) -> Tree {
        members.sort_unstable();
        Tree { me: members.partition_point(|&member| member < me), members }
    }

    /// `None` for the root.
    pub fn parent(&self, gone: &HashSet<Peer>) -> Option<Peer> {
        let ancestors = successors(Some(self.me), |&place| place.checked_sub(1).map(|below| place & below));
        ancestors.skip(1).chain(0..self.me).map(|place| self.members[place]).find(|peer| !gone.contains(peer))
    }

    /// Those with the larger subtrees come first.
    pub fn children(&self, gone: &HashSet<Peer>) -> Vec<Peer> {
        let mut children = Vec::new();
        self.collect_below(self.me, gone, &mut children);
        if self.me != 0 && self.parent(gone).is_none() {
            self.collect_below(0, gone, &mut children);
        }
        children
    }

    /// The nearest descendants that are left, but for us.
    fn collect_below(&self, place: usize, gone: &HashSet<Peer>, found: &mut Vec<Peer>) {
        let levels = place.trailing_zeros().min(self.members.len().ilog2() + 1);
        for child in (0..levels).rev().map(|level| place + (1 << level)) {
            match self.members.get(child).filter(|_| child != self.me) {
                Some(peer) if gone.contains(peer) => self.collect_below(child, gone, found),
                peer => found.extend(peer),
            }
        }
    }
}
