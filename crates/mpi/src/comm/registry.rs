//! The process's communicators by their routes, for news and diagnoses that have only a context.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::{Comm, Route};

/// It lasts until the process ends, and Valgrind would report a hash table as possibly lost.
#[derive(Default)]
pub(crate) struct Registry(Mutex<BTreeMap<Route, Weak<Comm>>>);

impl Registry {
    fn entries(&self) -> MutexGuard<'_, BTreeMap<Route, Weak<Comm>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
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

    pub fn find(&self, route: Route) -> Option<Arc<Comm>> {
        self.entries().get(&route)?.upgrade()
    }

    pub fn all(&self) -> Vec<Arc<Comm>> {
        self.entries().values().filter_map(Weak::upgrade).collect()
    }
}
