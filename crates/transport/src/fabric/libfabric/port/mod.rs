//! A reliable endpoint with its descriptors, and the messages that pass through them.

mod rma;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::ptr::{null_mut, slice_from_raw_parts_mut};

use rankwire_datatype::Buffer;
use rankwire_sys::process::keeping_signals;
use rankwire_tuning::fixed::fabric::{FIRST_RECEIVES, MOST_LONG_RECEIVES};

pub use self::rma::{Chunk, Registration};
use super::abi::*;
use super::descriptors::{Arrival, Descriptors};
use super::domain::{Domain, MemoryRegion};
use super::library::failure;
use super::object::Object;
use super::offer::Offer;
use super::queue::Queue;

/// What is wanted of a port. The provider's limits may make it smaller.
pub struct Shape {
    /// For sending, and as many for receiving.
    pub descriptors: usize,
    /// What fits any receive descriptor.
    pub short_message: usize,
    /// What fits a few further ones, which take tagged messages. There are none unless the offer has tags.
    pub long_message: usize,
    /// Whether a message that finds no receive descriptor waits at little cost, so that few need to be posted.
    pub waits_for_receives: bool,
    pub likely_peers: usize,
    pub wants_alarm: bool,
    /// Whether the provider has a short list of descriptors to sleep on, which stays as it is.
    pub lists_alarms: bool,
    /// Whether a send is complete once the provider has let go of it, rather than when the peer has it.
    pub completes_early: bool,
    /// Whether to use [`Port::inject`].
    pub injects: bool,
}

#[derive(Clone, Copy)]
pub struct Address(u64);

pub enum Event<Note> {
    Arrived(Arrival),
    /// A send or an access to a peer's memory is over, and its descriptor is free.
    Done(Note),
    /// The same without success. For a send, it has a copy of the message but for its tail.
    Failed(Note, io::Error, Vec<u8>),
    /// Somebody who knows that key says that it has written to the key's region.
    Written(u64),
}

/// What a send descriptor is busy with.
struct Task<Note> {
    note: Note,
    /// The bytes of a message in the descriptor.
    len: usize,
    /// Where the bytes belong that are being fetched into the descriptor.
    fetched: Option<(Buffer, Range<usize>)>,
}

/// Each operation that we start takes a send descriptor, and carries a note that comes back with its completion.
pub struct Port<Note> {
    // These are closed in this order, and the buffers go after all that can reach them.
    endpoint: Object<fid_ep>,
    regions: HashMap<u64, MemoryRegion>,
    queue: Queue,
    domain: Domain,
    /// Those for sending come first, then those for short messages, then those for long ones.
    descriptors: Descriptors,

    last_region: u64,
    /// What the provider calls the region of the buffers, if it needs one.
    buffers_local: Any,
    name: Vec<u8>,
    short_message: usize,
    longest_message: usize,
    longest_injected: usize,
    send_flags: u64,
    /// Whether the provider may send from the program's memory and read into it. It cannot be made to give that back.
    pub lends_memory: bool,
    /// One for each send descriptor.
    tasks: Vec<Option<Task<Note>>>,
    free: Vec<usize>,
    /// Receive descriptors that the provider has yet to take.
    unposted: VecDeque<usize>,
    first_long: usize,
    short_posted: usize,
    /// Receive descriptors that are not needed yet. The others are used in turn, so more would only leave the cache.
    spare_short: Range<usize>,
    spare_long: Range<usize>,
}

// SAFETY: `FI_THREAD_DOMAIN` lets any thread use a domain's objects, one at a time, and a port owns them all.
unsafe impl<Note: Send> Send for Port<Note> {}

impl<Note> Port<Note> {
    pub fn open(offer: &Offer, shape: &Shape) -> io::Result<Port<Note>> {
        let terms = offer.terms;
        let [sends, receives] =
            [terms.most_sends, terms.most_receives].map(|most| shape.descriptors.min(most));
        let (longs, longest) = match terms.has_tags {
            false => (0, shape.short_message),
            true => (MOST_LONG_RECEIVES.min(receives), shape.long_message),
        };
        let [short_message, longest_message] =
            [shape.short_message, longest].map(|len| len.min(terms.longest_message));
        let prefix = terms.send_prefix.max(terms.receive_prefix);
        let kinds = [(sends, longest_message), (receives, short_message), (longs, longest_message)];
        let descriptors = Descriptors::new(&kinds.map(|(count, len)| (count, prefix + len)))?;
        let first_long = sends + receives;
        let first_spare =
            sends + if shape.waits_for_receives { receives.min(FIRST_RECEIVES) } else { receives };
        let mut port = keeping_signals(|| {
            let domain = Domain::open(offer, shape.likely_peers)?;
            let queue = Queue::open(&domain, shape.wants_alarm, shape.lists_alarms)?;
            let (endpoint, name) = domain.endpoint(offer, &queue.object)?;
            io::Result::Ok(Port {
                endpoint,
                regions: HashMap::new(),
                queue,
                domain,
                descriptors,
                last_region: 0,
                buffers_local: null_mut(),
                name,
                short_message,
                longest_message,
                longest_injected: if shape.injects && prefix == 0 {
                    terms.longest_injected.min(short_message)
                } else {
                    0
                },
                send_flags: if shape.completes_early { FI_INJECT_COMPLETE } else { FI_TRANSMIT_COMPLETE },
                lends_memory: true,
                tasks: Vec::from_iter((0..sends).map(|_| None)),
                free: Vec::from_iter(0..sends),
                unposted: VecDeque::from_iter(sends..first_spare),
                first_long,
                short_posted: 0,
                spare_short: first_spare..first_long,
                spare_long: first_long..first_long + longs,
            })
        })?;
        port.register_buffers()?;
        port.unposted.extend(port.spare_long.next());
        port.post_receives()?;
        Ok(port)
    }

    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn longest_message(&self) -> usize {
        self.longest_message
    }

    pub fn longest_injected(&self) -> usize {
        self.longest_injected
    }

    pub fn send_descriptors(&self) -> usize {
        self.tasks.len()
    }

    /// Without those for long messages.
    pub fn receive_descriptors(&self) -> usize {
        self.first_long - self.tasks.len()
    }

    pub fn free_descriptors(&self) -> usize {
        self.free.len()
    }

    /// Whether a message may have a tail, which is in memory that is not registered.
    pub fn takes_tails(&self) -> bool {
        self.lends_memory && self.longest_message > self.short_message && !self.domain.asks_for(FI_MR_LOCAL)
    }

    pub fn add_peer(&mut self, name: &[u8]) -> io::Result<Address> {
        if name.len() != self.name.len() && self.domain.terms.address_format != FI_ADDR_STR {
            return Err(io::Error::other("its address is of another kind than ours"));
        }
        // Each peer may keep one of either kind half filled.
        self.unposted.extend(self.spare_short.next().into_iter().chain(self.spare_long.next()));
        self.domain.insert(name).map(Address)
    }

    /// Sends the `len` bytes that `fill` writes, and then `tail`, which is one run and is in use until the
    /// send is done. Returns false if it must be tried again after a poll.
    pub fn send(
        &mut self,
        to: Address,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
        tail: Option<&Buffer>,
        note: Note,
    ) -> io::Result<bool> {
        let Some(&descriptor) = self.free.last() else { return Ok(false) };
        let (prefix, tail) = (self.domain.terms.send_prefix, tail.and_then(memory_of));
        // SAFETY: the descriptor is free, so its buffer is ours alone.
        fill(unsafe { &mut *self.descriptors.part_of_buffer(descriptor, prefix, len) });
        let is_long = len + tail.map_or(0, |tail| tail.len()) > self.short_message;
        let (endpoint, flags) = (self.endpoint.as_ptr(), FI_COMPLETION | self.send_flags);
        // SAFETY: as above. It stays out of use until its completion, and the tail's maker vouches for that.
        let result = unsafe {
            let message = self.message(descriptor, prefix + len, tail, to.0);
            if is_long {
                ((*(*endpoint).tagged).sendmsg)(endpoint, &tagged(message), flags)
            } else {
                ((*(*endpoint).msg).sendmsg)(endpoint, &message, flags)
            }
        };
        self.note_posting("fi_sendmsg", result, Task { note, len, fetched: None })
    }

    /// [`Port::send`] for a message that the provider copies at once. No completion follows, not even of a failure.
    #[inline]
    pub fn inject(&mut self, to: Address, len: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<bool> {
        let Some(&descriptor) = self.free.last() else { return Ok(false) };
        let (endpoint, message) =
            (self.endpoint.as_ptr(), self.descriptors.part_of_buffer(descriptor, 0, len));
        // SAFETY: the descriptor is free, so its buffer is ours alone, and the provider does not keep it.
        is_posted("fi_inject", unsafe {
            fill(&mut *message);
            ((*(*endpoint).msg).inject)(endpoint, message.cast(), len, to.0)
        })
    }

    fn note_posting(&mut self, call: &str, result: isize, task: Task<Note>) -> io::Result<bool> {
        let is_posted = is_posted(call, result)?;
        if is_posted && let Some(descriptor) = self.free.pop() {
            self.tasks[descriptor] = Some(task);
        }
        Ok(is_posted)
    }

    /// # Safety
    /// The provider does not have the descriptor.
    unsafe fn message(&self, descriptor: usize, len: usize, tail: Option<*mut [u8]>, addr: u64) -> fi_msg {
        let bytes = self.descriptors.part_of_buffer(descriptor, 0, len);
        let runs = [bytes, tail.unwrap_or(bytes)];
        let runs = &runs[..1 + usize::from(tail.is_some())];
        // SAFETY: passed on from the caller.
        let arguments = unsafe { self.descriptors.prepare(descriptor, runs, self.buffers_local) };
        let (msg_iov, desc, context) = (arguments.runs, arguments.locals, arguments.context);
        fi_msg { msg_iov, desc, iov_count: runs.len(), addr, context, data: 0 }
    }

    fn longest_received(&self, descriptor: usize) -> usize {
        if descriptor < self.first_long { self.short_message } else { self.longest_message }
    }

    fn post_receives(&mut self) -> io::Result<()> {
        let endpoint = self.endpoint.as_ptr();
        while let Some(&descriptor) = self.unposted.front() {
            let len = self.domain.terms.receive_prefix + self.longest_received(descriptor);
            // SAFETY: neither the provider nor an arrival has the descriptor.
            let result = unsafe {
                let message = self.message(descriptor, len, None, FI_ADDR_UNSPEC);
                if descriptor < self.first_long {
                    ((*(*endpoint).msg).recvmsg)(endpoint, &message, FI_COMPLETION)
                } else {
                    ((*(*endpoint).tagged).recvmsg)(endpoint, &tagged(message), FI_COMPLETION)
                }
            };
            if !is_posted("fi_recvmsg", result)? {
                break;
            }
            self.unposted.pop_front();
            self.short_posted += usize::from(descriptor < self.first_long);
        }
        Ok(())
    }

    /// Drives the provider, and returns the number of completions that `next_event` has to go through.
    pub fn poll(&mut self) -> io::Result<usize> {
        if !self.unposted.is_empty() {
            // They have run out, so they are doubled.
            if self.short_posted == 0 {
                self.unposted.extend(self.spare_short.by_ref().take(self.unposted.len()));
            }
            self.post_receives()?;
        }
        self.queue.read()
    }

    pub fn next_event(&mut self) -> Option<Event<Note>> {
        loop {
            let completion = self.queue.next()?;
            let Some(descriptor) = self.descriptors.of_context(completion.context) else {
                if completion.outcome.is_ok() && completion.flags & FI_REMOTE_CQ_DATA != 0 {
                    return Some(Event::Written(completion.data));
                }
                continue;
            };
            if let Some(task) = self.tasks.get_mut(descriptor) {
                let Some(Task { note, len, fetched }) = task.take() else { continue };
                if let Some((into, bytes)) = fetched.filter(|_| completion.outcome.is_ok()) {
                    // SAFETY: the provider has given the descriptor back.
                    into.unpack(bytes.start, unsafe {
                        &*self.descriptors.part_of_buffer(descriptor, 0, bytes.len())
                    });
                }
                self.free.push(descriptor);
                return Some(match completion.outcome {
                    Ok(_) => Event::Done(note),
                    Err(code) => Event::Failed(
                        note,
                        failure("a transfer failed", code),
                        self.sent(descriptor, len).to_vec(),
                    ),
                });
            }
            self.short_posted -= usize::from(descriptor < self.first_long);
            // The rest are the provider's own packets, a stranger's, or cut off by a broken connection.
            let len = completion.outcome.unwrap_or(0).saturating_sub(self.domain.terms.receive_prefix);
            if (1..=self.longest_received(descriptor)).contains(&len)
                && completion.flags & FI_REMOTE_CQ_DATA == 0
            {
                let bytes =
                    self.descriptors.part_of_buffer(descriptor, self.domain.terms.receive_prefix, len);
                return Some(Event::Arrived(Arrival { descriptor, bytes }));
            }
            self.unposted.push_back(descriptor);
        }
    }

    fn sent(&self, descriptor: usize, len: usize) -> &[u8] {
        // SAFETY: a provider only reads a message that it sends, and we write none while this is borrowed.
        unsafe { &*self.descriptors.part_of_buffer(descriptor, self.domain.terms.send_prefix, len) }
    }

    /// The sends that are not over, without their tails.
    pub fn messages_in_flight(&self) -> impl Iterator<Item = (&Note, &[u8])> {
        let busy =
            self.tasks.iter().enumerate().filter_map(|(descriptor, task)| Some((descriptor, task.as_ref()?)));
        busy.filter(|(_, task)| task.len > 0)
            .map(|(descriptor, task)| (&task.note, self.sent(descriptor, task.len)))
    }

    pub fn read<'a>(&'a self, arrival: &'a Arrival) -> &'a [u8] {
        assert!(self.descriptors.has_buffer(arrival));
        // SAFETY: the buffer is this port's, and the provider does not have it while the arrival exists.
        unsafe { &*arrival.bytes }
    }

    /// The next poll posts the descriptor again, so an answer to its message does not wait for that.
    pub fn give_back(&mut self, arrival: Arrival) {
        assert!(self.descriptors.has_buffer(&arrival));
        self.unposted.push_back(arrival.descriptor);
    }

    /// Descriptors of which one is readable when there may be an event, once the port is armed.
    pub fn alarms(&self) -> io::Result<Vec<OwnedFd>> {
        self.queue.alarms.descriptors.iter().map(OwnedFd::try_clone).collect()
    }

    /// Whether the caller may sleep on the alarms, or `None` if that might not wake it.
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
        while let Ok(1..) = self.queue.read() {
            while self.queue.next().is_some() {}
        }
        // An endpoint will not close while regions are bound to it.
        if self.domain.asks_for(FI_MR_ENDPOINT) {
            self.regions.clear();
        }
    }
}

fn memory_of(buffer: &Buffer) -> Option<*mut [u8]> {
    Some(slice_from_raw_parts_mut(buffer.host_address()?, buffer.len()))
}

/// All long messages have the same tag.
fn tagged(fi_msg { msg_iov, desc, iov_count, addr, context, data }: fi_msg) -> fi_msg_tagged {
    fi_msg_tagged { msg_iov, desc, iov_count, addr, tag: 0, ignore: 0, context, data }
}

fn is_posted(call: &str, result: isize) -> io::Result<bool> {
    match -result as i32 {
        0 => Ok(true),
        FI_EAGAIN => Ok(false),
        code => Err(failure(call, code)),
    }
}
