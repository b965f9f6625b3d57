//! Operations that complete later.

use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use rankwire_engine::{Lane, Operation, Pollers};

use crate::Result;
use crate::status::{Status, check};

#[derive(Clone, Debug)]
pub struct Completion {
    pub status: Status,
    pub result: Result,
}

impl From<Status> for Completion {
    #[inline(always)]
    fn from(status: Status) -> Completion {
        Completion { status, result: check(&status) }
    }
}

impl From<Result> for Completion {
    fn from(result: Result) -> Completion {
        Completion { status: Status::EMPTY, result }
    }
}

/// Where a background task leaves its result.
#[derive(Clone, Default)]
pub struct Promise {
    end: Arc<OnceLock<Completion>>,
    _counted: Option<Uncollected>,
}

/// Counts the promises of received data that the program still holds. A checkpoint of its own cannot keep those.
pub(crate) struct Uncollected(());

static UNCOLLECTED: AtomicUsize = AtomicUsize::new(0);

impl Uncollected {
    fn new() -> Uncollected {
        UNCOLLECTED.fetch_add(1, Ordering::Relaxed);
        Uncollected(())
    }

    pub fn any() -> bool {
        UNCOLLECTED.load(Ordering::Relaxed) > 0
    }
}

impl Clone for Uncollected {
    fn clone(&self) -> Uncollected {
        Uncollected::new()
    }
}

impl Drop for Uncollected {
    fn drop(&mut self) {
        UNCOLLECTED.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Promise {
    /// Runs a future in the background of a lane. It must not call the program.
    pub fn spawn(
        lane: &'static Lane,
        work: impl Future<Output: Into<Completion>> + Send + 'static,
    ) -> Promise {
        Promise::spawn_for(Pollers::Any, lane, work)
    }

    pub fn spawn_for(
        pollers: Pollers,
        lane: &'static Lane,
        work: impl Future<Output: Into<Completion>> + Send + 'static,
    ) -> Promise {
        let promise = Promise::default();
        let kept = promise.end.clone();
        lane.spawn(pollers, async move { _ = kept.set(work.await.into()) });
        promise
    }

    /// Marks the work as taking messages on the program's behalf.
    pub fn receiving(self) -> Promise {
        Promise { _counted: Some(Uncollected::new()), ..self }
    }

    pub fn get(&self) -> Option<&Completion> {
        self.end.get()
    }
}

pub enum Request {
    Transfer(Operation),
    Task(Promise),
    /// Work that was done in the call that started it.
    Done(Completion),
}

impl Request {
    /// It makes no progress.
    pub fn check(&mut self) -> Option<Completion> {
        match self {
            Request::Transfer(operation) => operation.check().map(Completion::from),
            Request::Task(promise) => promise.get().cloned(),
            Request::Done(completion) => Some(completion.clone()),
        }
    }

    /// Lets it run to its end unobserved.
    pub fn detach(self) {
        if let Request::Transfer(operation) = self {
            operation.detach();
        }
    }
}

/// Resolves once `is_ready` says so. It asks in every round of progress, so it is only for work that is under way.
/// Whatever brings the end about must ring the doorbell.
pub fn until(mut is_ready: impl FnMut() -> bool) -> impl Future<Output = ()> {
    poll_fn(move |context| {
        if is_ready() {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}
