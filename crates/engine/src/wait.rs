//! Making progress, and waiting: spin briefly, then yield, then sleep.

use std::pin::pin;
use std::time::{Duration, Instant};

use crate::handle::Lane;
use crate::tasks::poll_once;

/// How long a call watches only the memory that it expects an answer in: a few microseconds.
const DIRECT_SPINS: u32 = 100;
/// Idle polls before a rank with its own core starts to yield: some tens of microseconds.
const SPINS: u32 = 600;
/// How long it yields before it sleeps. Waking costs a few percent of this.
const AWAKE: Duration = Duration::from_millis(2);
/// Yields before a crowded rank sleeps. Each lets the other ranks on its core run.
const CROWDED_YIELDS: u32 = 32;

/// Every so many polls of its own lane, a thread polls the other lanes that cost it nothing...
const SWEEP: u32 = 16;
/// ...and, far less often, those of other threads, which may have left MPI.
const FULL_SWEEP: u32 = 1 << 14;

impl Lane {
    /// One round of progress, mostly on this lane. Returns whether anything moved.
    #[inline(always)]
    pub fn progress(&self) -> bool {
        let (mut moved, polls) = {
            let mut state = self.state.lock();
            (state.progress(), state.polls)
        };
        if !self.tasks.is_empty() {
            moved |= self.poll_tasks();
        }
        if polls.is_multiple_of(SWEEP) {
            moved |= self.sweep(self.crowded || polls.is_multiple_of(FULL_SWEEP));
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
            self.engine.page.serve_agent();
            if self.crowded {
                std::thread::yield_now();
            }
        }
    }

    /// Returns whether it is too early to sleep.
    #[inline(never)]
    fn poll_tasks(&self) -> bool {
        let polled = self.tasks.poll();
        if polled.any_finished {
            self.engine.wake_threads();
        } else if polled.missed_some {
            std::thread::yield_now();
        }
        polled.any_finished || polled.missed_some
    }

    #[inline(never)]
    fn sweep(&self, at_any_cost: bool) -> bool {
        let mut moved = false;
        for lane in self.engine.open_lanes().filter(|lane| lane.number != self.number) {
            let state = if at_any_cost { Some(lane.state.lock()) } else { lane.state.lock_if_favoured() };
            if let Some(arrived) = state.map(|mut state| state.progress()) {
                moved |= arrived | (!lane.tasks.is_empty() && lane.poll_tasks());
            }
        }
        moved
    }

    /// Makes progress until `check` has a result. Whatever brings that about must ring our doorbell.
    #[inline(always)]
    pub fn wait_for<R>(&self, mut check: impl FnMut() -> Option<R>) -> R {
        let mut patience = Patience::default();
        let mut armed = None;
        loop {
            if let Some(result) = check() {
                return result;
            }
            if let Some(armed) = armed.take() {
                self.engine.page.doorbell.sleep(armed);
            }
            if self.progress() {
                patience = Patience::default();
            } else if !self.crowded && patience.idle_polls < SPINS {
                patience.idle_polls += 1;
                std::hint::spin_loop();
            } else {
                armed = self.yield_or_arm(&mut patience);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn direct_spins(&self) -> u32 {
        if self.crowded { 0 } else { DIRECT_SPINS }
    }

    /// [`Lane::wait_for`] something that peers write to shared memory, and that needs no progress of ours.
    #[inline(always)]
    pub fn wait_for_peers(&self, mut is_there: impl FnMut() -> bool) {
        for _ in 0..self.direct_spins() {
            if is_there() {
                return;
            }
            std::hint::spin_loop();
        }
        self.wait_for(|| is_there().then_some(()));
    }

    /// Returns the armed doorbell if the caller should check once more and then sleep.
    #[inline(never)]
    fn yield_or_arm(&self, patience: &mut Patience) -> Option<rankwire_sys::doorbell::Armed> {
        let engine = self.engine;
        engine.page.serve_agent();
        patience.idle_polls = patience.idle_polls.saturating_add(1);
        let is_spent = match self.crowded {
            true => patience.idle_polls > CROWDED_YIELDS,
            false => patience.yielding_since.get_or_insert_with(Instant::now).elapsed() > AWAKE,
        };
        if !is_spent {
            std::thread::yield_now();
            return None;
        }
        let wants_room = engine.open_lanes().any(|lane| lane.state.lock().books.wants_room());
        let armed = engine.page.doorbell.arm(wants_room);
        engine.page.serve_agent();
        let moved = self.progress_everywhere();
        let is_quiet = |lane: &Lane| {
            let books = &lane.state.lock().books;
            !books.must_stay_awake() && (wants_room || !books.wants_room())
        };
        if moved || !engine.open_lanes().all(is_quiet) {
            *patience = Patience::default();
            return None;
        }
        Some(armed)
    }

    /// Drives a future on the stack.
    #[inline(always)]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        self.wait_for(|| poll_once(future.as_mut()))
    }
}

#[derive(Default)]
struct Patience {
    idle_polls: u32,
    yielding_since: Option<Instant>,
}
