//! The process's communicators by their routes, for news and diagnoses that have only a context.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::{Comm, Route};

#[derive(Default)]
pub(crate) struct Registry {
    /// It lasts until the process ends, and Valgrind would report a hash table as possibly lost.
    entries: Mutex<BTreeMap<Route, Weak<Comm>>>,
    proposals: AtomicUsize,
}

/// A route for a communicator that is being made. Other members may have finished, and be using it already.
pub(crate) struct Proposal<'a> {
    pub route: Route,
    registry: &'a Registry,
}

impl Drop for Proposal<'_> {
    fn drop(&mut self) {
        self.registry.proposals.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Registry {
    fn entries(&self) -> MutexGuard<'_, BTreeMap<Route, Weak<Comm>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add(&self, comm: &Arc<Comm>) {
        self.entries().insert(comm.route, Arc::downgrade(comm));
    }

    /// A derived route may have gone to a new communicator meanwhile.
    pub(super) fn remove(&self, route: Route) {
        let mut entries = self.entries();
        if entries.get(&route).is_some_and(|comm| comm.strong_count() == 0) {
            entries.remove(&route);
        }
    }

    pub fn propose(&self, route: Route) -> Proposal<'_> {
        self.proposals.fetch_add(1, Ordering::SeqCst);
        Proposal { route, registry: self }
    }

    /// For a route that a peer has used: whether we are sure that its communicator has been freed here. No member
    /// can have made one without our proposal.
    pub fn is_gone(&self, route: Route) -> bool {
        route.is_numbered()
            && self.proposals.load(Ordering::SeqCst) == 0
            && !self.entries().contains_key(&route)
    }

    pub fn find(&self, route: Route) -> Option<Arc<Comm>> {
        self.entries().get(&route)?.upgrade()
    }

    pub fn all(&self) -> Vec<Arc<Comm>> {
        self.entries().values().filter_map(Weak::upgrade).collect()
    }
}
