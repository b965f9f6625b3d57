//! Futures that run in the background of a lane, such as nonblocking collectives.

use std::pin::Pin;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::task::{Context, Waker};

use crate::attend::lock;
use crate::lane::Pending;
use crate::slab::{Id, Slab};

pub type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Progress polls every task, so nothing needs waking.
#[inline(always)]
pub fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Option<F::Output> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        std::task::Poll::Ready(output) => Some(output),
        std::task::Poll::Pending => None,
    }
}

/// Runs a future that never waits.
#[inline(always)]
pub fn at_once<F: Future>(future: F) -> F::Output {
    poll_once(std::pin::pin!(future)).expect("it never waits")
}

#[derive(Default)]
pub struct Tasks {
    /// The tasks that no thread is polling.
    waiting: Mutex<Vec<Task>>,
    unfinished: AtomicUsize,
    /// How often tasks have got further without a message.
    steps: AtomicU64,
    /// What tasks wait for besides operations.
    waits: Mutex<Slab<Pending>>,
}

/// While it lives, diagnoses show its wait.
pub struct ShownWait(&'static Tasks, Id);

impl Drop for ShownWait {
    fn drop(&mut self) {
        lock(&self.0.waits).remove(self.1);
    }
}

impl Tasks {
    fn waiting(&self) -> MutexGuard<'_, Vec<Task>> {
        lock(&self.waiting)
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

    pub fn note_step(&self) {
        self.steps.fetch_add(1, Ordering::Relaxed);
    }

    pub fn steps(&self) -> u64 {
        self.steps.load(Ordering::Relaxed)
    }

    pub fn show_wait(&'static self, wait: Pending) -> ShownWait {
        ShownWait(self, lock(&self.waits).insert(wait))
    }

    pub fn waits(&self) -> Vec<Pending> {
        lock(&self.waits).iter().map(|(_, wait)| *wait).collect()
    }

    /// Polls with no lock held, for a task may run a callback that calls MPI.
    pub fn poll(&self) -> Polled {
        let (mut tasks, unfinished) = {
            let mut waiting = self.waiting();
            (std::mem::take(&mut *waiting), self.unfinished.load(Ordering::Relaxed))
        };
        let (taken, steps) = (tasks.len(), self.steps());
        tasks.retain_mut(|task| poll_once(task.as_mut()).is_none());
        let finished = taken - tasks.len();
        let mut waiting = self.waiting();
        self.unfinished.fetch_sub(finished, Ordering::Relaxed);
        tasks.append(&mut waiting);
        *waiting = tasks;
        Polled { has_moved: finished > 0 || self.steps() != steps, missed_some: taken < unfinished }
    }
}

pub struct Polled {
    pub has_moved: bool,
    /// Another thread had some out, and may have looked at them too early.
    pub missed_some: bool,
}

impl Polled {
    pub fn is_idle(&self) -> bool {
        !self.has_moved && !self.missed_some
    }
}
