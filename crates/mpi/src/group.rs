//! Groups: ordered sets of processes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rankwire_engine::Peer;

use crate::send_buffer::SendBuffer;
use crate::{Result, ensure};

/// An arithmetic progression where it can be, so that most groups cost nothing per member.
#[derive(Clone, Debug, Default)]
pub struct Group {
    len: u32,
    first: Peer,
    /// Wraps around for a descending group.
    step: u32,
    irregular: Option<Arc<[Peer]>>,
    /// `len`, or 0 if it is irregular. One comparison with it leads to most peers.
    regular_len: u32,
    /// The send buffer of the session that it stems from. It is no part of what makes two groups equal.
    session: Option<Arc<SendBuffer>>,
}

impl PartialEq for Group {
    fn eq(&self, other: &Group) -> bool {
        (self.len, self.first, self.step, &self.irregular)
            == (other.len, other.first, other.step, &other.irregular)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// The same members in the same order.
    Identical,
    /// The same members.
    Similar,
    Unequal,
}

impl FromIterator<Peer> for Group {
    fn from_iter<I: IntoIterator<Item = Peer>>(members: I) -> Group {
        let members: Vec<Peer> = members.into_iter().collect();
        let (first, step) = match members[..] {
            [] => return Group::default(),
            [only] => (only, 1),
            [first, second, ..] => (first, second.wrapping_sub(first)),
        };
        let is_regular = members.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == step);
        Group {
            len: members.len() as u32,
            first,
            step,
            regular_len: if is_regular { members.len() as u32 } else { 0 },
            irregular: (!is_regular).then(|| members.into()),
            session: None,
        }
    }
}

impl Group {
    pub fn range(first: Peer, len: usize) -> Group {
        if len == 0 {
            Group::default()
        } else {
            Group { len: len as u32, regular_len: len as u32, first, step: 1, ..Group::default() }
        }
    }

    pub(crate) fn session_buffer(&self) -> Option<&Arc<SendBuffer>> {
        self.session.as_ref()
    }

    pub(crate) fn in_session(self, session: Option<&Arc<SendBuffer>>) -> Group {
        Group { session: session.cloned(), ..self }
    }

    pub(crate) fn greatest_peer(&self) -> Option<Peer> {
        match &self.irregular {
            Some(members) => members.iter().copied().max(),
            None => self.len().checked_sub(1).map(|last| self.peer(last).max(self.first)),
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn peer(&self, rank: usize) -> Peer {
        self.get(rank).expect("the rank is in the group")
    }

    #[inline(always)]
    pub fn get(&self, rank: usize) -> Option<Peer> {
        if rank < self.regular_len as usize {
            return Some(self.first.wrapping_add(self.step.wrapping_mul(rank as u32)));
        }
        /// Keeps what follows out of the way of regular groups.
        #[cold]
        fn aside() {}
        aside();
        self.irregular.as_ref()?.get(rank).copied()
    }

    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        (0..self.len()).map(|rank| self.peer(rank))
    }

    pub fn rank_of(&self, peer: Peer) -> Option<usize> {
        if let Some(members) = &self.irregular {
            return members.iter().position(|&member| member == peer);
        }
        let rank = (i64::from(peer) - i64::from(self.first)).checked_div((self.step as i32).into())?;
        usize::try_from(rank).ok().filter(|&rank| rank < self.len() && self.peer(rank) == peer)
    }

    /// [`Group::rank_of`] in constant time, for many look-ups.
    pub fn finder(&self) -> impl Fn(Peer) -> Option<usize> {
        let ranks: Option<HashMap<Peer, usize>> =
            self.irregular.as_ref().map(|_| self.peers().zip(0..).collect());
        move |peer| match &ranks {
            Some(ranks) => ranks.get(&peer).copied(),
            None => self.rank_of(peer),
        }
    }

    pub fn compare(&self, other: &Group) -> Likeness {
        if self == other {
            Likeness::Identical
        } else if self.len == other.len && self.difference(other).is_empty() {
            Likeness::Similar
        } else {
            Likeness::Unequal
        }
    }

    pub fn union(&self, other: &Group) -> Group {
        self.peers()
            .chain(other.difference(self).peers())
            .collect::<Group>()
            .in_session(self.session_buffer().or(other.session_buffer()))
    }

    pub fn intersection(&self, other: &Group) -> Group {
        let find = other.finder();
        self.peers().filter(|&peer| find(peer).is_some()).collect::<Group>().in_session(self.session_buffer())
    }

    pub fn difference(&self, other: &Group) -> Group {
        let find = other.finder();
        self.peers().filter(|&peer| find(peer).is_none()).collect::<Group>().in_session(self.session_buffer())
    }

    pub fn include(&self, ranks: &[i32]) -> Result<Group> {
        let mut seen = HashSet::new();
        let member = |&rank: &i32| {
            let size = self.len();
            ensure!((rank as usize) < size, Rank, "ranks holds {rank}, but the group has {size} members");
            ensure!(seen.insert(rank), Rank, "ranks holds {rank} twice");
            Ok(self.peer(rank as usize))
        };
        Ok(ranks.iter().map(member).collect::<Result<Group>>()?.in_session(self.session_buffer()))
    }

    pub fn exclude(&self, ranks: &[i32]) -> Result<Group> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// The ranks that triplets of first, last and stride stand for.
    pub fn expand_ranges(&self, ranges: &[[i32; 3]]) -> Result<Vec<i32>> {
        let (mut ranks, size) = (Vec::new(), self.len());
        for &[first, last, stride] in ranges {
            let span = i64::from(last) - i64::from(first);
            let heads_there = stride != 0 && span * i64::from(stride.signum()) >= 0;
            ensure!(
                heads_there,
                Arg,
                "ranges holds ({first}, {last}, {stride}), whose stride does not lead to its end"
            );
            let steps = span / i64::from(stride);
            let at = |step: i64| (i64::from(first) + step * i64::from(stride)) as i32;
            let fits = (first as usize) < size && (at(steps) as usize) < size;
            ensure!(fits, Arg, "ranges holds ({first}, {last}, {stride}), but the group has {size} members");
            ranks.extend((0..=steps).map(at));
        }
        let mut seen = HashSet::new();
        match ranks.iter().find(|&&rank| !seen.insert(rank)) {
            Some(rank) => Err(crate::error!(Arg, "ranges covers rank {rank} twice")),
            None => Ok(ranks),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_found_in_every_shape_of_group() {
        for members in [vec![], vec![5], vec![9, 6, 3, 0], vec![2, 4, 6], vec![3, 1, 2]] {
            let group: Group = members.iter().copied().collect();
            assert_eq!(group.peers().collect::<Vec<_>>(), members);
            for peer in 0..13 {
                let expected = members.iter().position(|&member| member == peer);
                assert_eq!((group.rank_of(peer), group.finder()(peer)), (expected, expected));
            }
        }
    }

    #[test]
    fn a_range_may_overshoot_by_less_than_its_stride() {
        assert_eq!(Group::range(0, 5).expand_ranges(&[[0, 5, 2], [3, 0, -2]]).unwrap(), [0, 2, 4, 3, 1]);
        assert!(Group::range(0, 5).expand_ranges(&[[0, 6, 2]]).is_err());
    }
}
