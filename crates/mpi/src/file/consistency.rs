//! Choosing how far the ranks of a file trust their hosts' caches.
//!
//! A network file system may keep a cache on each client, and leave them out of step. A client then reads
//! stale data and sizes, and writes whole pages back over the bytes that another has written to them.

use std::sync::atomic::{AtomicUsize, Ordering};

use rankwire_sys::file::Caching;

use super::Mode;
use super::cache::{Cache, Policy};
use crate::Comm;

pub struct Consistency {
    /// Whether writers must exclude each other, since some rank's client may write whole pages.
    pub writers_take_turns: bool,
    /// Whether the cache is in use only because this job knows no other.
    rests_on_solitude: bool,
    /// If a restart could change the file system, the [`whereabouts`] in which we last looked at it.
    checked_at: Option<AtomicUsize>,
}

/// What one rank finds out about its cache of a file that it has just opened.
pub struct Survey {
    caching: Caching,
    is_hinted: bool,
    /// That of the cache, if it matters whether all ranks have the same.
    identity: Option<u64>,
    knows_outsiders: bool,
}

impl Survey {
    /// `hint` overrides what the system says.
    pub fn new(comm: &Comm, cache: Cache, hint: Option<Caching>) -> Survey {
        let engine = comm.runtime.engine;
        let caching = match hint.unwrap_or_else(|| cache.caching()) {
            // This client is going to write whole pages, which the other ranks must know.
            Caching::Bypassable if !cache.can_be_bypassed() => Caching::Unknown,
            caching => caching,
        };
        // After a restart the ranks may be on any hosts.
        let may_share = caching != Caching::Coherent && hint.is_none() && !engine.may_move();
        let identity = may_share.then(|| cache.identity()).flatten();
        // A process outside the communicator may open the file too, through another client.
        let knows_outsiders =
            comm.size() < engine.world.card.ranks as usize || engine.directory().knows_others();
        Survey { caching, is_hinted: hint.is_some(), identity, knows_outsiders }
    }

    /// What the other ranks must know of it.
    pub fn entry(&self) -> [u64; 3] {
        [self.identity.unwrap_or(0), self.knows_outsiders.into(), (self.caching == Caching::Unknown).into()]
    }

    /// Sets the policy of our cache, given the entries of all ranks.
    pub fn settle(self, comm: &Comm, cache: Cache, mode: Mode, all: &[[u64; 3]]) -> Consistency {
        let Survey { caching, is_hinted, identity, .. } = self;
        let has_one_cache = identity.is_some() && all.iter().all(|&[theirs, ..]| Some(theirs) == identity);
        let is_everybody = all.iter().all(|&[_, knows_outsiders, _]| knows_outsiders == 0);
        let is_unique = mode.has(Mode::UNIQUE_OPEN);
        let policy = match caching {
            Caching::Coherent => Policy::Coherent,
            _ if has_one_cache && is_everybody => Policy::Unshared,
            _ if is_unique && (has_one_cache || mode.has(Mode::READ_ONLY)) => {
                cache.empty();
                Policy::Unshared
            }
            _ => Policy::among_clients(caching),
        };
        cache.adopt(policy);
        Consistency {
            writers_take_turns: policy != Policy::Unshared
                && all.iter().any(|&[.., is_unknown]| is_unknown != 0),
            rests_on_solitude: policy == Policy::Unshared && !is_unique,
            checked_at: (policy == Policy::Coherent && !is_hinted && comm.runtime.engine.may_move())
                .then(|| whereabouts(comm).into()),
        }
    }
}

impl Consistency {
    /// Call it before each access. Another job may have joined ours, or a restart may have moved this rank
    /// from the file's server to a client.
    pub fn review(&self, comm: &Comm, cache: Cache) {
        let has_company = self.rests_on_solitude && comm.runtime.engine.directory().knows_others();
        let may_have_moved = self.checked_at.as_ref().is_some_and(|place| {
            let now = whereabouts(comm);
            place.swap(now, Ordering::Relaxed) != now
        });
        if (has_company || may_have_moved) && cache.policy().uses_cache() {
            cache.adopt(Policy::among_clients(cache.caching()));
        }
    }
}

/// A number that changes at each checkpoint and restart, since the engine never frees its old whereabouts.
fn whereabouts(comm: &Comm) -> usize {
    std::ptr::from_ref(comm.runtime.engine.whereabouts()).addr()
}
