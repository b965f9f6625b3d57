//! A reliable endpoint with its descriptors: messages, and writes into a peer's memory.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::ptr::{null_mut, slice_from_raw_parts_mut};

use super::abi::*;
use super::descriptors::{Arrival, Descriptors};
use super::library::failure;
use super::objects::{Domain, MemoryRegion, Object, Remote};
use super::offer::Offer;
use super::queue::Queue;
use rankwire_sys::host;
use rankwire_sys::process::keeping_signals;

/// What is wanted of a port. The provider's limits may make it smaller.
pub struct Shape {
    /// For sending, and as many for receiving.
    pub descriptors: usize,
    pub longest_message: usize,
    pub likely_peers: usize,
    pub wants_alarm: bool,
    /// Whether a send is complete once the provider has let go of it, rather than when the peer has it.
    pub completes_early: bool,
}

#[derive(Clone, Copy)]
pub struct Address(u64);

/// The caller's memory, lent to a port until it is released.
#[must_use]
pub struct Registration {
    number: u64,
    memory: *mut [u8],
}

// SAFETY: only the port uses the pointer, and whoever lent the memory has vouched for it.
unsafe impl Send for Registration {}

pub enum Event<Note> {
    Arrived(Arrival),
    /// A send or a write is over, and its descriptor is free.
    Done(Note, io::Result<()>),
}

/// Each send and write takes a send descriptor, and carries a note that comes back with its completion.
pub struct Port<Note> {
    // These are closed in this order, and the buffers go after all that can reach them.
    endpoint: Object<fid_ep>,
    regions: HashMap<u64, MemoryRegion>,
    queue: Queue,
    domain: Domain,
    descriptors: Descriptors,

    /// What the provider calls the region of the buffers, if it needs one.
    buffers_local: Any,
    name: Vec<u8>,
    longest_message: usize,
    send_flags: u64,
    /// One for each send descriptor. The receive descriptors are numbered after them.
    notes: Vec<Option<Note>>,
    free: Vec<usize>,
    /// Receive descriptors that the provider has yet to take.
    unposted: VecDeque<usize>,
}

// SAFETY: `FI_THREAD_DOMAIN` lets any thread use a domain's objects, one at a time, and a port owns them all.
unsafe impl<Note: Send> Send for Port<Note> {}

impl<Note> Port<Note> {
    pub fn open(offer: &Offer, shape: &Shape) -> io::Result<Port<Note>> {
        let terms = offer.terms;
        let [sends, receives] =
            [terms.most_sends, terms.most_receives].map(|most| shape.descriptors.min(most));
        let longest_message = shape.longest_message.min(terms.longest_message);
        let prefix = terms.send_prefix.max(terms.receive_prefix);
        let descriptors = Descriptors::new(sends + receives, prefix + longest_message)?;
        let mut port = keeping_signals(|| {
            let domain = Domain::open(offer, shape.likely_peers)?;
            let queue = Queue::open(&domain, 2 * (sends + receives), shape.wants_alarm)?;
            let (endpoint, name) = domain.endpoint(offer, &queue.object)?;
            io::Result::Ok(Port {
                endpoint,
                regions: HashMap::new(),
                queue,
                domain,
                descriptors,
                buffers_local: null_mut(),
                name,
                longest_message,
                send_flags: if shape.completes_early { FI_INJECT_COMPLETE } else { FI_TRANSMIT_COMPLETE },
                notes: Vec::from_iter((0..sends).map(|_| None)),
                free: Vec::from_iter(0..sends),
                unposted: VecDeque::from_iter(sends..sends + receives),
            })
        })?;
        if port.domain.asks_for(FI_MR_LOCAL) {
            // SAFETY: the buffers outlive every region.
            let buffers = unsafe { port.register(port.descriptors.all_buffers(), FI_SEND | FI_RECV)? };
            port.buffers_local = port.regions[&buffers.number].local;
        }
        port.post_receives()?;
        Ok(port)
    }

    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn longest_message(&self) -> usize {
        self.longest_message
    }

    pub fn longest_write(&self) -> usize {
        self.domain.terms.longest_message
    }

    pub fn send_descriptors(&self) -> usize {
        self.notes.len()
    }

    pub fn receive_descriptors(&self) -> usize {
        self.descriptors.count() - self.notes.len()
    }

    pub fn free_descriptors(&self) -> usize {
        self.free.len()
    }

    pub fn add_peer(&mut self, name: &[u8]) -> io::Result<Address> {
        if name.len() != self.name.len() && self.domain.terms.address_format != FI_ADDR_STR {
            return Err(io::Error::other("its address is of another kind than ours"));
        }
        self.domain.insert(name).map(Address)
    }

    /// Sends the `len` bytes that `fill` writes. Returns false if it must be tried again after a poll.
    pub fn send(
        &mut self,
        to: Address,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
        note: Note,
    ) -> io::Result<bool> {
        let Some(&descriptor) = self.free.last() else { return Ok(false) };
        let prefix = self.domain.terms.send_prefix;
        // SAFETY: the descriptor is free, so its buffer is ours alone.
        fill(unsafe { &mut *self.descriptors.part_of_buffer(descriptor, prefix, len) });
        let endpoint = self.endpoint.as_ptr();
        // SAFETY: as above. It stays out of use until its completion.
        let result = unsafe {
            let message = self.message(descriptor, prefix + len, to.0);
            ((*(*endpoint).msg).sendmsg)(endpoint, &message, FI_COMPLETION | self.send_flags)
        };
        self.note_posting("fi_sendmsg", result, note)
    }

    /// Writes those bytes of `source` to the same offsets of a peer's region, and completes when they are
    /// there. Returns false if it must be tried again after a poll.
    pub fn write(
        &mut self,
        to: Address,
        source: &Registration,
        bytes: Range<usize>,
        target: Remote,
        note: Note,
    ) -> io::Result<bool> {
        assert!(bytes.end <= source.memory.len());
        let Some(&descriptor) = self.free.last() else { return Ok(false) };
        let part =
            slice_from_raw_parts_mut(source.memory.cast::<u8>().wrapping_add(bytes.start), bytes.len());
        let local = self.regions.get(&source.number).map_or(null_mut(), |region| region.local);
        let (endpoint, addr) = (self.endpoint.as_ptr(), target.address.wrapping_add(bytes.start as u64));
        // SAFETY: the descriptor is free, and the memory's lender vouches for it until the write is done.
        let result = unsafe {
            let operation = self.descriptors.prepare(descriptor, part, local);
            (*operation).target = fi_rma_iov { addr, len: part.len(), key: target.key };
            let message = fi_msg_rma {
                msg_iov: &raw const (*operation).vector,
                desc: &raw mut (*operation).local,
                iov_count: 1,
                addr: to.0,
                rma_iov: &raw const (*operation).target,
                rma_iov_count: 1,
                context: operation.cast(),
                data: 0,
            };
            ((*(*endpoint).rma).writemsg)(endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
        };
        self.note_posting("fi_writemsg", result, note)
    }

    fn note_posting(&mut self, call: &str, result: isize, note: Note) -> io::Result<bool> {
        let is_posted = is_posted(call, result)?;
        if is_posted && let Some(descriptor) = self.free.pop() {
            self.notes[descriptor] = Some(note);
        }
        Ok(is_posted)
    }

    /// # Safety
    /// The provider does not have the descriptor.
    unsafe fn message(&self, descriptor: usize, len: usize, addr: u64) -> fi_msg {
        let bytes = self.descriptors.part_of_buffer(descriptor, 0, len);
        // SAFETY: passed on from the caller.
        unsafe {
            let operation = self.descriptors.prepare(descriptor, bytes, self.buffers_local);
            let (msg_iov, desc) = (&raw const (*operation).vector, &raw mut (*operation).local);
            fi_msg { msg_iov, desc, iov_count: 1, addr, context: operation.cast(), data: 0 }
        }
    }

    fn post_receives(&mut self) -> io::Result<()> {
        let (endpoint, len) =
            (self.endpoint.as_ptr(), self.domain.terms.receive_prefix + self.longest_message);
        while let Some(&descriptor) = self.unposted.front() {
            // SAFETY: neither the provider nor an arrival has the descriptor.
            let result = unsafe {
                let message = self.message(descriptor, len, FI_ADDR_UNSPEC);
                ((*(*endpoint).msg).recvmsg)(endpoint, &message, FI_COMPLETION)
            };
            if !is_posted("fi_recvmsg", result)? {
                break;
            }
            self.unposted.pop_front();
        }
        Ok(())
    }

    pub fn next_event(&mut self) -> io::Result<Option<Event<Note>>> {
        loop {
            self.post_receives()?;
            let Some(completion) = self.queue.next()? else { return Ok(None) };
            let Some(descriptor) = self.descriptors.of_context(completion.context) else { continue };
            if let Some(note) = self.notes.get_mut(descriptor) {
                let Some(note) = note.take() else { continue };
                self.free.push(descriptor);
                let outcome = completion.outcome.map(drop).map_err(|code| failure("a transfer failed", code));
                return Ok(Some(Event::Done(note, outcome)));
            }
            // The rest are the provider's own packets, a stranger's, or cut off by a broken connection.
            let len = completion.outcome.unwrap_or(0).saturating_sub(self.domain.terms.receive_prefix);
            if (1..=self.longest_message).contains(&len) && completion.flags & FI_REMOTE_CQ_DATA == 0 {
                let bytes =
                    self.descriptors.part_of_buffer(descriptor, self.domain.terms.receive_prefix, len);
                return Ok(Some(Event::Arrived(Arrival { descriptor, bytes })));
            }
            self.unposted.push_back(descriptor);
        }
    }

    pub fn read<'a>(&'a self, arrival: &'a Arrival) -> &'a [u8] {
        assert!(self.descriptors.has_buffer(arrival));
        // SAFETY: the buffer is this port's, and the provider does not have it while the arrival exists.
        unsafe { &*arrival.bytes }
    }

    pub fn give_back(&mut self, arrival: Arrival) {
        assert!(self.descriptors.has_buffer(&arrival));
        self.unposted.push_back(arrival.descriptor);
    }

    /// Lets the caller write to peers from this memory.
    ///
    /// # Safety
    /// It stays readable until every write from it is done, or the port is gone.
    pub unsafe fn register_source(&mut self, memory: *mut [u8]) -> io::Result<Registration> {
        if !self.domain.asks_for(FI_MR_LOCAL) {
            return Ok(Registration { number: host::random(), memory });
        }
        // SAFETY: passed on from the caller.
        unsafe { self.register(memory, FI_WRITE) }
    }

    /// Lets peers write to this memory.
    ///
    /// # Safety
    /// It stays writable and otherwise unused until it is released, or the port is gone.
    pub unsafe fn register_target(&mut self, memory: *mut [u8]) -> io::Result<(Registration, Remote)> {
        // SAFETY: passed on from the caller.
        let registration = unsafe { self.register(memory, FI_REMOTE_WRITE)? };
        let remote = self.regions[&registration.number].remote;
        Ok((registration, remote))
    }

    unsafe fn register(&mut self, memory: *mut [u8], access: u64) -> io::Result<Registration> {
        let number = host::random();
        // SAFETY: passed on from the caller.
        self.regions.insert(number, unsafe { self.domain.register(&self.endpoint, memory, access)? });
        Ok(Registration { number, memory })
    }

    pub fn release(&mut self, registration: Registration) {
        self.regions.remove(&registration.number);
    }

    /// A descriptor that is readable when there may be an event, once the port is armed.
    pub fn alarm(&self) -> io::Result<Option<OwnedFd>> {
        self.queue.alarm.as_ref().map(OwnedFd::try_clone).transpose()
    }

    /// Whether the caller may sleep on the alarm, or `None` if that might not wake it.
    pub fn arm(&mut self) -> Option<bool> {
        if self.post_receives().is_err() || !self.unposted.is_empty() {
            return None;
        }
        self.queue.arm(&self.domain)
    }
}

impl<Note> Drop for Port<Note> {
    fn drop(&mut self) {
        // In libfabric 1.17, `verbs;ofi_rxm` crashes if it is closed with messages unread.
        while let Ok(Some(_)) = self.queue.next() {}
        // An endpoint will not close while regions are bound to it.
        if self.domain.asks_for(FI_MR_ENDPOINT) {
            self.regions.clear();
        }
    }
}

fn is_posted(call: &str, result: isize) -> io::Result<bool> {
    match -result as i32 {
        0 => Ok(true),
        FI_EAGAIN => Ok(false),
        code => Err(failure(call, code)),
    }
}
