//! One-sided access as a lane's users see it: services for active messages, direct copies, and a network's own put and get.

use std::sync::atomic::Ordering;

use rankwire_datatype::Buffer;
use rankwire_transport::Peer;
use rankwire_transport::network::{Access, Landing};

use crate::engine::Lane;
use crate::operation::Operation;
use crate::service::Service;
use crate::state::Stage;

impl Lane {
    /// Has the service take the context's messages with the tag [`crate::ACTIVE`], also those that have come already.
    pub fn open_service(&self, context: u64, service: impl Service + 'static) {
        let mut state = self.state.lock();
        self.services.fetch_add(1, Ordering::Relaxed);
        self.engine.helper.note_float_mode();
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
    pub unsafe fn copy_directly(&self, access: Access, buffer: &Buffer, peer: Peer, address: u64) -> bool {
        // A checkpoint waits for the lock, and so for the copy.
        // SAFETY: passed on from the caller.
        unsafe { self.state.lock().copy_directly(access, buffer, peer, address) }
    }

    /// Opens memory to [`Lane::start_access`] until [`Lane::conceal`], if a network can do that.
    pub fn expose(&self, memory: &Buffer) -> Option<Landing> {
        self.state.lock().one_sided()?.expose(memory)
    }

    pub fn conceal(&self, landing: Landing) {
        self.state.lock().one_sided().into_iter().for_each(|network| network.conceal(landing));
    }

    /// Has the network copy between a buffer and what a far peer has exposed, from that offset on. The operation ends when
    /// the data has arrived. Returns `None` if the network to that peer cannot do that.
    pub fn start_access(
        &'static self,
        access: Access,
        buffer: &Buffer,
        peer: Peer,
        (landing, offset): (Landing, usize),
    ) -> Option<Operation> {
        let mut state = self.state.lock();
        if state.matching.links.is_near(peer) || state.matching.is_dead(peer) {
            return None;
        }
        state.network_to(peer).one_sided()?;
        let id = state.matching.start(buffer.clone(), Stage::Sending, peer, 0);
        state.network_to(peer).one_sided()?.access(peer, landing, offset, access, buffer, id.0);
        state.rest = None;
        Some(Operation::pending(self, id))
    }
}
