//! A nonblocking call under way. Requests, scopes and the thread that wakes futures share it.

use std::sync::{Arc, Mutex, MutexGuard};

use rankwire_engine::Lane;
use rankwire_mpi::coll::Collective;
use rankwire_mpi::p2p::Mode;
use rankwire_mpi::request::{Completion, Request};
use rankwire_sys::mutex::lock;

use crate::memory::{Inbox, buffer_of};
use crate::plans::Plan;
use crate::{Communicator, Data, Result, Source, Status, Tag, job};

/// As an operation's owner, it makes a checkpoint see that the program has yet to collect a message.
const PROGRAM: u32 = 1;

pub struct Transfer {
    pub lane: &'static Lane,
    pub is_receive: bool,
    stage: Mutex<Stage>,
}

/// Checks what has arrived.
type Finish = Box<dyn Fn(Completion) -> Result<Status> + Send>;

enum Stage {
    Running(Request, Finish),
    /// Nothing touches the buffers any more.
    Ended(Result<Status>),
}

impl Transfer {
    fn stage(&self) -> MutexGuard<'_, Stage> {
        lock(&self.stage)
    }

    /// The result, if there is one yet. It makes no progress.
    pub fn result(&self) -> Option<Result<Status>> {
        let stage = &mut *self.stage();
        let result = match stage {
            Stage::Running(request, finish) => finish(request.check()?),
            Stage::Ended(result) => return Some(result.clone()),
        };
        *stage = Stage::Ended(result.clone());
        Some(result)
    }

    /// The same after a round of progress, if it needs one.
    pub fn poll(&self) -> Option<Result<Status>> {
        self.result().or_else(|| {
            self.lane.progress_politely();
            self.result()
        })
    }

    pub fn wait(&self) -> Result<Status> {
        self.lane.wait_for(|| self.result())
    }

    /// Like [`Transfer::wait`], but does not wait for ranks that are gone. The transfer may still be running.
    pub fn wait_in_job(&self) -> Result<Status> {
        self.result().unwrap_or_else(|| job::ensure_running().and_then(|()| self.wait()))
    }

    /// Asks a send or receive to end without effect, if it has not matched.
    pub fn cancel(&self) {
        if let Stage::Running(Request::Transfer(operation), _) = &*self.stage() {
            operation.cancel();
        }
    }
}

/// Where every nonblocking call starts.
impl Communicator {
    fn transfer(&self, is_receive: bool, request: Request, finish: Finish) -> Arc<Transfer> {
        self.core.lane().expect_absence();
        Arc::new(Transfer {
            lane: self.core.lane(),
            is_receive,
            stage: Mutex::new(Stage::Running(request, finish)),
        })
    }

    pub(crate) fn begin_send<T: Data>(&self, data: &[T], to: usize, tag: u32) -> Result<Arc<Transfer>> {
        let (to, tag) = self.address(to, tag)?;
        let (core, data) = (self.core()?, buffer_of(data));
        let send = match core.try_send(&data, to, tag) {
            true => Request::Done(Ok(()).into()),
            false => Request::Transfer(core.start_send(&data, to, tag, Mode::Standard, 0)?),
        };
        Ok(self.transfer(false, send, Box::new(|_| Ok(Status::default()))))
    }

    pub(crate) fn begin_receive<T: Data>(
        &self,
        inbox: Inbox<T>,
        from: Source,
        tag: Tag,
    ) -> Result<Arc<Transfer>> {
        let (from, tag) = self.pattern(from, tag)?;
        let receive = self.core()?.start_receive(inbox.buffer(), from, tag, PROGRAM);
        let finish = move |end: Completion| Status::of_received(inbox, &end.status);
        Ok(self.transfer(true, Request::Transfer(receive), Box::new(finish)))
    }

    pub(crate) fn begin<T: Data>(
        &self,
        Plan { collective, output }: Plan<impl Collective, T>,
    ) -> Result<Arc<Transfer>> {
        let promise = self.in_turn(|core| Ok(core.clone().start(collective)))?;
        let finish =
            move |end: Completion| output.check(end.result.map_err(Into::into)).map(|()| Status::default());
        Ok(self.transfer(false, Request::Task(promise), Box::new(finish)))
    }
}
