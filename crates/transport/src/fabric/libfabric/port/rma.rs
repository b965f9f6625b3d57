//! Registering memory, and reads and writes of a peer's.

use std::io;
use std::ops::Range;
use std::ptr::null_mut;

use rankwire_datatype::Buffer;

use super::super::abi::*;
use super::super::domain::Remote;
use super::{Address, Port, Task, memory_of};
use crate::network::Access;

/// A buffer that is lent to a port until this is released. It has no region if the provider needs none.
#[must_use]
pub struct Registration(Option<u64>);

/// Some bytes of our buffer, and the same offsets from `remote`.
pub struct Chunk<'a> {
    pub data: &'a Buffer,
    pub bytes: Range<usize>,
    /// That of `data`. Without one, the bytes pass through the descriptor and must fit it.
    pub registration: Option<&'a Registration>,
    pub remote: Remote,
    /// Whether a write is done only once the peer's memory has it.
    pub awaits_delivery: bool,
    /// Whether a write is an [`Event::Written`](super::Event::Written) for the peer.
    pub announces_itself: bool,
}

impl<Note> Port<Note> {
    pub fn longest_access(&self) -> usize {
        self.domain.terms.longest_message
    }

    pub(super) fn register_buffers(&mut self) -> io::Result<()> {
        if self.domain.asks_for(FI_MR_LOCAL) {
            let (buffers, uses) = (self.descriptors.all_buffers(), FI_SEND | FI_RECV | FI_READ | FI_WRITE);
            // SAFETY: the buffers outlive every region.
            let number = unsafe { self.register(buffers, uses)? };
            self.buffers_local = self.regions[&number].local;
        }
        Ok(())
    }

    /// Lets our own access work on `data` in place, if that is possible and beats a copy.
    pub fn register_origin(&mut self, data: &Buffer, access: Access) -> Option<Registration> {
        let uses = match access {
            Access::Put => FI_WRITE,
            Access::Get => FI_READ,
        };
        let memory = memory_of(data).filter(|_| self.lends_memory)?;
        if !self.domain.asks_for(FI_MR_LOCAL) {
            return Some(Registration(None));
        }
        // SAFETY: the buffer's maker vouches for it until we let go of it.
        let number = (data.len() > self.longest_message).then(|| unsafe { self.register(memory, uses) })?;
        Some(Registration(Some(number.ok()?)))
    }

    /// Lets peers write to `target`, and perhaps read it, if that is possible.
    pub fn register_target(&mut self, target: &Buffer, is_readable: bool) -> Option<(Registration, Remote)> {
        let uses = FI_REMOTE_WRITE | if is_readable { FI_REMOTE_READ } else { 0 };
        // SAFETY: the buffer's maker vouches for it until we let go of it.
        let number = unsafe { self.register(memory_of(target).filter(|it| !it.is_empty())?, uses) }.ok()?;
        Some((Registration(Some(number)), self.regions[&number].remote))
    }

    /// # Safety
    /// The memory is fit for those uses until it is released, or the port is gone.
    unsafe fn register(&mut self, memory: *mut [u8], uses: u64) -> io::Result<u64> {
        // SAFETY: passed on from the caller.
        let region = unsafe { self.domain.register(&self.endpoint, memory, uses)? };
        self.last_region += 1;
        self.regions.insert(self.last_region, region);
        Ok(self.last_region)
    }

    /// What those reads bring into their descriptors goes no further.
    pub fn drop_fetches(&mut self, is_meant: impl Fn(&Note) -> bool) {
        self.tasks
            .iter_mut()
            .flatten()
            .filter(|task| is_meant(&task.note))
            .for_each(|task| task.fetched = None);
    }

    pub fn release(&mut self, registration: Registration) {
        if let Some(number) = registration.0 {
            self.regions.remove(&number);
        }
    }

    /// The chunk's bytes are in use until it is done. Returns false if it must be tried again after a poll.
    pub fn access(&mut self, to: Address, access: Access, chunk: Chunk, note: Note) -> io::Result<bool> {
        let Some(&descriptor) = self.free.last() else { return Ok(false) };
        let Chunk { data, bytes, registration, remote, awaits_delivery, announces_itself } = chunk;
        let in_place = registration.and_then(|Registration(number)| {
            let local = number.map_or(null_mut(), |number| self.regions[&number].local);
            Some((memory_of(&data.contiguous_part(bytes.clone())?)?, local))
        });
        let (run, local) = in_place.unwrap_or_else(|| {
            (self.descriptors.part_of_buffer(descriptor, 0, bytes.len()), self.buffers_local)
        });
        if in_place.is_none() && access == Access::Put {
            // SAFETY: the descriptor is free, so its buffer is ours alone.
            data.pack(bytes.start, unsafe { &mut *run });
        }
        let addr = remote.address.wrapping_add(bytes.start as u64);
        let (endpoint, target) =
            (self.endpoint.as_ptr(), fi_rma_iov { addr, len: bytes.len(), key: remote.key });
        let level = if awaits_delivery { FI_DELIVERY_COMPLETE } else { FI_INJECT_COMPLETE };
        let flags = FI_COMPLETION | level | if announces_itself { FI_REMOTE_CQ_DATA } else { 0 };
        // SAFETY: the descriptor is free, and the buffer's maker vouches for it until the access is done.
        let (call, result) = unsafe {
            let message = |target| self.rma_message(descriptor, run, local, to, target);
            let table = &*(*endpoint).rma;
            match access {
                Access::Put => ("fi_writemsg", (table.writemsg)(endpoint, &message(target), flags)),
                Access::Get => ("fi_readmsg", (table.readmsg)(endpoint, &message(target), FI_COMPLETION)),
            }
        };
        let fetched = (in_place.is_none() && access == Access::Get).then(|| (data.clone(), bytes));
        self.note_posting(call, result, Task { note, len: 0, fetched })
    }

    /// # Safety
    /// The provider does not have the descriptor.
    unsafe fn rma_message(
        &self,
        descriptor: usize,
        run: *mut [u8],
        local: Any,
        to: Address,
        target: fi_rma_iov,
    ) -> fi_msg_rma {
        let key = target.key;
        // SAFETY: passed on from the caller. The target belongs to the descriptor.
        let arguments = unsafe {
            let arguments = self.descriptors.prepare(descriptor, &[run], local);
            arguments.target.write(target);
            arguments
        };
        fi_msg_rma {
            msg_iov: arguments.runs,
            desc: arguments.locals,
            iov_count: 1,
            addr: to.0,
            rma_iov: arguments.target,
            rma_iov_count: 1,
            context: arguments.context,
            data: key,
        }
    }
}
