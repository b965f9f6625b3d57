//! The jobs that this process knows, and the peer numbers of their ranks.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::Peer;

/// All that it takes to reach a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Card {
    pub id: u64,
    pub secret: u64,
    pub ranks: u32,
}

impl Card {
    pub fn to_words(self) -> [u64; 3] {
        [self.id, self.secret, self.ranks.into()]
    }

    pub fn from_words([id, secret, ranks]: [u64; 3]) -> Option<Card> {
        Some(Card { id, secret, ranks: ranks.try_into().ok()? })
    }
}

/// Another job. It is forgotten once it has neither a lease nor a connection.
pub struct Job {
    pub card: Card,
    /// The peer number of its rank 0. The others follow.
    pub first: Peer,
    leases: AtomicUsize,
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
    pub own: Card,
    known: Mutex<Known>,
    /// A job has lost its last lease, so there may be connections to close.
    released: AtomicBool,
}

impl Directory {
    pub fn new(own: Card) -> Arc<Directory> {
        let known = Mutex::new(Known { jobs: Vec::new(), next: own.ranks });
        Arc::new(Directory { own, known, released: AtomicBool::new(false) })
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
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
        let job = Arc::new(Job { card, first, leases: AtomicUsize::new(0) });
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

    pub fn lease(self: &Arc<Self>, job: Arc<Job>) -> Lease {
        job.leases.fetch_add(1, Ordering::Relaxed);
        Lease { job, directory: self.clone() }
    }

    /// Whether a job has lost its last lease since the last call.
    pub(super) fn take_released(&self) -> bool {
        self.released.load(Ordering::Relaxed) && self.released.swap(false, Ordering::Acquire)
    }
}

/// Says that this process has dealings with a job: its connections stay open, and its death matters.
pub struct Lease {
    job: Arc<Job>,
    directory: Arc<Directory>,
}

impl Deref for Lease {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.job
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.job.leases.fetch_sub(1, Ordering::Relaxed) == 1 {
            // Releases the count to the acquire in `take_released`.
            self.directory.released.store(true, Ordering::Release);
        }
    }
}
