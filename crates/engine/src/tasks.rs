//! Futures that run in the background of a lane, such as nonblocking collectives.
//!
//! A task is polled only after it has been woken: by an operation that ends, a service, or a review.
//! One that watches memory wakes itself.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use rankwire_sys::lock::{BiasedLock, is_guest};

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

/// The threads that may poll a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pollers {
    /// The helper too.
    Any,
    /// Only those that the program has sent into MPI, since the task may call the program.
    Callers,
}

struct Entry {
    pollers: Pollers,
    /// `None` while a thread polls it.
    future: Option<BoxedFuture>,
    is_woken: bool,
}

#[derive(Default)]
struct Queue {
    entries: Slab<Entry>,
    /// By the entries' indices. A late wake-up may reach the next task in that place, which does no harm.
    wakers: Vec<&'static TaskWaker>,
    unfinished: usize,
    /// Those of them that any thread may poll.
    shared: usize,
    /// Those that have been woken, and that no thread is polling.
    woken: VecDeque<Id>,
    being_polled: usize,
    /// What tasks wait for besides operations.
    waits: Slab<Pending>,
}

impl Queue {
    fn wake(&mut self, index: u32) {
        if let Some((id, entry)) = self.entries.at(index)
            && !std::mem::replace(&mut entry.is_woken, true)
            && entry.future.is_some()
        {
            self.woken.push_back(id);
        }
    }

    fn begin_poll(&mut self, id: Id, future: BoxedFuture) -> Turn {
        self.being_polled += 1;
        Turn { id, future, waker: self.wakers[id.index() as usize] }
    }

    fn take_woken(&mut self) -> Option<Turn> {
        let id = self.woken.pop_front()?;
        let entry = &mut self.entries[id];
        if entry.pollers == Pollers::Callers && is_guest() {
            self.woken.push_back(id);
            return None;
        }
        entry.is_woken = false;
        let future = entry.future.take().expect("no thread is polling it");
        Some(self.begin_poll(id, future))
    }
}

/// A task that a thread has taken out to poll.
struct Turn {
    id: Id,
    future: BoxedFuture,
    waker: &'static TaskWaker,
}

pub struct Tasks {
    /// It is taken under a lane's lock, so no task is polled or dropped under it.
    queue: BiasedLock<Queue>,
    /// These three show the queue to a thread that has not locked it.
    are_any: AtomicBool,
    are_shared: AtomicBool,
    are_due: AtomicBool,
    /// How often tasks have got further without a message.
    steps: AtomicU64,
}

/// It is never freed, so that its wakers need no count of references.
struct TaskWaker {
    tasks: &'static Tasks,
    index: u32,
}

impl TaskWaker {
    const TABLE: &RawWakerVTable =
        &RawWakerVTable::new(|data| RawWaker::new(data, Self::TABLE), Self::wake, Self::wake, |_| {});

    /// # Safety
    /// `data` is from [`TaskWaker::waker`].
    unsafe fn wake(data: *const ()) {
        // SAFETY: it was a static reference.
        let TaskWaker { tasks, index } = unsafe { &*data.cast() };
        tasks.change(|queue| queue.wake(*index));
    }

    fn waker(&'static self) -> Waker {
        // SAFETY: the table's functions only read `self`, which lives for ever and may be shared between threads.
        unsafe { Waker::new(std::ptr::from_ref(self).cast(), Self::TABLE) }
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
        let (are_any, are_shared, are_due, steps) = Default::default();
        Tasks { queue: BiasedLock::new(Queue::default()), are_any, are_shared, are_due, steps }
    }

    fn change<R>(&self, change: impl FnOnce(&mut Queue) -> R) -> R {
        let mut queue = self.queue.lock();
        let result = change(&mut queue);
        self.are_any.store(queue.unfinished > 0, Ordering::Relaxed);
        self.are_shared.store(queue.shared > 0, Ordering::Relaxed);
        self.are_due.store(queue.woken.len() + queue.being_polled > 0, Ordering::Relaxed);
        result
    }

    #[inline(always)]
    pub fn are_any(&self) -> bool {
        self.are_any.load(Ordering::Relaxed)
    }

    /// Whether there are any that the helper may poll.
    pub fn are_shared(&self) -> bool {
        self.are_shared.load(Ordering::Relaxed)
    }

    /// Whether any has been woken, or is being polled.
    #[inline(always)]
    pub fn are_due(&self) -> bool {
        self.are_due.load(Ordering::Relaxed)
    }

    /// Polls the future for the first time. Returns whether it has finished.
    pub fn spawn(&'static self, pollers: Pollers, future: BoxedFuture) -> bool {
        self.run(self.change(|queue| {
            queue.unfinished += 1;
            queue.shared += usize::from(pollers == Pollers::Any);
            let id = queue.entries.insert(Entry { pollers, future: None, is_woken: false });
            for index in queue.wakers.len() as u32..=id.index() {
                queue.wakers.push(Box::leak(Box::new(TaskWaker { tasks: self, index })));
            }
            queue.begin_poll(id, future)
        }))
    }

    /// Polls with no lock held, for a task may run a callback that calls MPI. Returns whether it has finished.
    fn run(&self, Turn { id, mut future, waker }: Turn) -> bool {
        let has_finished = future.as_mut().poll(&mut Context::from_waker(&waker.waker())).is_ready();
        let future = (!has_finished).then_some(future);
        self.change(|queue| {
            queue.being_polled -= 1;
            if has_finished {
                queue.unfinished -= 1;
                queue.shared -= usize::from(queue.entries.remove(id).pollers == Pollers::Any);
            } else {
                queue.entries[id].future = future;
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
            polled.missed_some |= is_shared || next.is_none() && !is_guest();
            polled.has_moved |= next.is_some_and(|turn| self.run(turn));
        }
        polled.has_moved |= self.steps() != steps;
        polled
    }

    pub fn wake_all(&self) {
        if self.are_any() {
            self.change(|queue| (0..queue.wakers.len() as u32).for_each(|index| queue.wake(index)));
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
