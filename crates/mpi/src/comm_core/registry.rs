//! The process's communicators by their routes, for news and diagnoses that have only a context.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use rankwire_sys::mutex::lock;

use super::route::Route;

pub(crate) struct Registry<C: ?Sized> {
    /// It lasts until the process ends, and Valgrind would report a hash table as possibly lost.
    entries: Mutex<BTreeMap<Route, Weak<C>>>,
    proposals: AtomicUsize,
}

/// A route for a communicator that is being made. Other members may have finished, and be using it already.
pub(crate) struct Proposal<'a> {
    pub route: Route,
    proposals: &'a AtomicUsize,
}

impl Drop for Proposal<'_> {
    fn drop(&mut self) {
        self.proposals.fetch_sub(1, Ordering::SeqCst);
    }
}

impl<C: ?Sized> Registry<C> {
    pub fn new() -> Self {
        Registry { entries: Mutex::default(), proposals: AtomicUsize::new(0) }
    }

    fn entries(&self) -> MutexGuard<'_, BTreeMap<Route, Weak<C>>> {
        lock(&self.entries)
    }

    pub fn add(&self, route: Route, comm: Weak<C>) {
        self.entries().insert(route, comm);
    }

    /// A derived route may have gone to a new communicator meanwhile.
    pub fn remove(&self, route: Route) {
        let mut entries = self.entries();
        if entries.get(&route).is_some_and(|comm| comm.strong_count() == 0) {
            entries.remove(&route);
        }
    }

    pub fn propose(&self, route: Route) -> Proposal<'_> {
        self.proposals.fetch_add(1, Ordering::SeqCst);
        Proposal { route, proposals: &self.proposals }
    }

    /// For a route that a peer has used: whether we are sure that its communicator has been freed here. No member
    /// can have made one without our proposal.
    pub fn is_gone(&self, route: Route) -> bool {
        route.is_numbered()
            && self.proposals.load(Ordering::SeqCst) == 0
            && !self.entries().contains_key(&route)
    }

    pub fn find(&self, route: Route) -> Option<Arc<C>> {
        self.entries().get(&route)?.upgrade()
    }

    pub fn all(&self) -> Vec<Arc<C>> {
        self.entries().values().filter_map(Weak::upgrade).collect()
    }
}
