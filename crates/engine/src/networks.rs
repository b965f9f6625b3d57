//! Reaching the processes beyond the clique. All that traffic is in lane 0.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rankwire_sys::doorbell::Knocker;
use rankwire_transport::socket::{Directory, Endpoint};
use rankwire_transport::{Contact, Fabric, Lookup, Networks, Via, fabric};

use crate::engine::Engine;
use crate::state::{LaneState, Watch};

impl Engine {
    pub fn directory(&self) -> &Arc<Directory> {
        &self.directory
    }

    fn new_sockets(&self) -> io::Result<Endpoint> {
        Endpoint::new(self.directory.clone(), self.me, self.settings(), &self.site().tuning.net)
    }

    pub(crate) fn install(&self, state: &mut LaneState, mut networks: Networks) -> io::Result<()> {
        let alarms = networks.all().map(|network| network.alarms()).collect::<io::Result<Vec<_>>>()?;
        let alarms = alarms.into_iter().flatten().collect();
        state.watch = Some(Arc::new(Watch { knocker: Knocker::new()?, alarms }));
        let is_stream = networks.fabric.as_ref().is_some_and(|it| fabric::is_stream(&it.provider));
        if is_stream && self.settings().fabric_eager_limit.is_none() {
            let limits = &mut state.matching.links.far_eager;
            limits[Via::Fabric as usize] = limits[Via::Tcp as usize];
        }
        state.channels.networks = Some(Box::new(networks));
        self.has_networks.store(true, Ordering::Relaxed);
        self.helper.set_has_networks(true);
        self.wake_threads();
        // A far peer may dial or ask at any time, and cannot call the helper.
        self.helper.expect_peers();
        state.matching.want_helper();
        self.site().page.presence.bell.ring();
        Ok(())
    }

    fn with_networks(&'static self, act: impl FnOnce(&mut Networks) -> io::Result<()>) -> io::Result<()> {
        let mut state = self.lane(0).state.lock();
        if state.channels.networks.is_none() {
            self.install(&mut state, Networks::new(self.new_sockets()?, None, self.directory.clone()))?;
        }
        state.channels.networks.as_deref_mut().map_or(Ok(()), act)
    }

    /// Opens the ways to this job's other cliques, and says where we take TCP connections.
    pub fn reach_cliques(&self, lookup: Lookup, fabric: Option<Fabric>) -> io::Result<(Networks, Contact)> {
        self.directory.set_lookup(lookup);
        let (mut sockets, mut contact) = (self.new_sockets()?, Contact::here());
        if self.settings().allows_tcp() {
            sockets.listen_on_tcp(&mut contact)?;
        }
        Ok((Networks::new(sockets, fabric, self.directory.clone()), contact))
    }

    /// Puts them to use, before any traffic.
    pub fn connect(&'static self, networks: Networks) -> io::Result<()> {
        self.install(&mut self.lane(0).state.lock(), networks)
    }

    /// Lets other jobs on this machine send to this process, and it to them.
    pub fn listen_for_jobs(&'static self) -> io::Result<()> {
        self.has_met_jobs.store(true, Ordering::Relaxed);
        self.with_networks(|networks| networks.sockets.listen_locally())
    }

    /// Takes TCP connections from now on, if that is allowed, and says where.
    pub fn listen_on_tcp(&'static self) -> io::Result<Contact> {
        let mut contact = Contact::here();
        if self.settings().allows_tcp() {
            self.with_networks(|networks| networks.sockets.listen_on_tcp(&mut contact))?;
        }
        Ok(contact)
    }

    /// Tells the peers beyond the clique that this process may end, once they have all that it has sent them.
    pub fn hang_up(&'static self) {
        let lane = self.lane(0);
        lane.wait_for(|| lane.state.lock().hang_up().then_some(()));
    }

    /// Starts that many operations in turn, so that their sends to one far peer share a write.
    #[inline(always)]
    pub fn start_together<E>(
        &'static self,
        count: usize,
        mut start: impl FnMut(usize) -> Result<(), E>,
    ) -> Result<(), E> {
        if count < 2 || !self.has_networks.load(Ordering::Relaxed) {
            return (0..count).try_for_each(start);
        }
        let lane = self.lane(0);
        lane.state.lock().gatherers += 1;
        let result = (0..count - 1).try_for_each(&mut start);
        lane.state.lock().gatherers -= 1;
        // The last takes those for its peer along.
        let result = result.and_then(|()| start(count - 1));
        let has_gathered = std::mem::take(&mut lane.state.lock().has_gathered);
        if has_gathered {
            lane.progress();
        }
        result
    }
}
