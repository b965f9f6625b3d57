//! Futures that run in the background of a lane, such as nonblocking collectives.

use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Waker};

pub type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Progress polls every task, so nothing needs waking.
pub fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Option<F::Output> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        std::task::Poll::Ready(output) => Some(output),
        std::task::Poll::Pending => None,
    }
}

#[derive(Default)]
pub struct Tasks {
    /// The tasks that no thread is polling.
    waiting: Mutex<Vec<Task>>,
    unfinished: AtomicUsize,
}

impl Tasks {
    fn waiting(&self) -> MutexGuard<'_, Vec<Task>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(&self, task: Task) {
        let mut waiting = self.waiting();
        self.unfinished.fetch_add(1, Ordering::Relaxed);
        waiting.push(task);
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.unfinished.load(Ordering::Relaxed) == 0
    }

    /// Polls with no lock held, for a task may run a callback that calls MPI.
    pub fn poll(&self) -> Polled {
        let (mut tasks, unfinished) = {
            let mut waiting = self.waiting();
            (std::mem::take(&mut *waiting), self.unfinished.load(Ordering::Relaxed))
        };
        let taken = tasks.len();
        tasks.retain_mut(|task| poll_once(task.as_mut()).is_none());
        let finished = taken - tasks.len();
        let mut waiting = self.waiting();
        self.unfinished.fetch_sub(finished, Ordering::Relaxed);
        tasks.append(&mut waiting);
        *waiting = tasks;
        Polled { any_finished: finished > 0, missed_some: taken < unfinished }
    }
}

pub struct Polled {
    pub any_finished: bool,
    /// Another thread had some out, and may have looked at them too early.
    pub missed_some: bool,
}
