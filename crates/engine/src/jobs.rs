//! Reaching the processes of other jobs. All that traffic is in lane 0.

use std::io;
use std::sync::Arc;

use rankwire_sys::doorbell::Knocker;
use rankwire_sys::socket::Watcher;
use rankwire_transport::socket::{Directory, Endpoint};

use crate::engine::Engine;

/// What a thread sleeps on once the sockets are open.
pub(crate) struct Watch {
    pub knocker: Knocker,
    pub watcher: Arc<Watcher>,
}

impl Engine {
    pub fn directory(&self) -> &Arc<Directory> {
        &self.directory
    }

    /// Lets other jobs send to this process, and it to them.
    pub fn open_sockets(&'static self) -> io::Result<()> {
        let mut state = self.lane(0).state.lock();
        if state.channels.sockets.is_none() {
            let watch = Watch { knocker: Knocker::new()?, watcher: Arc::new(Watcher::new()?) };
            let endpoint = Endpoint::new(self.directory.clone(), self.me, watch.watcher.clone());
            state.channels.sockets = Some(Box::new(endpoint));
            self.watch.get_or_init(|| watch);
            self.wake_threads();
        }
        state.channels.sockets.iter_mut().try_for_each(|sockets| sockets.listen())
    }

    /// Tells other jobs that this process may end, once they have all that it has sent them.
    pub fn hang_up(&'static self) {
        let lane = self.lane(0);
        lane.wait_for(|| lane.state.lock().hang_up(true).then_some(()));
        lane.state.lock().channels.sockets.iter_mut().for_each(|sockets| sockets.stop_listening());
    }
}
