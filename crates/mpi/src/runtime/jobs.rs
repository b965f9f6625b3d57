//! Groups with members in other jobs. Peer numbers are this process's own, so others get a description.

use rankwire_engine::{Card, Lease, Peer, Secret};
use rankwire_seal::Seal;
use rankwire_sys::host;

use super::Runtime;
use crate::{Group, Result, error};

/// What keeps the jobs' secrets in a description from those who read the wire.
#[derive(Clone)]
pub(crate) enum Key {
    /// The secret of that process's job, which both sides know. That one is left out. So a description within
    /// one job has no secret, and still holds after a checkpoint has changed it.
    JobOf(Peer),
    Agreed(Seal),
}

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

    fn place_of(&self, peer: Peer) -> Result<(Card, u32)> {
        let place = self.engine.directory().place_of(peer);
        place.ok_or_else(|| error!(Group, "the group has members in a job that has been disconnected"))
    }

    /// The seal, and the job whose secret it leaves out.
    fn seal_of(&self, key: &Key) -> Result<(Seal, Option<Card>)> {
        match key {
            Key::Agreed(seal) => Ok((seal.clone(), None)),
            Key::JobOf(peer) => {
                let (card, _) = self.place_of(*peer)?;
                Ok((Seal::new(&card.secret.sign("descriptions", &[])), Some(card)))
            }
        }
    }

    /// The group's jobs, and words that hold no secret: the number of jobs, each one's id and size, and each
    /// member's job and rank.
    fn list(&self, group: &Group) -> Result<(Vec<Card>, Vec<u64>)> {
        let mut cards = Vec::<Card>::new();
        let member = |peer: Peer| {
            let (card, rank) = self.place_of(peer)?;
            let job = cards.iter().position(|known| known.id == card.id).unwrap_or_else(|| {
                cards.push(card);
                cards.len() - 1
            });
            Ok((job as u64) << 32 | u64::from(rank))
        };
        let members: Vec<u64> = group.peers().map(member).collect::<Result<_>>()?;
        let jobs = cards.iter().flat_map(|card| [card.id, card.ranks.into()]);
        let words = [cards.len() as u64].into_iter().chain(jobs).chain(members).collect();
        Ok((cards, words))
    }

    /// Words that name the group. Every process gives the same.
    pub(crate) fn identify(&self, group: &Group) -> Result<Vec<u64>> {
        self.list(group).map(|(_, words)| words)
    }

    /// All that it takes to reach the group: the length of the sealed secrets, a word for each of their bytes,
    /// and the words that name it.
    pub(crate) fn describe(&self, group: &Group, key: &Key) -> Result<Vec<u64>> {
        let ((cards, words), (seal, known)) = (self.list(group)?, self.seal_of(key)?);
        let unknown = cards.iter().filter(|card| known.is_none_or(|known| known.id != card.id));
        let secrets: Vec<u8> = unknown.flat_map(|card| card.secret.0).flat_map(u64::to_le_bytes).collect();
        let sealed = if secrets.is_empty() { secrets } else { seal.close(&secrets) };
        Ok([sealed.len() as u64].into_iter().chain(sealed.into_iter().map(u64::from)).chain(words).collect())
    }

    /// The group that another process has described. Its peer numbers hold while the leases do.
    pub(crate) fn recognise(&self, description: &[u64], key: &Key) -> Option<(Group, Vec<Lease>)> {
        let (directory, mut leases) = (self.engine.directory(), Vec::new());
        let (seal, known) = self.seal_of(key).ok()?;
        let (sealed, rest) = split_list(description, 1)?;
        let (jobs, members) = split_list(rest, 2)?;
        let sealed: Vec<u8> = sealed.iter().map(|&byte| byte as u8).collect();
        let secrets = if sealed.is_empty() { sealed } else { seal.open(&sealed)? };
        let mut secrets = secrets.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        let peers_of = |&[id, ranks]: &[u64; 2]| {
            let (ranks, known) = (u32::try_from(ranks).ok()?, known.filter(|known| known.id == id));
            let secret = known
                .map(|known| known.secret)
                .or_else(|| Some(Secret([secrets.next()?, secrets.next()?])))?;
            if id == directory.own.id {
                // With another secret it is another restart of our checkpoint, whose ranks have our names.
                return (known.is_some() || secret == directory.own.secret())
                    .then_some(0..directory.own.ranks);
            }
            leases.push(Lease::new(directory.meet(Card { id, secret, ranks })?));
            leases.last().map(|job| job.first..job.first + ranks)
        };
        let jobs: Vec<_> = jobs.as_chunks().0.iter().map(peers_of).collect::<Option<_>>()?;
        let peer = |&member: &u64| jobs.get((member >> 32) as usize)?.clone().nth(member as u32 as usize);
        let group: Group = members.iter().map(peer).collect::<Option<_>>()?;
        (!group.is_empty()).then_some((group, leases))
    }
}

/// Takes a count, and that many items of `width` words. Returns the items and the rest.
fn split_list(words: &[u64], width: usize) -> Option<(&[u64], &[u64])> {
    let (&count, rest) = words.split_first()?;
    rest.split_at_checked((count as usize).checked_mul(width)?)
}
