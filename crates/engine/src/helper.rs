//! The life of the helper thread, which makes progress for a rank that is outside MPI. Its work is in `progress/assist.rs`.
//!
//! It starts only once the rank has left MPI with something that a peer may wait for, because a second thread makes
//! the C library lock in `malloc` and `stdio`.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rankwire_sys::float;
use rankwire_sys::host::warn;
use rankwire_sys::lock::is_guest;
use rankwire_sys::mutex::lock;
use rankwire_sys::process::start_thread;
use rankwire_sys::step_count::StepCount;
use rankwire_sys::timer::Timer;

#[derive(Default)]
pub struct Helper {
    post: Mutex<Post>,
    is_dismissed: AtomicBool,
    /// A lane has had work under way since the helper last looked.
    has_had_work: AtomicBool,
    nap: Mutex<Nap>,
    /// The program's, when it last started something that may reduce.
    float_mode: AtomicU64,
    /// Odd while it is in a step of progress.
    pub half_steps: StepCount,
}

#[derive(Default)]
struct Post {
    /// `None` while there may be no helper, and once it has started.
    work: Option<Box<dyn FnOnce() + Send>>,
    is_wanted: bool,
    has_peers: bool,
    thread: Option<JoinHandle<()>>,
}

/// A watching helper's sleep. Putting its end off costs the program less than being interrupted by it.
#[derive(Default)]
struct Nap {
    /// Without one, it cannot be put off.
    timer: Option<Arc<Timer>>,
    /// `None` while the helper is not in it.
    end: Option<Instant>,
    was_prolonged: bool,
}

impl Helper {
    /// Makes the timer, or drops it. The helper must not, for the program may count on which descriptor comes next.
    pub fn set_has_networks(&self, has_networks: bool) {
        let timer = &mut lock(&self.nap).timer;
        timer.iter().for_each(|timer| timer.set(Duration::ZERO));
        *timer = has_networks.then(Timer::new).and_then(Result::ok).map(Arc::new);
    }

    /// Sleeps for a period, or until the program has not called [`Helper::prolong_nap`] for half of one. Returns whether it
    /// was the latter.
    pub fn nap(&self, period: Duration) -> bool {
        let timer = {
            let nap = &mut *lock(&self.nap);
            (nap.end, nap.was_prolonged) = (Some(Instant::now() + period), false);
            nap.timer.clone().inspect(|timer| timer.set(period))
        };
        if !(self.is_dismissed() || timer.is_some_and(|timer| timer.wait())) {
            thread::park_timeout(period);
        }
        let nap = &mut *lock(&self.nap);
        nap.end = None;
        nap.was_prolonged
    }

    /// The program is making progress itself.
    pub fn prolong_nap(&self, period: Duration) {
        let (now, nap) = (Instant::now(), &mut *lock(&self.nap));
        if let Some((timer, end)) = nap.timer.as_ref().zip(nap.end.as_mut())
            && *end < now + period / 2
            && !self.is_dismissed()
        {
            timer.set(period + period / 2);
            (*end, nap.was_prolonged) = (now + period + period / 2, true);
        }
    }

    fn change(&self, change: impl FnOnce(&mut Post)) {
        self.note_float_mode();
        let post = &mut *lock(&self.post);
        change(post);
        if post.is_wanted
            && post.has_peers
            && let Some(work) = post.work.take()
        {
            match start_thread("rankwire-helper", work) {
                Ok(thread) => post.thread = Some(thread),
                Err(cause) => warn(format_args!(
                    "warning: cannot start a helper thread, so peers may wait while this rank computes: {cause}"
                )),
            }
        }
    }

    /// It holds until [`Helper::dismiss`].
    pub fn allow(&self, work: impl FnOnce() + Send + 'static) {
        self.is_dismissed.store(false, Ordering::Relaxed);
        self.change(|post| post.work = Some(Box::new(work)));
    }

    #[cold]
    pub fn want(&self) {
        self.change(|post| post.is_wanted = true);
    }

    /// A process that is alone has nobody to help.
    pub fn expect_peers(&self) {
        self.change(|post| post.has_peers = true);
    }

    /// Returns once the thread has ended. `wake` must end its sleep on any bell.
    pub fn dismiss(&self, wake: impl FnOnce()) {
        let thread = {
            let mut post = lock(&self.post);
            post.work = None;
            post.thread.take()
        };
        if let Some(thread) = thread {
            self.is_dismissed.store(true, Ordering::Relaxed);
            wake();
            thread.thread().unpark();
            lock(&self.nap).timer.iter().for_each(|timer| timer.set(Duration::ZERO));
            // A panic there has ended the process already.
            let _ = thread.join();
        }
    }

    pub fn is_dismissed(&self) -> bool {
        self.is_dismissed.load(Ordering::Relaxed)
    }

    pub fn note_float_mode(&self) {
        if !is_guest() || self.float_mode.load(Ordering::Relaxed) == 0 {
            self.float_mode.store(float::mode(), Ordering::Relaxed);
        }
    }

    /// For the helper, whose sums must have the same bits as the program's.
    pub fn adopt_float_mode(&self) {
        // SAFETY: it is a mode in which the program has called the library.
        unsafe { float::adopt(self.float_mode.load(Ordering::Relaxed)) }
    }

    pub fn note_work(&self) {
        self.has_had_work.store(true, Ordering::Relaxed);
    }

    pub fn take_note_of_work(&self) -> bool {
        self.has_had_work.swap(false, Ordering::Relaxed)
    }
}
