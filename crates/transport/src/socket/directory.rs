//! The jobs that this process knows, and the peer numbers of their ranks.

use std::collections::HashMap;
use std::io;
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

use rankwire_sys::mutex::lock;

use super::greeting::Name;
use crate::{Contact, Lookup, Peer, Secret};

/// All that it takes to reach a job on this machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Card {
    pub id: u64,
    pub secret: Secret,
    pub ranks: u32,
}

/// This process's job.
pub struct Own {
    pub id: u64,
    pub ranks: u32,
    secret: Mutex<Secret>,
}

impl Own {
    pub fn secret(&self) -> Secret {
        *lock(&self.secret)
    }

    /// All ranks do this together, while the job has no connections.
    pub fn change_secret(&self, secret: Secret) {
        *lock(&self.secret) = secret;
    }
}

/// Another job. It is forgotten once it has neither a lease nor a connection.
pub struct Job {
    pub card: Card,
    /// The peer number of its rank 0. The others follow.
    pub first: Peer,
    leases: AtomicUsize,
    /// Of the ranks that we have met over the network.
    contacts: Mutex<HashMap<u32, Contact>>,
}

impl Job {
    pub fn rank_of(&self, peer: Peer) -> Option<u32> {
        peer.checked_sub(self.first).filter(|&rank| rank < self.card.ranks)
    }

    pub fn is_leased(&self) -> bool {
        self.leases.load(Ordering::Relaxed) > 0
    }
}

struct Known {
    /// In the order of their peer numbers.
    jobs: Vec<(Peer, Weak<Job>)>,
    /// Numbers are never reused, so a stale one finds nothing.
    next: Peer,
}

pub struct Directory {
    pub own: Own,
    known: Mutex<Known>,
    /// Set if this job has ranks beyond our clique.
    lookup: OnceLock<Lookup>,
}

impl Directory {
    pub fn new(own: Card) -> Arc<Directory> {
        let known = Mutex::new(Known { jobs: Vec::new(), next: own.ranks });
        let own = Own { id: own.id, ranks: own.ranks, secret: Mutex::new(own.secret) };
        Arc::new(Directory { own, known, lookup: OnceLock::new() })
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        lock(&self.known)
    }

    /// Finds the job, or numbers its ranks. Returns `None` if the numbers have run out.
    pub fn meet(&self, card: Card) -> Option<Arc<Job>> {
        let mut known = self.known();
        known.jobs.retain(|(_, job)| job.strong_count() > 0);
        if let Some(job) = known.jobs.iter().find_map(|(_, job)| job.upgrade().filter(|job| job.card == card))
        {
            return Some(job);
        }
        let first = known.next;
        // Groups count on the difference of two peers fitting a signed number.
        known.next = first.checked_add(card.ranks).filter(|&next| next <= i32::MAX as u32)?;
        let job = Arc::new(Job { card, first, leases: AtomicUsize::new(0), contacts: Mutex::default() });
        known.jobs.push((first, Arc::downgrade(&job)));
        Some(job)
    }

    /// The other job that this peer is a rank of.
    pub fn job_of(&self, peer: Peer) -> Option<Arc<Job>> {
        let known = self.known();
        let place = known.jobs.partition_point(|&(first, _)| first <= peer).checked_sub(1)?;
        known.jobs[place].1.upgrade().filter(|job| job.rank_of(peer).is_some())
    }

    pub fn knows_others(&self) -> bool {
        self.known().jobs.iter().any(|(_, job)| job.strong_count() > 0)
    }

    /// The peer's job, and its rank there.
    pub fn place_of(&self, peer: Peer) -> Option<(Card, u32)> {
        let own = &self.own;
        match peer < own.ranks {
            true => Some((Card { id: own.id, secret: own.secret(), ranks: own.ranks }, peer)),
            false => self.job_of(peer).map(|job| (job.card, peer - job.first)),
        }
    }

    /// How the peer calls itself, and its job's secret.
    pub(super) fn identify(&self, peer: Peer) -> Option<(Name, Secret)> {
        self.place_of(peer).map(|(card, rank)| (Name { job: card.id, rank }, card.secret))
    }

    pub(super) fn peer_named(&self, name: Name) -> Option<Peer> {
        let (first, ranks) = match name.job == self.own.id {
            true => (0, self.own.ranks),
            false => {
                let is_it = |(_, job): &(_, Weak<Job>)| job.upgrade().filter(|job| job.card.id == name.job);
                // A job that has changed its secret is met anew, and the latest entry counts.
                self.known().jobs.iter().rev().find_map(is_it).map(|job| (job.first, job.card.ranks))?
            }
        };
        (name.rank < ranks).then(|| first + name.rank)
    }

    pub fn set_lookup(&self, lookup: Lookup) {
        self.lookup.get_or_init(|| lookup);
    }

    pub fn has_network_ranks(&self) -> bool {
        self.lookup.get().is_some()
    }

    /// Keeps the contact of a rank of another job.
    pub fn note_contact(&self, peer: Peer, contact: Contact) {
        if let Some(job) = self.job_of(peer) {
            lock(&job.contacts).insert(peer - job.first, contact);
        }
    }

    /// `None` for a rank of another job that we have met on this machine only.
    pub fn contact(&self, peer: Peer) -> io::Result<Option<Contact>> {
        if peer < self.own.ranks {
            return self.lookup.get().map(|lookup| lookup(peer)).transpose();
        }
        let of = |job: Arc<Job>| lock(&job.contacts).get(&(peer - job.first)).cloned();
        Ok(self.job_of(peer).and_then(of))
    }
}

/// Says that this process has dealings with a job, so that its death matters.
pub struct Lease(Arc<Job>);

impl Lease {
    pub fn new(job: Arc<Job>) -> Lease {
        job.leases.fetch_add(1, Ordering::Relaxed);
        Lease(job)
    }
}

impl Deref for Lease {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.leases.fetch_sub(1, Ordering::Relaxed);
    }
}
