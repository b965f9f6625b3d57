//! Whether the threads that are outside MPI could end a stall.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use rankwire_job::answer::{Callers, Threads};
use rankwire_sys::mutex::lock;
use rankwire_sys::process::{self, Occupation};

#[derive(Default)]
pub struct KnownThreads {
    /// Those that never run the program's code.
    own: Mutex<Vec<i32>>,
    /// The only one that may call MPI, or zero.
    funnel: AtomicI32,
    has_had_sessions: AtomicBool,
}

impl KnownThreads {
    /// Runs work that only serves the program's threads, and so cannot end a deadlock.
    pub fn as_own<R>(&self, work: impl FnOnce() -> R) -> R {
        let this = process::this_thread();
        lock(&self.own).push(this);
        let result = work();
        lock(&self.own).retain(|&thread| thread != this);
        result
    }

    /// The program has promised that no other thread calls MPI.
    pub fn funnel_through_this_one(&self) {
        self.funnel.store(process::this_thread(), Ordering::Relaxed);
    }

    /// A thread of ours is going to make calls for the program, whatever its thread level.
    pub fn expect_deputy(&self) {
        self.funnel.store(0, Ordering::Relaxed);
    }

    pub fn expect_sessions(&self) {
        self.has_had_sessions.store(true, Ordering::Relaxed);
    }

    /// A program that has broken its promise is not held to it, so the calling thread must have been `alone` in MPI.
    pub(crate) fn callers(&self, alone: bool) -> Callers {
        if self.has_had_sessions.load(Ordering::Relaxed) {
            Callers::Sessions
        } else if alone && self.funnel.load(Ordering::Relaxed) == process::this_thread() {
            Callers::One
        } else {
            Callers::Any
        }
    }

    pub(crate) fn besides(&self, stalled: &[i32]) -> Threads {
        let known = [stalled, &lock(&self.own)].concat();
        let Some(others) = process::threads_besides(&known) else { return Threads::Waiting };
        let awake = || others.iter().filter(|(_, occupation)| !matches!(occupation, Occupation::Asleep(_)));
        if awake().any(|&(thread, _)| thread as u32 == std::process::id()) {
            Threads::MainIsAwake
        } else if awake().any(|&(_, occupation)| occupation == Occupation::Busy) {
            Threads::Busy
        } else if awake().next().is_some() || !others.is_empty() && process::expects_signals() {
            Threads::Waiting
        } else {
            let mut hasher = DefaultHasher::new();
            others.hash(&mut hasher);
            Threads::Asleep(hasher.finish())
        }
    }
}
