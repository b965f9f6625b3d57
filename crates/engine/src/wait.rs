//! Making progress, and waiting: spin briefly, then yield, then sleep.

use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rankwire_job::bulletin::Question;
use rankwire_sys::cpu::yield_core;
use rankwire_sys::doorbell;

use crate::engine::Engine;
use crate::handle::Lane;
use crate::lane::Focus;
use crate::site::Site;
use crate::stall::Stall;
use crate::tasks::{Polled, poll_once};

/// How long a call watches only the memory that it expects an answer in: a few microseconds.
const DIRECT_SPINS: u32 = 100;
/// The same where cores are short, in turns of the other ranks.
const DIRECT_YIELDS: u32 = 2;
/// Idle polls before a rank with its own core starts to yield: some tens of microseconds.
const SPINS: u32 = 600;
/// How long it yields before it sleeps. Waking costs a few percent of this.
const AWAKE: Duration = Duration::from_millis(2);
/// Yields before a crowded rank sleeps. Each lets the other ranks on its core run.
const CROWDED_YIELDS: u32 = 32;
/// The longest pause between two looks at something that rings no doorbell.
const LONGEST_NAP: Duration = Duration::from_millis(5);

/// Every so many polls of its own lane, a thread polls the other lanes that cost it nothing...
const SWEEP: u32 = 16;
/// ...and, far less often, those of other threads, which may have left MPI.
const FULL_SWEEP: u32 = 1 << 14;

/// A doorbell that we have armed, and its site.
struct Armed(doorbell::Armed, &'static Site);

impl Lane {
    #[inline(always)]
    pub fn is_oversubscribed(&self) -> bool {
        self.crowded.load(Ordering::Relaxed)
    }

    /// One round of progress, mostly on this lane. Returns whether anything moved.
    #[inline(always)]
    pub fn progress(&self) -> bool {
        let (mut moved, polls) = {
            let mut state = self.state.lock();
            (state.progress(), state.polls)
        };
        if !self.tasks.is_empty() {
            moved |= self.poll_tasks().has_moved;
        }
        if polls.is_multiple_of(SWEEP) {
            moved |= self.sweep(self.is_oversubscribed() || polls.is_multiple_of(FULL_SWEEP));
        }
        moved
    }

    /// One round of progress on every lane.
    pub fn progress_everywhere(&self) -> bool {
        self.progress() | self.sweep(true)
    }

    /// Progress for a call that does not wait, but that programs put in a loop.
    pub fn progress_politely(&self) {
        if !self.progress() {
            self.engine.attend();
            if self.is_oversubscribed() {
                yield_core();
            }
        }
    }

    #[inline(never)]
    fn poll_tasks(&self) -> Polled {
        let polled = self.tasks.poll();
        if polled.has_moved {
            self.engine.wake_threads();
        } else if polled.missed_some {
            yield_core();
        }
        polled
    }

    #[inline(never)]
    fn sweep(&self, at_any_cost: bool) -> bool {
        self.engine.attend();
        let mut moved = false;
        for lane in self.engine.open_lanes().filter(|lane| lane.number != self.number) {
            // Peers may be waiting for a task, such as a window's, in a lane that no thread is in.
            let is_urgent = at_any_cost || !(lane.tasks.is_empty() || lane.state.favours_another());
            let state = if is_urgent { Some(lane.state.lock()) } else { lane.state.lock_if_favoured() };
            if let Some(arrived) = state.map(|mut state| state.progress()) {
                moved |= arrived | (!lane.tasks.is_empty() && lane.poll_tasks().has_moved);
            }
        }
        moved
    }

    /// Makes progress until `check` has a result. Whatever brings that about must ring our doorbell.
    #[inline(always)]
    pub fn wait_for<R>(&self, check: impl FnMut() -> Option<R>) -> R {
        self.wait_on(|| Focus::All, check)
    }

    /// [`Lane::wait_for`], with the means to tell the user what for.
    #[inline(always)]
    pub fn wait_on<R>(&self, focus: impl Fn() -> Focus, mut check: impl FnMut() -> Option<R>) -> R {
        let mut patience = Patience::default();
        let (mut armed, mut stall) = (None, None);
        loop {
            if let Some(result) = check() {
                return result;
            }
            if let Some(armed) = armed.take() {
                self.stall(armed, patience.question, &mut stall, &focus);
            }
            if self.progress() {
                patience = Patience::default();
            } else if patience.idle_polls < SPINS && self.has_own_core() {
                patience.idle_polls += 1;
                std::hint::spin_loop();
            } else {
                armed = self.yield_or_arm(&mut patience);
            }
        }
    }

    #[inline(never)]
    fn stall(&self, armed: Armed, question: Question, stall: &mut Option<Stall>, focus: &dyn Fn() -> Focus) {
        stall.take_if(|stall| !std::ptr::eq(stall.site, armed.1));
        stall.get_or_insert_with(|| Stall::begin(self.engine)).report(question, self, focus);
        self.engine.sleep(armed);
    }

    /// Another job's ranks are not counted in `crowded`, and may well need this core.
    #[inline(always)]
    fn has_own_core(&self) -> bool {
        !self.is_oversubscribed() && !self.engine.has_met_jobs.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub(crate) fn direct_spins(&self) -> u32 {
        if self.is_oversubscribed() { 0 } else { DIRECT_SPINS }
    }

    /// Watches briefly for something that peers write to shared memory, and that needs no progress of ours.
    #[inline(always)]
    pub fn spin_for(&self, mut is_there: impl FnMut() -> bool) -> bool {
        for _ in 0..self.direct_spins() {
            if is_there() {
                return true;
            }
            std::hint::spin_loop();
        }
        false
    }

    /// Returns the armed doorbell if the caller should check once more and then sleep.
    #[inline(never)]
    fn yield_or_arm(&self, patience: &mut Patience) -> Option<Armed> {
        self.engine.attend();
        patience.idle_polls = patience.idle_polls.saturating_add(1);
        let is_spent = match self.is_oversubscribed() {
            true => patience.idle_polls > CROWDED_YIELDS,
            false => patience.yielding_since.get_or_insert_with(Instant::now).elapsed() > AWAKE,
        };
        if !is_spent {
            if self.sweep(false) {
                *patience = Patience::default();
            } else {
                yield_core();
            }
            return None;
        }
        let armed = self.arm();
        if armed.is_none() {
            *patience = Patience::default();
        }
        let (armed, question) = armed?;
        patience.question = question;
        self.engine.has_seen_all_tasks().then_some(armed)
    }

    /// Returns `None` if it finds work instead, and else the question that stood before it looked.
    fn arm(&self) -> Option<(Armed, Question)> {
        let engine = self.engine;
        let wants_room = engine.open_lanes().any(|lane| lane.state.lock().books.wants_room());
        let site = engine.site();
        let armed = site.page.doorbell.arm(wants_room);
        let question = site.bulletin.question();
        engine.attend();
        engine.call_for_review();
        let moved = self.progress_everywhere();
        let is_quiet = |lane: &Lane| {
            let mut state = lane.state.lock();
            !state.must_stay_awake() && (wants_room || !state.books.wants_room())
        };
        let may_sleep = !moved && engine.open_lanes().all(is_quiet);
        // A pause from now on rings the bell. After an earlier one nobody would, for us or for a late sleeper.
        if !std::ptr::eq(site, engine.site()) {
            site.page.doorbell.ring();
            return None;
        }
        may_sleep.then_some((Armed(armed, site), question))
    }

    /// Makes progress on every lane until `is_done`, for a thread that has no other work. It never
    /// yields: beside a thread that computes, only a sleeper gets the core back at once.
    pub fn serve_until(&self, is_done: impl Fn() -> bool) {
        while !is_done() {
            if !self.progress_everywhere()
                && let Some((armed, _)) = self.arm()
                && self.engine.has_seen_all_tasks()
                && !is_done()
            {
                self.engine.sleep(armed);
            }
        }
    }

    /// Like [`Lane::wait_for`], for something that rings no doorbell. It looks less often as time passes.
    pub fn poll_for<R>(&self, mut check: impl FnMut() -> Option<R>) -> R {
        let start = Instant::now();
        loop {
            if let Some(result) = check() {
                return result;
            }
            if !self.progress_everywhere() {
                std::thread::sleep((start.elapsed() / 16).min(LONGEST_NAP));
            }
        }
    }

    /// Drives a future on the stack.
    #[inline(always)]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.block_on_focused(|| Focus::All, future)
    }

    #[inline(always)]
    pub fn block_on_focused<F: Future>(&self, focus: impl Fn() -> Focus, future: F) -> F::Output {
        let mut future = pin!(future);
        self.wait_on(focus, || poll_once(future.as_mut()))
    }
}

/// [`Lane::spin_for`] where cores are short: it gives the others a few turns.
#[inline(always)]
pub fn yield_for(mut is_there: impl FnMut() -> bool) -> bool {
    for _ in 0..DIRECT_YIELDS {
        yield_core();
        if is_there() {
            return true;
        }
    }
    false
}

impl Engine {
    /// A miss only puts off sleep. If it counted as progress, waiting threads would keep each other awake.
    fn has_seen_all_tasks(&self) -> bool {
        self.open_lanes().all(|lane| lane.tasks.is_empty() || lane.poll_tasks().is_idle())
    }

    #[inline(never)]
    fn sleep(&'static self, Armed(armed, site): Armed) {
        let watch = || {
            let mut state = self.lane(0).state.lock();
            state.longest_sleep().zip(state.watch.clone())
        };
        match self.has_networks.load(Ordering::Relaxed).then(watch).flatten() {
            Some((longest, watch)) => {
                site.page.doorbell.sleep_watching(armed, &watch.knocker, &watch.alarms, longest)
            }
            None => site.page.doorbell.sleep(armed),
        }
    }
}

#[derive(Default)]
struct Patience {
    idle_polls: u32,
    yielding_since: Option<Instant>,
    question: Question,
}
