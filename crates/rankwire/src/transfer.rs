//! A nonblocking call under way. Requests, scopes and the thread that wakes futures share it.

use std::sync::{Arc, Mutex, MutexGuard};

use rankwire_datatype::Buffer;
use rankwire_engine::{Lane, Pollers};
use rankwire_mpi::Comm;
use rankwire_mpi::coll::Collective;
use rankwire_mpi::p2p::{self, Mode};
use rankwire_mpi::recorder::{self, RequestKey};
use rankwire_mpi::request::{Completion, Promise, Request, until};
use rankwire_sys::mutex::lock;

use crate::data::measures;
use crate::memory::{Inbox, check_gpu};
use crate::plans::Plan;
use crate::recording::{Call, call};
use crate::{Communicator, Data, Result, Source, Status, Tag, job};

/// As an operation's owner, it makes a checkpoint see that the program has yet to collect a message.
pub const PROGRAM: u32 = 1;

pub struct Transfer {
    pub lane: &'static Lane,
    /// For a receive, the bytes of an item.
    pub item: Option<usize>,
    stage: Mutex<Stage>,
    /// A communicator with another job, which stays within reach only as long as that lives.
    _lease: Option<Arc<Comm>>,
}

/// Checks what has arrived.
type Finish = Box<dyn Fn(Completion) -> Result<Status> + Send>;

/// A request that C has started. Neither method makes progress.
pub trait Foreign: Send {
    /// It is not called again once it has given the end.
    fn check(&self) -> Option<Completion>;

    /// Returns whether it is of a kind that can be cancelled.
    fn cancel(&self) -> bool;
}

enum Stage {
    Running(Request, Finish),
    Foreign(Box<dyn Foreign>),
    /// Nothing touches the buffers any more. The second is the core's word on the message.
    Ended(Result<Status>, p2p::Status),
}

impl Transfer {
    pub fn new(comm: &Comm, item: Option<usize>, request: Request, finish: Finish) -> Transfer {
        comm.lane().expect_absence();
        Transfer { lane: comm.lane(), item, stage: Mutex::new(Stage::Running(request, finish)), _lease: None }
    }

    /// Its status counts bytes.
    pub fn foreign(lane: &'static Lane, request: Box<dyn Foreign>) -> Transfer {
        Transfer { lane, item: None, stage: Mutex::new(Stage::Foreign(request)), _lease: None }
    }

    /// Keeps the buffers until the transfer has ended, and withdraws a receive.
    pub fn abandon(self: Arc<Self>, buffers: impl Send + 'static) {
        if self.item.is_some() {
            self.cancel();
        }
        keep_until(self.lane, move || self.result().is_some(), buffers);
    }

    fn stage(&self) -> MutexGuard<'_, Stage> {
        lock(&self.stage)
    }

    /// The result, if there is one yet. It makes no progress.
    pub fn result(&self) -> Option<Result<Status>> {
        let stage = &mut *self.stage();
        let (message, result) = match stage {
            Stage::Running(request, finish) => request.check().map(|end| (end.status, finish(end)))?,
            Stage::Foreign(request) => request.check().map(|Completion { status, result }| {
                let of_receive =
                    || if status.source < 0 { Ok(Status::default()) } else { Status::of::<u8>(&status) };
                (status, result.map_err(Into::into).and_then(|()| of_receive()))
            })?,
            Stage::Ended(result, _) => return Some(result.clone()),
        };
        let result = if message.cancelled { Ok(Status::default()) } else { result };
        *stage = Stage::Ended(result.clone(), message);
        Some(result)
    }

    /// The same in the core's terms.
    pub fn completion(&self) -> Option<Completion> {
        let result = self.result()?.map(drop).map_err(|error| error.0);
        let Stage::Ended(_, status) = *self.stage() else { return None };
        Some(Completion { status, result })
    }

    fn is_withdrawn(&self) -> bool {
        matches!(&*self.stage(), Stage::Ended(_, message) if message.cancelled)
    }

    /// Waits until one has ended, or the job has, and returns its index.
    pub fn await_any<'a>(all: impl Iterator<Item = &'a Transfer> + Clone) -> Option<usize> {
        let is_over = |transfer: &Transfer| transfer.result().is_some() || job::ensure_running().is_err();
        let (lane, call) = (all.clone().next()?.lane, call!("wait_any", None));
        let (index, transfer) = lane.wait_for(|| all.clone().enumerate().find(|(_, it)| is_over(it)));
        _ = transfer.result().map(|result| transfer.ended_in(call, result));
        Some(index)
    }

    /// The same after a round of progress, if it needs one.
    pub fn poll(&self) -> Option<Result<Status>> {
        let call = call!("is_complete", None);
        let result = self.result().or_else(|| {
            self.lane.progress_politely();
            self.result()
        })?;
        Some(self.ended_in(call, result))
    }

    pub fn wait(&self) -> Result<Status> {
        let call = call!("wait", None);
        self.ended_in(call, self.lane.wait_for(|| self.result()))
    }

    pub fn key(&self) -> RequestKey {
        std::ptr::from_ref(self).addr() as RequestKey
    }

    /// Tells the recorder which call has seen that result, unless an earlier one has.
    #[inline]
    pub fn ended_in(&self, mut call: Call, result: Result<Status>) -> Result<Status> {
        call.note(|call| {
            let status = result.as_ref().ok().filter(|_| !self.is_withdrawn());
            let receipt = status.zip(self.item).map(|(status, item)| status.receipt(item));
            for (_, key, pending) in call.pending(&mut [self.key()].into_iter()) {
                call.completed(key, &pending, receipt);
            }
        });
        result
    }

    /// Like [`Transfer::wait`], but does not wait for ranks that are gone. The transfer may still be running.
    pub fn wait_in_job(&self) -> Result<Status> {
        match job::ensure_running() {
            Ok(()) => self.wait(),
            ended => self.result().unwrap_or(ended.map(|()| Status::default())),
        }
    }

    /// Asks a send or receive to end without effect, if it has not matched. Returns whether there was one to ask.
    pub fn cancel(&self) -> bool {
        match &*self.stage() {
            Stage::Running(Request::Transfer(operation), _) => operation.cancel(),
            Stage::Foreign(request) => return request.cancel(),
            _ => return false,
        }
        true
    }

    /// Asks for that, and waits for the answer.
    pub fn withdraw(&self) -> bool {
        let _call = call!("cancel", None);
        if job::ensure_running().is_ok() && self.cancel() {
            _ = self.lane.wait_for(|| self.result());
        }
        let is_withdrawn = self.is_withdrawn();
        if is_withdrawn && job::is_recorded() {
            recorder::cancelled(self.key());
        }
        is_withdrawn
    }
}

/// Drops the buffers once the core has done with them, without waiting for that.
pub fn keep_until(
    lane: &'static Lane,
    is_over: impl FnMut() -> bool + Send + 'static,
    buffers: impl Send + 'static,
) {
    lane.spawn(Pollers::Callers, async move {
        until(is_over).await;
        drop(buffers);
    });
}

impl Drop for Transfer {
    fn drop(&mut self) {
        if job::is_recorded() {
            recorder::forget_request(self.key());
        }
    }
}

/// Where every nonblocking call starts.
impl Communicator {
    fn transfer(&self, item: Option<usize>, request: Request, finish: Finish) -> Arc<Transfer> {
        let mut transfer = Transfer::new(&self.core, item, request, finish);
        transfer._lease = self.core.spans_jobs().then(|| self.core.clone());
        Arc::new(transfer)
    }

    pub(crate) fn begin_send(
        &self,
        buffer: &Buffer,
        to: usize,
        tag: u32,
        mode: Mode,
    ) -> Result<Arc<Transfer>> {
        let mut call = call!("start_send", Some(&self.core));
        let (dest, own_tag) = self.address(to, tag)?;
        let (core, kind) = (self.core()?, buffer.kind());
        let send = match mode == Mode::Standard && core.try_send(buffer, dest, own_tag) {
            true => Request::Done(Ok(()).into()),
            false => Request::Transfer(core.start_send(buffer, dest, own_tag, mode, 0)?),
        };
        let finish = move |end: Completion| check_gpu(kind).and(Ok(end.result?)).map(|()| Status::default());
        let transfer = self.transfer(None, send, Box::new(finish));
        call.sent(buffer.len(), to, tag, Some(transfer.key()));
        Ok(transfer)
    }

    pub(crate) fn begin_receive<T: Data>(
        &self,
        inbox: Inbox<T>,
        from: Source,
        tag: Tag,
    ) -> Result<Arc<Transfer>> {
        self.begin_receive_into(inbox.buffer(), measures::<T>().packed, from, tag, move |message| {
            Status::of_received(inbox, message)
        })
    }

    /// `finish` checks what has arrived, as items of that many bytes.
    pub(crate) fn begin_receive_into(
        &self,
        buffer: Buffer,
        item: usize,
        from: Source,
        tag: Tag,
        finish: impl Fn(&p2p::Status) -> Result<Status> + Send + 'static,
    ) -> Result<Arc<Transfer>> {
        let call = call!("start_receive", Some(&self.core));
        let (from, tag) = self.pattern(from, tag)?;
        let receive = self.core()?.start_receive(buffer, from, tag, PROGRAM);
        let source = if let p2p::Source::Rank(rank) = from { rank as i32 } else { p2p::ANY_SOURCE };
        Ok(self.follow_receive(call, receive, item, (source, tag), finish))
    }

    /// The transfer of a receive that has started.
    pub(crate) fn follow_receive(
        &self,
        mut call: Call,
        receive: p2p::Operation,
        item: usize,
        (source, tag): (i32, i32),
        finish: impl Fn(&p2p::Status) -> Result<Status> + Send + 'static,
    ) -> Arc<Transfer> {
        let finish = Box::new(move |end: Completion| finish(&end.status));
        let transfer = self.transfer(Some(item), Request::Transfer(receive), finish);
        call.note(|call| {
            call.receive(source, tag).into_iter().for_each(|it| call.posted(transfer.key(), it))
        });
        transfer
    }

    pub(crate) fn begin<T: Data>(
        &self,
        Plan { collective, output }: Plan<impl Collective, T>,
    ) -> Result<Arc<Transfer>> {
        self.begin_checked(collective, output.bytes(), move |outcome| output.check(outcome))
    }

    /// Starts a collective of that size. `check` runs at its end.
    pub(crate) fn begin_checked(
        &self,
        collective: impl Collective,
        bytes: u64,
        check: impl Fn(Result) -> Result + Send + 'static,
    ) -> Result<Arc<Transfer>> {
        let mut call = call!("start_collective", Some(&self.core));
        let transfer = self.follow(self.in_turn(|core| Ok(core.clone().start(collective)))?, check);
        call.met(&self.core, Some(bytes), Some(transfer.key()));
        Ok(transfer)
    }

    /// The transfer of a collective that has started.
    pub(crate) fn follow(
        &self,
        promise: Promise,
        check: impl Fn(Result) -> Result + Send + 'static,
    ) -> Arc<Transfer> {
        let finish = move |end: Completion| check(end.result.map_err(Into::into)).map(|()| Status::default());
        self.transfer(None, Request::Task(promise), Box::new(finish))
    }

    pub(crate) fn transfer_that_has_ended(&self) -> Arc<Transfer> {
        self.transfer(None, Request::Done(Ok(()).into()), Box::new(|_| Ok(Status::default())))
    }
}
