//! Groups with members in other jobs. Peer numbers are this process's own, so others get a description.

use rankwire_engine::{Card, Lease, Peer};
use rankwire_sys::host;

use super::Runtime;
use crate::{Group, Result, error};

impl Runtime {
    /// A number that two groups have in common if Unix sockets can join them all, or else zero.
    pub(crate) fn home_of(&self, group: &Group) -> u64 {
        let (engine, here) = (self.engine, host::neighbourhood());
        let (hosts, settings) = (&engine.whereabouts().hosts, engine.settings());
        let is_here = |peer: Peer| match (peer as usize) < self.size {
            true => hosts.part_of(peer) == hosts.part_of(self.me),
            false => engine
                .directory()
                .contact(peer)
                .ok()
                .flatten()
                .is_none_or(|theirs| theirs.neighbourhood == here),
        };
        if settings.allows_unix_sockets() && group.peers().all(is_here) { here } else { 0 }
    }

    /// Whether the group has members in other jobs.
    pub(crate) fn has_strangers(&self, group: &Group) -> bool {
        group.greatest_peer().is_some_and(|peer| peer as usize >= self.size)
    }

    /// A lease on each other job that the group has members in.
    pub(crate) fn lease_jobs(&self, group: &Group) -> Vec<Lease> {
        let (directory, mut leases) = (self.engine.directory(), Vec::<Lease>::new());
        if self.has_strangers(group) {
            for peer in group.peers().filter(|&peer| peer as usize >= self.size) {
                if !leases.iter().any(|job| job.rank_of(peer).is_some()) {
                    leases.extend(directory.job_of(peer).map(Lease::new));
                }
            }
            // A sleeping thread may not be watching the sockets.
            self.engine.wake_threads();
        }
        leases
    }

    /// The number of jobs, their cards, and each member's job and rank. Every process gives the same words.
    pub(crate) fn describe(&self, group: &Group) -> Result<Vec<u64>> {
        let (directory, mut cards) = (self.engine.directory(), Vec::new());
        let member = |peer: Peer| {
            let (card, rank) = match directory.job_of(peer) {
                Some(job) => (job.card, peer - job.first),
                None if (peer as usize) < self.size => (directory.own, peer),
                None => {
                    return Err(error!(Group, "the group has members in a job that has been disconnected"));
                }
            };
            let job = cards.iter().position(|&known| known == card).unwrap_or_else(|| {
                cards.push(card);
                cards.len() - 1
            });
            Ok((job as u64) << 32 | u64::from(rank))
        };
        let members: Vec<u64> = group.peers().map(member).collect::<Result<_>>()?;
        Ok([cards.len() as u64]
            .into_iter()
            .chain(cards.into_iter().flat_map(Card::to_words))
            .chain(members)
            .collect())
    }

    /// The group that another process has described. Its peer numbers hold while the leases do.
    pub(crate) fn recognise(&self, description: &[u64]) -> Option<(Group, Vec<Lease>)> {
        let (directory, mut leases) = (self.engine.directory(), Vec::new());
        let (&jobs, rest) = description.split_first()?;
        let (cards, members) = rest.split_at_checked((jobs as usize).checked_mul(4)?)?;
        let peers_of = |&words: &[u64; 4]| {
            let card = Card::from_words(words)?;
            if card == directory.own {
                return Some(0..card.ranks);
            }
            leases.push(Lease::new(directory.meet(card)?));
            leases.last().map(|job| job.first..job.first + card.ranks)
        };
        let jobs: Vec<_> = cards.as_chunks().0.iter().map(peers_of).collect::<Option<_>>()?;
        let peer = |&member: &u64| jobs.get((member >> 32) as usize)?.clone().nth(member as u32 as usize);
        let group: Group = members.iter().map(peer).collect::<Option<_>>()?;
        (!group.is_empty()).then_some((group, leases))
    }
}
