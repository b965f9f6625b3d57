//! Reaching the processes beyond the clique. All that traffic is in lane 0.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rankwire_sys::doorbell::Knocker;
use rankwire_transport::socket::{Directory, Endpoint};
use rankwire_transport::{Contact, Fabric, Lookup, Networks};

use crate::engine::Engine;

/// What a thread sleeps on once the networks are open.
pub(crate) struct Watch {
    pub knocker: Knocker,
    pub alarms: Vec<OwnedFd>,
}

impl Engine {
    pub fn directory(&self) -> &Arc<Directory> {
        &self.directory
    }

    /// Only the first call's `fabric` counts.
    fn with_networks<R>(
        &'static self,
        fabric: Option<Fabric>,
        act: impl FnOnce(&mut Networks) -> io::Result<R>,
    ) -> io::Result<R> {
        let mut state = self.lane(0).state.lock();
        if let Some(networks) = &mut state.channels.networks {
            return act(networks);
        }
        let sockets = Endpoint::new(self.directory.clone(), self.me, self.settings())?;
        let mut networks = Box::new(Networks { sockets, fabric, directory: self.directory.clone() });
        let alarms =
            networks.all().filter_map(|network| network.alarm().transpose()).collect::<io::Result<_>>()?;
        let knocker = Knocker::new()?;
        self.watch.get_or_init(|| Watch { knocker, alarms });
        self.wake_threads();
        act(state.channels.networks.insert(networks))
    }

    /// Gets ready for this job's other cliques, before any traffic.
    pub fn reach_cliques(&'static self, lookup: Lookup, fabric: Option<Fabric>) -> io::Result<()> {
        self.directory.set_lookup(lookup);
        self.with_networks(fabric, |_| Ok(()))
    }

    /// Lets other jobs on this machine send to this process, and it to them.
    pub fn listen_for_jobs(&'static self) -> io::Result<()> {
        self.has_met_jobs.store(true, Ordering::Relaxed);
        self.with_networks(None, |networks| networks.sockets.listen_locally())
    }

    /// Takes TCP connections from now on, if that is allowed, and says where.
    pub fn listen_on_tcp(&'static self) -> io::Result<Contact> {
        let mut contact = Contact::here();
        if self.settings().allows_tcp() {
            self.with_networks(None, |networks| networks.sockets.listen_on_tcp(&mut contact))?;
        }
        Ok(contact)
    }

    /// Tells the peers beyond the clique that this process may end, once they have all that it has sent them.
    pub fn hang_up(&'static self) {
        let lane = self.lane(0);
        lane.wait_for(|| lane.state.lock().hang_up().then_some(()));
    }
}
