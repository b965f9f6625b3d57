//! Which ranks of a job belong together: on a host, or in a clique that shares memory.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use crate::Peer;

/// A division of a job's ranks into parts. A part is named by its first rank.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Partition {
    /// The first rank and the part of each run of neighbours, so its size follows the hosts, not the ranks.
    runs: Vec<(Peer, Peer)>,
    ranks: u32,
}

impl Partition {
    pub fn whole(ranks: u32) -> Partition {
        Partition { runs: vec![(0, 0)], ranks }
    }

    /// Puts ranks with equal keys together. There must be at least one.
    pub fn by<K: Hash + Eq>(keys: impl IntoIterator<Item = K>) -> Partition {
        let (mut parts, mut runs, mut ranks) = (HashMap::new(), Vec::<(Peer, Peer)>::new(), 0);
        for key in keys {
            let part = *parts.entry(key).or_insert(ranks);
            if runs.last().is_none_or(|&(_, last)| last != part) {
                runs.push((ranks, part));
            }
            ranks += 1;
        }
        Partition { runs, ranks }
    }

    pub fn ranks(&self) -> u32 {
        self.ranks
    }

    pub fn is_whole(&self) -> bool {
        self.runs.len() == 1
    }

    pub fn part_of(&self, rank: Peer) -> Peer {
        self.runs[self.runs.partition_point(|&(first, _)| first <= rank) - 1].1
    }

    /// The length and the part of each run.
    pub fn runs(&self) -> impl Iterator<Item = (u32, Peer)> {
        let ends = self.runs.iter().skip(1).map(|&(first, _)| first).chain([self.ranks]);
        self.runs.iter().zip(ends).map(|(&(first, part), end)| (end - first, part))
    }

    /// The ranks that are together with this one, itself included.
    pub fn mates_of(&self, rank: Peer) -> Members {
        let ours = self.part_of(rank);
        let runs = self.runs.iter().zip(self.runs()).filter(|&(_, (_, part))| part == ours);
        let all: Arc<[Peer]> = runs.flat_map(|(&(first, _), (len, _))| first..first + len).collect();
        let unbroken = (ours..).zip(all.iter()).take_while(|&(next, &member)| next == member).count();
        Members { first: ours, unbroken: unbroken as u32, all }
    }
}

/// The ranks of one part, in order.
#[derive(Clone)]
pub struct Members {
    first: Peer,
    /// How many follow each other from the first on. Mostly that is all of them.
    unbroken: u32,
    all: Arc<[Peer]>,
}

impl Members {
    /// The peer's place among them.
    #[inline(always)]
    pub fn place_of(&self, peer: Peer) -> Option<u32> {
        Some(peer.wrapping_sub(self.first))
            .filter(|&place| place < self.unbroken)
            .or_else(|| self.search(peer))
    }

    /// The first of them, if all the others follow it without a gap.
    pub fn start_of_run(&self) -> Option<Peer> {
        (self.unbroken as usize == self.all.len()).then_some(self.first)
    }

    #[cold]
    #[inline(never)]
    fn search(&self, peer: Peer) -> Option<u32> {
        self.all.binary_search(&peer).ok().map(|place| place as u32)
    }

    #[inline(always)]
    pub fn all(&self) -> &[Peer] {
        &self.all
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn ranks_are_mates_exactly_if_their_keys_are_equal(keys in vec(0..4u8, 1..30)) {
            let partition = Partition::by(&keys);
            for (rank, key) in (0..).zip(&keys) {
                let wanted: Vec<Peer> = (0..).zip(&keys).filter(|(_, other)| *other == key).map(|(mate, _)| mate).collect();
                let mates = partition.mates_of(rank);
                prop_assert_eq!((mates.all(), partition.part_of(rank)), (&wanted[..], wanted[0]));
                for peer in 0..40 {
                    let place = wanted.iter().position(|&mate| mate == peer);
                    prop_assert_eq!(mates.place_of(peer), place.map(|place| place as u32));
                }
            }
        }
    }
}
