//! One-sided access as a lane's users see it: services for active messages, and direct copies.

use std::sync::atomic::Ordering;

use rankwire_datatype::Buffer;
use rankwire_transport::Peer;

use crate::engine::Lane;
use crate::service::Service;

/// The way that a direct copy takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    ToPeer,
    FromPeer,
}

impl Lane {
    /// Has the service take the context's messages with the tag [`crate::ACTIVE`], also those that have come already.
    pub fn open_service(&self, context: u64, service: impl Service + 'static) {
        let mut state = self.state.lock();
        self.services.fetch_add(1, Ordering::Relaxed);
        state.matching.want_helper();
        state.matching.open_inbox(context, Box::new(service));
        state.settle();
    }

    /// Lets a service that has been closed for a while take the messages that have waited.
    pub fn resume_service(&self) {
        self.state.lock().settle();
    }

    /// Ends a service, unless a message to it or from it is on its way. Returns whether it has.
    pub fn try_close_service(&self, context: u64) -> bool {
        let service = self.state.lock().try_close_inbox(context);
        service.inspect(|_| _ = self.services.fetch_sub(1, Ordering::Relaxed)).is_some()
    }

    /// Whether that peer has kept us waiting and has hardly been in MPI since, and we may reach into its memory.
    pub fn is_away_and_in_reach(&self, peer: Peer) -> bool {
        let mut state = self.state.lock();
        state.is_away(peer) && state.channels.remote_memory(peer).is_some()
    }

    /// Copies between a contiguous buffer and the memory of a near peer, which takes no part. Returns false if that
    /// cannot be done.
    ///
    /// # Safety
    /// The peer has offered as many bytes at that address as the buffer has.
    pub unsafe fn copy_directly(&self, way: Way, buffer: &Buffer, peer: Peer, address: u64) -> bool {
        // A checkpoint waits for the lock, and so for the copy.
        let mut state = self.state.lock();
        let memory = state.matching.links.is_near(peer).then(|| state.channels.remote_memory(peer)).flatten();
        // SAFETY: a contiguous buffer is valid for its length, and the caller vouches for the other side.
        memory.zip(buffer.host_address()).is_some_and(|(memory, start)| unsafe {
            match way {
                Way::ToPeer => memory.write(address, start, buffer.len()),
                Way::FromPeer => memory.read(address, start, buffer.len()),
            }
        })
    }
}
