//! One lane's way to every peer, over whichever transport reaches it.

use rankwire_sys::host::die;
use rankwire_sys::remote::RemoteMemory;

use crate::{Header, Peer, shm, socket};

pub struct Channels {
    /// To the ranks of the clique, whose peer numbers come first.
    pub shm: shm::Endpoint,
    /// To other jobs, once there has been talk of any.
    pub sockets: Option<Box<socket::Endpoint>>,
}

/// The sockets fail only for want of descriptors or memory, and then messages would be lost.
pub fn or_die<T>(result: std::io::Result<T>) -> T {
    result.unwrap_or_else(|cause| die(format_args!("cannot keep up the connections to other jobs: {cause}")))
}

impl Channels {
    #[inline(always)]
    fn is_near(&self, peer: Peer) -> bool {
        (peer as usize) < self.shm.ranks()
    }

    pub fn largest_frame(&self, peer: Peer) -> usize {
        if self.is_near(peer) { self.shm.largest_frame() } else { socket::LARGEST_FRAME }
    }

    /// The pieces in which to send a message of that length.
    pub fn chunk_for(&self, peer: Peer, len: usize) -> usize {
        if self.is_near(peer) { self.shm.chunk_for(len) } else { socket::LARGEST_FRAME }
    }

    /// Sends a frame whose payload `fill` writes in place. Returns false if there is no room yet.
    /// `len` must not exceed [`Channels::largest_frame`].
    #[inline]
    pub fn try_send(&mut self, peer: Peer, header: Header, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        if self.is_near(peer) {
            return self.shm.try_send(peer, header, len, fill);
        }
        let sockets = self.sockets.as_mut().expect("a communicator with other jobs has opened the sockets");
        or_die(sockets.try_send(peer, header, len, fill))
    }

    /// See [`shm::Endpoint::remote_memory`].
    pub fn remote_memory(&mut self, peer: Peer) -> Option<RemoteMemory> {
        self.is_near(peer).then(|| self.shm.remote_memory(peer))?
    }
}
