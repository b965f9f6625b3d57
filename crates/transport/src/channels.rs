//! One lane's way to every peer, over whichever transport reaches it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rankwire_sys::remote::RemoteMemory;
use rankwire_tuning::fixed::socket::POLLS_PER_CALLER;

use crate::fabric::Detours;
use crate::network::{Network, Sink};
use crate::socket::Directory;
use crate::{Flow, Header, Members, Peer, fabric, shm, socket};

pub struct Channels {
    pub clique: Members,
    /// It numbers peers by their places in the clique.
    pub shm: shm::Endpoint,
    /// Only the first lane has them, and only once there is a peer beyond the clique.
    pub networks: Option<Box<Networks>>,
}

/// These are for peers in the clique.
impl Channels {
    /// See [`shm::Endpoint::poll`].
    #[inline(always)]
    pub fn poll(&mut self, mut take: impl FnMut(Peer, Header, &[u8]) -> Flow) {
        let members = self.clique.all();
        self.shm.poll(
            #[inline(always)]
            |place, header, payload| take(members[place as usize], header, payload),
        );
    }

    /// See [`shm::Endpoint::remote_memory`].
    pub fn remote_memory(&mut self, peer: Peer) -> Option<RemoteMemory> {
        self.shm.remote_memory(self.clique.place_of(peer).expect("the peer is in the clique"))
    }
}

/// A transport to peers beyond the clique.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Via {
    /// A Unix socket, to another job on this machine.
    Socket,
    Tcp,
    Fabric,
}

pub struct Fabric {
    pub provider: String,
    pub endpoint: Box<fabric::Endpoint>,
}

pub struct Networks {
    pub sockets: socket::Endpoint,
    pub fabric: Option<Fabric>,
    detours: Detours,
    directory: Arc<Directory>,
    polls_to_skip: u32,
    /// It has begun to hang up, which may wait for an acknowledgement or a timer instead of a frame.
    pub is_parting: bool,
}

impl Networks {
    /// If the sockets listen on TCP, they take over the links that the fabric fails.
    pub fn new(sockets: socket::Endpoint, mut fabric: Option<Fabric>, directory: Arc<Directory>) -> Networks {
        fabric.iter_mut().filter(|_| sockets.has_port()).for_each(|fabric| fabric.endpoint.allow_detours());
        Networks {
            sockets,
            fabric,
            detours: Detours::default(),
            directory,
            polls_to_skip: 0,
            is_parting: false,
        }
    }

    /// Two ranks of a job choose alike.
    pub fn choose(&self, peer: Peer) -> io::Result<Via> {
        if peer >= self.directory.own.ranks {
            return Ok(if self.sockets.is_local(peer) { Via::Socket } else { Via::Tcp });
        }
        let Some(ours) = &self.fabric else { return Ok(Via::Tcp) };
        let is_shared = self.directory.contact(peer)?.is_some_and(|theirs| theirs.provider == ours.provider);
        Ok(if is_shared { Via::Fabric } else { Via::Tcp })
    }

    pub fn get(&mut self, via: Via) -> &mut dyn Network {
        match &mut self.fabric {
            Some(fabric) if via == Via::Fabric => &mut *fabric.endpoint,
            _ => &mut self.sockets,
        }
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut dyn Network> {
        let fabric = self.fabric.as_mut().map(|fabric| &mut *fabric.endpoint as &mut dyn Network);
        [&mut self.sockets as &mut dyn Network].into_iter().chain(fabric)
    }

    /// See [`Network::poll`]. Beside a fabric, sockets that only listen are not worth a system call each time.
    #[inline]
    pub fn poll(&mut self, sink: &mut dyn Sink) -> io::Result<bool> {
        let Some(fabric) = &mut self.fabric else {
            return Ok(self.sockets.is_in_use() && self.sockets.poll(sink)?);
        };
        self.polls_to_skip = self.polls_to_skip.checked_sub(1).unwrap_or(POLLS_PER_CALLER);
        let is_due = self.polls_to_skip == POLLS_PER_CALLER || !self.sockets.only_listens();
        let (fabric, detours) = (&mut *fabric.endpoint, &mut self.detours);
        let has_heard = is_due && self.sockets.poll(&mut detours.junction(fabric, sink))?;
        Ok(has_heard | fabric.poll(sink)? | detours.relay(fabric, &mut self.sockets))
    }

    /// See [`Network::abandon`].
    pub fn abandon(&mut self, peer: Peer, sink: &mut dyn Sink) {
        let Some(Fabric { endpoint, .. }) = &mut self.fabric else { return self.sockets.abandon(peer, sink) };
        self.sockets.abandon(peer, &mut self.detours.junction(endpoint, sink));
        endpoint.abandon(peer, sink);
    }

    /// See [`Network::hang_up`]. The fabric's goodbyes may need the sockets.
    pub fn hang_up(&mut self) -> bool {
        let is_done =
            self.fabric.as_mut().is_none_or(|fabric| fabric.endpoint.hang_up()) && self.sockets.hang_up();
        self.is_parting = !is_done;
        is_done
    }

    /// See [`Network::may_sleep`].
    pub fn may_sleep(&mut self) -> Duration {
        // It may be a caller that ends the sleep.
        self.polls_to_skip = 0;
        self.all().map(Network::may_sleep).fold(Duration::MAX, Duration::min)
    }

    /// Whether there is anyone to hear from. If not, polling and watching would be a waste.
    pub fn are_in_use(&self) -> bool {
        self.fabric.is_some() || self.sockets.is_in_use()
    }
}
