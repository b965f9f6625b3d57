//! Futures that run in the background of a lane, such as nonblocking collectives and the handlers of active messages.
//!
//! A task is polled only after it has been woken: by an operation that ends, a message for its handler, or a review.
//! One that watches memory wakes itself.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use rankwire_sys::lock::BiasedLock;

use crate::protocol::Pending;
use crate::slab::{Id, Slab};

/// That of a future on a thread's stack. The thread looks again by itself.
static NOBODY: &Waker = Waker::noop();

#[inline(always)]
pub fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Option<F::Output> {
    match future.poll(&mut Context::from_waker(NOBODY)) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

/// `None` if nothing needs waking.
#[inline(always)]
pub fn waker_of_task<'a>(context: &'a Context) -> Option<&'a Waker> {
    Some(context.waker()).filter(|&waker| !std::ptr::eq(waker, NOBODY))
}

/// Runs a future that never waits.
#[inline(always)]
pub fn at_once<F: Future>(future: F) -> F::Output {
    poll_once(std::pin::pin!(future)).expect("it never waits")
}

type BoxedFuture = Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Default)]
struct Entry {
    /// `None` while a thread polls it.
    task: Option<(BoxedFuture, Waker)>,
    is_woken: bool,
}

#[derive(Default)]
struct Queue {
    entries: Slab<Entry>,
    unfinished: usize,
    /// Those that have been woken, and that no thread is polling.
    woken: VecDeque<Id>,
    being_polled: usize,
    /// What tasks wait for besides operations.
    waits: Slab<Pending>,
}

impl Queue {
    fn wake(&mut self, id: Id) {
        if let Some(entry) = self.entries.get(id)
            && !std::mem::replace(&mut entry.is_woken, true)
            && entry.task.is_some()
        {
            self.woken.push_back(id);
        }
    }

    fn take_woken(&mut self) -> Option<(Id, (BoxedFuture, Waker))> {
        let id = self.woken.pop_front()?;
        self.being_polled += 1;
        Some((id, std::mem::take(&mut self.entries[id]).task.expect("no thread is polling it")))
    }
}

pub struct Tasks {
    /// It is taken under a lane's lock, so no task is polled or dropped under it.
    queue: BiasedLock<Queue>,
    /// These two show the queue to a thread that has not locked it.
    are_any: AtomicBool,
    are_due: AtomicBool,
    /// How often tasks have got further without a message.
    steps: AtomicU64,
}

struct TaskWaker(&'static Tasks, Id);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.change(|queue| queue.wake(self.1));
    }
}

/// While it lives, diagnoses show its wait.
pub struct ShownWait(&'static Tasks, Id);

impl Drop for ShownWait {
    fn drop(&mut self) {
        self.0.queue.lock().waits.remove(self.1);
    }
}

impl Tasks {
    pub fn new() -> Tasks {
        let (are_any, are_due, steps) = Default::default();
        Tasks { queue: BiasedLock::new(Queue::default()), are_any, are_due, steps }
    }

    fn change<R>(&self, change: impl FnOnce(&mut Queue) -> R) -> R {
        let mut queue = self.queue.lock();
        let result = change(&mut queue);
        self.are_any.store(queue.unfinished > 0, Ordering::Relaxed);
        self.are_due.store(queue.woken.len() + queue.being_polled > 0, Ordering::Relaxed);
        result
    }

    #[inline(always)]
    pub fn are_any(&self) -> bool {
        self.are_any.load(Ordering::Relaxed)
    }

    /// Whether any has been woken, or is being polled.
    #[inline(always)]
    pub fn are_due(&self) -> bool {
        self.are_due.load(Ordering::Relaxed)
    }

    /// Polls the future for the first time. Returns whether it has finished.
    pub fn spawn(&'static self, future: BoxedFuture) -> bool {
        let id = self.change(|queue| {
            queue.unfinished += 1;
            queue.being_polled += 1;
            queue.entries.insert(Entry::default())
        });
        self.run(id, (future, Arc::new(TaskWaker(self, id)).into()))
    }

    /// Polls with no lock held, for a task may run a callback that calls MPI. Returns whether it has finished.
    fn run(&self, id: Id, (mut future, waker): (BoxedFuture, Waker)) -> bool {
        let has_finished = future.as_mut().poll(&mut Context::from_waker(&waker)).is_ready();
        let task = (!has_finished).then_some((future, waker));
        self.change(|queue| {
            queue.being_polled -= 1;
            if has_finished {
                queue.unfinished -= 1;
                queue.entries.remove(id);
            } else {
                queue.entries[id].task = task;
                queue.woken.extend(queue.entries[id].is_woken.then_some(id));
            }
        });
        has_finished
    }

    /// Polls each task that has been woken before now.
    pub fn poll(&self) -> Polled {
        let steps = self.steps();
        let (count, missed_some) = self.change(|queue| (queue.woken.len(), queue.being_polled > 0));
        let mut polled = Polled { has_moved: false, missed_some };
        for _ in 0..count {
            let (next, is_shared) = self.change(|queue| (queue.take_woken(), queue.being_polled > 1));
            polled.missed_some |= is_shared || next.is_none();
            polled.has_moved |= next.is_some_and(|(id, task)| self.run(id, task));
        }
        polled.has_moved |= self.steps() != steps;
        polled
    }

    pub fn wake_all(&self) {
        if self.are_any() {
            self.change(|queue| {
                let all: Vec<Id> = queue.entries.iter().map(|(id, _)| id).collect();
                all.into_iter().for_each(|id| queue.wake(id));
            });
        }
    }

    pub fn note_step(&self) {
        self.steps.fetch_add(1, Ordering::Relaxed);
    }

    pub fn steps(&self) -> u64 {
        self.steps.load(Ordering::Relaxed)
    }

    pub fn show_wait(&'static self, wait: Pending) -> ShownWait {
        ShownWait(self, self.queue.lock().waits.insert(wait))
    }

    pub fn waits(&self) -> Vec<Pending> {
        self.queue.lock().waits.iter().map(|(_, wait)| *wait).collect()
    }
}

pub struct Polled {
    pub has_moved: bool,
    /// Another thread was polling some, and may have looked at them too early.
    pub missed_some: bool,
}

impl Polled {
    pub fn is_idle(&self) -> bool {
        !self.has_moved && !self.missed_some
    }
}
