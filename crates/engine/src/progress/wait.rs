//! Making progress, and waiting: spin briefly, then yield, then sleep.

use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rankwire_job::bulletin::Question;
use rankwire_sys::cpu::yield_core;
use rankwire_sys::doorbell;
use rankwire_tuning::Waiting;
use rankwire_tuning::fixed::{FULL_SWEEP, SWEEP};

use super::stall::Stall;
use crate::engine::{Engine, Lane};
use crate::protocol::Focus;
use crate::site::Site;
use crate::state::LaneState;
use crate::tasks::{Polled, poll_once};

/// A doorbell that we have armed, and its site.
struct Armed(doorbell::Armed, &'static Site);

impl Lane {
    /// How this rank waits where it runs now.
    #[inline(always)]
    fn waiting(&self) -> &'static Waiting {
        &self.engine.site().tuning.wait
    }

    /// Whether ranks take turns on the cores where this one runs now.
    #[inline(always)]
    pub fn is_oversubscribed(&self) -> bool {
        self.waiting().takes_turns
    }

    /// One round of progress, mostly on this lane. Returns whether anything moved.
    #[inline(always)]
    pub fn progress(&self) -> bool {
        self.step(false)
    }

    #[inline(always)]
    fn step(&self, may_rest: bool) -> bool {
        let (mut moved, polls) = {
            let mut state = self.state.lock();
            let LaneState { matching, polls, .. } = &mut *state;
            matching.tasks = usize::from(self.tasks.are_any()) | matching.inboxes.by_context.len();
            matching.page.presence.beat(self.number, *polls);
            (state.step(may_rest), state.polls)
        };
        if self.tasks.are_due() {
            moved |= self.poll_tasks().has_moved;
        }
        if polls.is_multiple_of(SWEEP) {
            moved |= self.look_around(polls.is_multiple_of(FULL_SWEEP));
        }
        moved
    }

    #[inline(never)]
    fn look_around(&self, is_thorough: bool) -> bool {
        if is_thorough {
            // A program that only tests its requests never sleeps, and would otherwise get no review.
            self.engine.call_for_review();
        }
        self.state.lock().look_out();
        if self.engine.has_networks.load(Ordering::Relaxed) {
            self.engine.helper.prolong_nap(self.waiting().longest_patience);
        }
        self.sweep(is_thorough || self.is_oversubscribed())
    }

    /// One round of progress on every lane.
    pub fn progress_everywhere(&self) -> bool {
        self.progress() | self.sweep(true)
    }

    /// Progress for a call that does not wait, but that programs put in a loop. Returns whether anything moved.
    #[inline]
    pub fn progress_politely(&self) -> bool {
        if self.step(true) {
            return true;
        }
        let has_news = self.engine.attend();
        if self.waiting().spins == 0 {
            yield_core();
        }
        has_news
    }

    #[inline(never)]
    pub(super) fn poll_tasks(&self) -> Polled {
        let polled = self.tasks.poll();
        if polled.has_moved {
            let matching = &mut self.state.lock().matching;
            matching.has_shared_tasks = self.tasks.are_shared();
            matching.show_work();
            matching.page.doorbell.ring_under_lock();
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
            // Peers may be waiting for a task or a service in a lane that no thread is in.
            if at_any_cost || !lane.state.favours_another() && (lane.state.favours_us() || lane.has_duties())
            {
                moved |= {
                    let mut state = lane.state.lock();
                    state.matching.page.presence.beat(lane.number, state.polls);
                    state.look_out();
                    state.progress()
                };
                moved |= lane.tasks.are_due() && lane.poll_tasks().has_moved;
            }
        }
        moved
    }

    fn has_duties(&self) -> bool {
        self.tasks.are_any() || self.services.load(Ordering::Relaxed) > 0
    }

    /// Makes progress until `check` has a result. Whatever brings that about must ring our doorbell.
    #[inline(always)]
    pub fn wait_for<R>(&self, check: impl FnMut() -> Option<R>) -> R {
        self.wait_on(|| Focus::All, check)
    }

    /// The same for a caller that has just checked.
    #[inline(always)]
    pub fn progress_until<R>(&self, mut check: impl FnMut() -> Option<R>) -> R {
        let mut is_first = true;
        self.wait_for(
            #[inline(always)]
            || if std::mem::take(&mut is_first) { None } else { check() },
        )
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
            } else if patience.idle_polls < self.spins() {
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
        let stall = stall.get_or_insert_with(|| Stall::begin(self.engine));
        stall.report(question, self, focus);
        // Most sleeps of a rank that shares its core end soon, and are not worth a helper's turn.
        let patience = Some(self.waiting().patience).filter(|&patience| stall.since.elapsed() < patience);
        let _sleeper = patience.is_none().then(|| armed.1.bulletin.sleeper());
        if patience.is_none() {
            self.engine.summon_all();
        }
        self.engine.sleep(armed.0, armed.1, patience);
    }

    /// The tuning does not count another job's ranks, which may well need this core.
    #[inline(always)]
    fn spins(&self) -> u32 {
        if self.engine.has_met_jobs.load(Ordering::Relaxed) { 0 } else { self.waiting().spins }
    }

    /// Watches briefly for something that peers write to shared memory, and that needs no progress of ours.
    #[inline(always)]
    pub fn spin_for(&self, mut is_there: impl FnMut() -> bool) -> bool {
        for _ in 0..self.waiting().watch_spins {
            if is_there() {
                return true;
            }
            std::hint::spin_loop();
        }
        false
    }

    /// [`Lane::spin_for`] where ranks share cores: it gives the others a few turns.
    #[inline(always)]
    pub fn yield_for(&self, mut is_there: impl FnMut() -> bool) -> bool {
        for _ in 0..self.waiting().watch_yields {
            yield_core();
            if is_there() {
                return true;
            }
        }
        false
    }

    /// Returns the armed doorbell if the caller should check once more and then sleep.
    #[inline(never)]
    fn yield_or_arm(&self, patience: &mut Patience) -> Option<Armed> {
        self.engine.attend();
        patience.idle_polls = patience.idle_polls.saturating_add(1);
        let Waiting { yields, awake, .. } = *self.waiting();
        let is_spent = patience.idle_polls > yields
            && (awake.is_zero()
                || patience.yielding_since.get_or_insert_with(Instant::now).elapsed() > awake);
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
        let wants_room = engine.wants_room();
        let site = engine.site();
        let armed = site.page.doorbell.arm(wants_room);
        let question = site.bulletin.question();
        engine.attend();
        engine.call_for_review();
        let moved = self.progress_everywhere();
        let may_sleep = !moved && engine.may_sleep(wants_room);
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
                let _sleeper = armed.1.bulletin.sleeper();
                self.engine.summon_all();
                self.engine.sleep(armed.0, armed.1, None);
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
                std::thread::sleep((start.elapsed() / 16).min(self.waiting().longest_nap));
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

impl Engine {
    /// A miss only puts off sleep. If it counted as progress, waiting threads would keep each other awake.
    fn has_seen_all_tasks(&self) -> bool {
        self.open_lanes().all(|lane| !lane.tasks.are_due() || lane.poll_tasks().is_idle())
    }

    pub(super) fn wants_room(&self) -> bool {
        self.open_lanes().any(|lane| lane.state.lock().matching.wants_room())
    }

    /// Whether a doorbell that is armed with `wants_room`, or a network, will wake us for all that is left.
    pub(super) fn may_sleep(&self, wants_room: bool) -> bool {
        self.open_lanes().all(|lane| {
            let mut state = lane.state.lock();
            !state.must_stay_awake() && (wants_room || !state.matching.wants_room())
        })
    }

    pub(super) fn summon_all(&self) {
        self.open_lanes().for_each(|lane| lane.state.lock().summon_all());
    }

    #[inline(never)]
    pub(super) fn sleep(&'static self, armed: doorbell::Armed, site: &Site, limit: Option<Duration>) {
        let watch = || {
            let mut state = self.lane(0).state.lock();
            state.longest_sleep().zip(state.watch.clone())
        };
        match self.has_networks.load(Ordering::Relaxed).then(watch).flatten() {
            Some((longest, watch)) => {
                let longest = limit.map_or(longest, |limit| limit.min(longest));
                site.page.doorbell.sleep_watching(armed, &watch.knocker, &watch.alarms, longest)
            }
            None => site.page.doorbell.sleep_within(armed, limit),
        }
    }
}

#[derive(Default)]
struct Patience {
    idle_polls: u32,
    yielding_since: Option<Instant>,
    question: Question,
}
