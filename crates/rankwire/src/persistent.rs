//! Calls that are made once and started many times.

use std::sync::Arc;
use std::{fmt, mem};

use rankwire_mpi::coll::{self, Collective, Form};
use rankwire_mpi::p2p::Mode;
use rankwire_mpi::recorder::Traffic;

use crate::error::{ensure, error};
use crate::memory::{Inbox, blanks};
use crate::op::Operation;
use crate::plans::Plan;
use crate::recording::call;
use crate::transfer::Transfer;
use crate::{Communicator, Data, Result, Source, Status, Tag};

type Begin = Box<dyn Fn() -> Result<Arc<Transfer>> + Send + Sync>;

/// A call that owns its buffers, and runs at each [`start`](Self::start). Its buffers are out of reach from then until
/// [`wait`](Self::wait). Dropping or forgetting it is as for a [`Request`](crate::Request).
pub struct Persistent<T: Data> {
    begin: Begin,
    running: Option<Arc<Transfer>>,
    /// Most calls have only one buffer, which is then both.
    input: Inbox<T>,
    output: Inbox<T>,
    /// Owns both, and is not used otherwise.
    memory: Vec<T>,
}

impl<T: Data> Persistent<T> {
    /// Starts a round. All ranks start a collective.
    pub fn start(&mut self) -> Result {
        self.ensure_idle()?;
        self.running = Some((self.begin)()?);
        Ok(())
    }

    /// Blocks until the round has ended. Only the status of a receive says anything.
    pub fn wait(&mut self) -> Result<Status> {
        let transfer =
            self.running.as_ref().ok_or_else(|| error!(Arg, "the request has not been started"))?;
        let result = transfer.wait_in_job();
        self.running.take_if(|transfer| transfer.result().is_some());
        result
    }

    /// Makes some progress, and tells whether [`wait`](Self::wait) would return at once.
    pub fn is_complete(&self) -> bool {
        self.running.as_ref().is_none_or(|transfer| transfer.poll().is_some())
    }

    /// What the next round sends.
    pub fn input(&mut self) -> Result<&mut [T]> {
        // SAFETY: no round is under way, the last has checked the items, and they are borrowed with `self`.
        self.ensure_idle().map(|()| unsafe { self.input.into_slice() })
    }

    /// What the last round has received. In a call with one buffer, that is the input too.
    pub fn output(&self) -> Result<&[T]> {
        // SAFETY: as above.
        self.ensure_idle().map(|()| unsafe { self.output.into_shared() })
    }

    fn ensure_idle(&self) -> Result {
        ensure!(self.running.is_none(), Arg, "the request has been started, and not waited for");
        Ok(())
    }
}

impl<T: Data> Drop for Persistent<T> {
    fn drop(&mut self) {
        if let Some(transfer) = self.running.take() {
            transfer.abandon(mem::take(&mut self.memory));
        }
    }
}

impl<T: Data> fmt::Debug for Persistent<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Persistent").finish_non_exhaustive()
    }
}

/// # Persistent requests
///
/// Each makes a [`Persistent`] that has not started. Making a collective one is collective, and waits for nobody.
impl Communicator {
    /// A [`send`](Self::send) of `data`.
    pub fn persistent_send<T: Data>(&self, data: Vec<T>, to: usize, tag: u32) -> Result<Persistent<T>> {
        self.address(to, tag)?;
        self.persist_transfer(data, move |own, data| own.begin_send(&data.buffer(), to, tag, Mode::Standard))
    }

    /// A [`receive`](Self::receive) into `buffer`.
    pub fn persistent_receive<T: Data>(
        &self,
        buffer: Vec<T>,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Persistent<T>> {
        let (from, tag) = (from.into(), tag.into());
        self.pattern(from, tag)?;
        self.persist_transfer(buffer, move |own, buffer| own.begin_receive(buffer, from, tag))
    }

    /// A [`barrier`](Self::barrier). Its buffer is empty.
    pub fn persistent_barrier(&self) -> Result<Persistent<u8>> {
        self.persist(Vec::new(), |_| Ok((None, self.plan_barrier())))
    }

    /// A [`broadcast`](Self::broadcast) of `data`.
    pub fn persistent_broadcast<T: Data>(&self, data: Vec<T>, root: usize) -> Result<Persistent<T>> {
        self.persist(data, |data| Ok((None, self.plan_broadcast(data, root)?)))
    }

    /// An [`all_reduce`](Self::all_reduce) of `data`. The result goes to a buffer of its own.
    pub fn persistent_all_reduce<T: Data>(
        &self,
        data: Vec<T>,
        op: impl Operation<T> + 'static,
    ) -> Result<Persistent<T>> {
        self.persist_apart(data.len(), data, |input, output| {
            let all_reduce = |reduction, output| coll::Allreduce { reduction, output };
            self.plan_reduction((input.items(), output), op, all_reduce)
        })
    }

    /// An [`all_gather`](Self::all_gather) of `own`, which is as long on all ranks.
    pub fn persistent_all_gather<T: Data>(&self, own: Vec<T>) -> Result<Persistent<T>> {
        self.persist_apart(own.len().saturating_mul(self.peers()), own, |own, output| {
            let all = self.blocks("all", output.items(), own.count())?;
            Ok(Plan::new(coll::Allgather { own: Some(own.buffer()), all }, output))
        })
    }

    /// An [`all_to_all`](Self::all_to_all) of `data`.
    pub fn persistent_all_to_all<T: Data>(&self, data: Vec<T>) -> Result<Persistent<T>> {
        self.persist_apart(data.len(), data, |data, output| {
            Ok(Plan::new(self.all_to_all_of(data.items(), output.items())?, output))
        })
    }

    fn persist_transfer<T: Data>(
        &self,
        mut memory: Vec<T>,
        begin: impl Fn(&Communicator, Inbox<T>) -> Result<Arc<Transfer>> + Send + Sync + 'static,
    ) -> Result<Persistent<T>> {
        let (own, inbox) = (Communicator::new(self.core()?.clone()), Inbox::new(&mut memory));
        Ok(Persistent {
            begin: Box::new(move || begin(&own, inbox)),
            running: None,
            input: inbox,
            output: inbox,
            memory,
        })
    }

    /// A collective whose output has that many items, and lies behind its input.
    fn persist_apart<T: Data, C: Collective>(
        &self,
        output_len: usize,
        mut memory: Vec<T>,
        plan: impl FnOnce(Inbox<T>, Inbox<T>) -> Result<Plan<C, T>>,
    ) -> Result<Persistent<T>> {
        let input_len = memory.len();
        memory.append(&mut blanks(output_len)?);
        self.persist(memory, |memory| {
            let (input, output) = memory.split_at_mut(input_len);
            let input = Inbox::new(input);
            Ok((Some(input), plan(input, Inbox::new(output))?))
        })
    }

    /// `plan` also gives the input, unless that is the output.
    fn persist<T: Data, C: Collective>(
        &self,
        mut memory: Vec<T>,
        plan: impl FnOnce(&mut [T]) -> Result<(Option<Inbox<T>>, Plan<C, T>)>,
    ) -> Result<Persistent<T>> {
        let _call = call!("persistent_collective", Some(&self.core));
        let (input, Plan { collective, output }) =
            self.plan_or_forgo(Form::Persistent, || plan(&mut memory))?;
        let start = self.in_turn(|core| Ok(core.clone().persist(collective)))?;
        let (own, inbox) = (Communicator::new(self.core.clone()), output.inbox);
        let begin = move || {
            let mut call = call!("Persistent::start", Some(&own.core));
            own.core()?;
            let checked = output.clone();
            let transfer = own.follow(start(), move |outcome| checked.check(outcome));
            call.note(|call| call.moved(Traffic::Collective, output.bytes()));
            Ok(transfer)
        };
        Ok(Persistent {
            begin: Box::new(begin),
            running: None,
            input: input.unwrap_or(inbox),
            output: inbox,
            memory,
        })
    }
}
