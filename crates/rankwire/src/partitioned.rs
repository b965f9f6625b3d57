//! Messages whose parts become ready, and arrive, one by one.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::{fmt, mem};

use rankwire_mpi::Comm;
use rankwire_mpi::p2p::{self, Partitioned, Stage};
use rankwire_sys::mutex::lock;

use crate::data::size_and_name;
use crate::error::{ensure, error, narrow};
use crate::memory::Inbox;
use crate::point_to_point::checked_tag;
use crate::recording::call;
use crate::transfer::keep_until;
use crate::{Communicator, Data, Result, Status, job};

/// A send that owns its buffer, of which threads fill the [`Partition`]s in each round.
///
/// Dropping it never blocks. If a round is under way, its buffer leaks unless all partitions are ready.
pub struct PartitionedSend<T: Data> {
    rounds: Rounds<p2p::PartitionedSend, T>,
    to: usize,
    is_ready: Vec<AtomicBool>,
}

/// A slice of a [`PartitionedSend`], to fill in this round. It still has the items of the last.
pub struct Partition<'a, T: Data> {
    send: &'a PartitionedSend<T>,
    index: usize,
    /// It is borrowed with the send.
    items: Inbox<T>,
}

/// A receive that owns its buffer, whose partitions can be read as they arrive.
///
/// Dropping it never blocks. A round that is under way runs on.
pub struct PartitionedReceive<T: Data> {
    rounds: Rounds<p2p::PartitionedReceive, T>,
    /// The first invalid item of this round. Its lock keeps threads from repairing one together.
    values: Mutex<Result>,
}

/// What both sides have.
struct Rounds<C: Partitioned, T: Data> {
    core: Arc<C>,
    comm: Arc<Comm>,
    partitions: usize,
    inbox: Inbox<T>,
    /// Owns the inbox, and is not used otherwise.
    memory: Vec<T>,
    /// Whether a round is under way that can never end.
    is_stuck: bool,
}

impl<C: Partitioned, T: Data> Rounds<C, T> {
    fn new(
        comm: &Communicator,
        mut memory: Vec<T>,
        partitions: usize,
        core: impl FnOnce(Arc<Comm>, Inbox<T>) -> Arc<C>,
    ) -> Result<Self> {
        let (len, comm) = (memory.len(), comm.core()?.clone());
        narrow::<u32, _>("partitions", partitions)?;
        ensure!(
            partitions > 0 && len.is_multiple_of(partitions),
            Count,
            "{len} items are not {partitions} even partitions"
        );
        let inbox = Inbox::new(&mut memory);
        Ok(Rounds { core: core(comm.clone(), inbox), comm, partitions, inbox, memory, is_stuck: false })
    }

    fn start(&self) -> Result {
        job::ensure_running()?;
        ensure!(self.core.start(), Arg, "the request has been started, and not waited for");
        Ok(())
    }

    fn wait(&self) -> Result<p2p::Status> {
        job::ensure_running()?;
        self.comm.lane().wait_for(|| match self.core.check(true) {
            Stage::Inactive => Some(Err(error!(Arg, "the request has not been started"))),
            Stage::Pending => None,
            Stage::Over(status) => Some(Ok(status)),
        })
    }
}

impl<C: Partitioned, T: Data> Drop for Rounds<C, T> {
    fn drop(&mut self) {
        let core = self.core.clone();
        if self.is_stuck {
            return mem::forget((core, mem::take(&mut self.memory)));
        }
        keep_until(
            self.comm.lane(),
            move || !matches!(core.check(true), Stage::Pending),
            mem::take(&mut self.memory),
        );
    }
}

impl<T: Data> Drop for PartitionedSend<T> {
    fn drop(&mut self) {
        self.rounds.is_stuck = !self.is_ready.iter_mut().all(|flag| *flag.get_mut());
    }
}

/// # Partitioned requests
///
/// A send and a receive match once, by their ranks and tag, in the order of their making. Each divides its buffer evenly
/// into its own number of `partitions`.
impl Communicator {
    /// A send of `data` that has not started.
    pub fn partitioned_send<T: Data>(
        &self,
        data: Vec<T>,
        partitions: usize,
        to: usize,
        tag: u32,
    ) -> Result<PartitionedSend<T>> {
        let (_call, (dest, tag)) = (call!("partitioned_send", Some(&self.core)), self.address(to, tag)?);
        let send =
            |comm, data: Inbox<T>| p2p::PartitionedSend::new(comm, data.items(), partitions, dest, tag);
        let rounds = Rounds::new(self, data, partitions, send)?;
        Ok(PartitionedSend { rounds, to, is_ready: (0..partitions).map(|_| AtomicBool::new(true)).collect() })
    }

    /// A receive into `buffer` that has not started.
    pub fn partitioned_receive<T: Data>(
        &self,
        buffer: Vec<T>,
        partitions: usize,
        from: usize,
        tag: u32,
    ) -> Result<PartitionedReceive<T>> {
        let _call = call!("partitioned_receive", Some(&self.core));
        let (from, tag) = (Some(self.checked("the source", from)?), checked_tag(tag)?);
        let receive = |comm, buffer: Inbox<T>| {
            p2p::PartitionedReceive::new(comm, buffer.buffer(), partitions, from, tag)
        };
        Ok(PartitionedReceive {
            rounds: Rounds::new(self, buffer, partitions, receive)?,
            values: Mutex::new(Ok(())),
        })
    }
}

impl<T: Data> PartitionedSend<T> {
    /// Starts a round, and gives its partitions in their order.
    pub fn start(&mut self) -> Result<Vec<Partition<'_, T>>> {
        let (send, Rounds { comm, inbox, partitions, .. }) = (&*self, &self.rounds);
        let mut call = call!("PartitionedSend::start", Some(comm));
        send.rounds.start()?;
        send.is_ready.iter().for_each(|flag| flag.store(false, Ordering::Relaxed));
        call.note(|call| {
            let message = call.message(send.to as i32, None, inbox.buffer().len() as u64);
            message.into_iter().for_each(|message| call.sent(message, None));
        });
        let items = |index| inbox.part(index, *partitions);
        Ok((0..*partitions).map(|index| Partition { send, index, items: items(index) }).collect())
    }

    /// Sends the partitions that are not ready yet as they are, and blocks until the round has ended.
    pub fn wait(&mut self) -> Result {
        let _call = call!("PartitionedSend::wait", Some(&self.rounds.comm));
        (0..self.rounds.partitions).try_for_each(|index| self.mark_ready(index))?;
        Ok(p2p::check(&self.rounds.wait()?)?)
    }

    fn mark_ready(&self, index: usize) -> Result {
        if !self.is_ready[index].load(Ordering::Relaxed) {
            job::ensure_running()?;
            self.rounds.core.mark_ready(index..index + 1)?;
            self.is_ready[index].store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}

impl<T: Data> Partition<'_, T> {
    /// Sends it.
    pub fn ready(self) -> Result {
        let Partition { send, index, .. } = self;
        call!("Partition::ready", Some(&send.rounds.comm)).around(|| send.mark_ready(index))
    }
}

impl<T: Data> Deref for Partition<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: no other partition has these items, and the core reads them only once this one is gone.
        unsafe { self.items.into_shared() }
    }
}

impl<T: Data> DerefMut for Partition<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { self.items.into_slice() }
    }
}

impl<T: Data> PartitionedReceive<T> {
    /// Starts a round.
    pub fn start(&mut self) -> Result {
        call!("PartitionedReceive::start", Some(&self.rounds.comm)).around(|| self.rounds.start())
    }

    /// Makes some progress, and gives that partition if it has arrived. Between rounds, all have.
    pub fn arrived(&self, partition: usize) -> Result<Option<&[T]>> {
        let Rounds { core, comm, inbox, partitions, .. } = &self.rounds;
        let _call = call!("PartitionedReceive::arrived", Some(comm));
        job::ensure_running()?;
        if !core.has_arrived(partition)? {
            comm.lane().progress_politely();
            return Ok(None);
        }
        if let Stage::Over(status) = core.check(false) {
            p2p::check(&status)?;
        }
        let (part, values) = (inbox.part(partition, *partitions), &mut *lock(&self.values));
        *values = part.check(values.clone());
        // SAFETY: it has been checked, and nothing writes it before the next round, which needs `self`.
        values.clone().map(|()| Some(unsafe { part.into_shared() }))
    }

    /// Blocks until the round has ended, and gives what has arrived.
    pub fn wait(&mut self) -> Result<&[T]> {
        let Rounds { comm, inbox, .. } = &self.rounds;
        let message = call!("PartitionedReceive::wait", Some(comm)).around(|| self.rounds.wait())?;
        let values = inbox.check(mem::replace(&mut lock(&self.values), Ok(())));
        let status = Status::of_checked(values, inbox.count(), &message, size_and_name::<T>())?;
        // SAFETY: as above.
        Ok(&unsafe { inbox.into_shared() }[..status.count])
    }
}

macro_rules! debug {
    ($($name:ident)*) => {$(
        impl<T: Data> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.debug_struct(stringify!($name)).field("partitions", &self.rounds.partitions).finish()
            }
        }
    )*};
}

debug!(PartitionedSend PartitionedReceive);

impl<T: Data> fmt::Debug for Partition<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Partition").field("index", &self.index).finish()
    }
}
