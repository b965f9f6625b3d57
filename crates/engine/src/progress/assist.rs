//! Progress on demand: what the helper thread does for a rank that is outside MPI.
//!
//! | State | It sleeps on | Until |
//! |---|---|---|
//! | Off duty | Its own bell | A near peer that waits for this rank rings. It then does what is due. |
//! | Watching | A timer, which the program puts off | The program has made no progress for a while. This is for peers that cannot ring: far ones, and sleepers. |
//! | Standing in | The rank's doorbell and the networks | The program is back |
//!
//! It is a guest at the lanes' locks, and leaves alone the tasks that may call the program.

use std::sync::atomic::Ordering;
use std::time::Duration;

use rankwire_sys::cpu::take_short_turns;
use rankwire_sys::lock::become_guest;
use rankwire_transport::LANES;

use crate::engine::{Engine, Lane};
use crate::site::Site;

/// What the helper has got done.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Done {
    Nothing,
    /// It has only taken frames in.
    Arrivals,
    /// A peer may have been waiting for it.
    Chores,
}

impl Lane {
    fn step_for_program(&self) -> Done {
        let (moved, has_done_chores) = {
            let mut state = self.state.lock();
            self.engine.helper.adopt_float_mode();
            let chores = state.matching.chores;
            state.matching.is_helped = true;
            let moved = state.progress();
            state.matching.is_helped = false;
            state.look_out();
            (moved, state.matching.chores != chores)
        };
        match (self.tasks.are_due() && self.poll_tasks().has_moved) || has_done_chores {
            true => Done::Chores,
            false if moved => Done::Arrivals,
            false => Done::Nothing,
        }
    }
}

impl Engine {
    /// The helper may start from now on, once it is needed.
    pub fn allow_helper(&'static self) {
        self.helper.allow(|| self.threads.as_own(|| self.assist()));
    }

    /// It changes with each step of progress, the helper's too. `None` while data may be stored without one: by the
    /// helper, a network, a GPU or a checkpoint.
    pub fn progress_mark(&self) -> Option<u64> {
        let half_steps = self.helper.half_steps.get();
        let has_others =
            self.has_networks.load(Ordering::Relaxed) || rankwire_gpu::is_in_use() || self.may_move();
        (half_steps.is_multiple_of(2) && !has_others)
            .then(|| half_steps + self.site().page.presence.pulses().into_iter().map(u64::from).sum::<u64>())
    }

    /// Returns once it has ended.
    pub fn dismiss_helper(&self) {
        self.helper.dismiss(|| {
            self.site().page.presence.bell.ring();
            self.wake_threads();
        });
    }

    fn assist(&'static self) {
        become_guest();
        take_short_turns();
        let mut patience = Duration::ZERO;
        while !self.helper.is_dismissed() {
            let site = self.site();
            while self.must_watch(site) {
                self.watch(site);
            }
            let (presence, waiting) = (&site.page.presence, &site.tuning.wait);
            let armed = presence.bell.arm(false);
            patience = match self.work(site, presence.pulses()) {
                Done::Chores => Duration::ZERO,
                _ => (2 * patience.max(waiting.patience)).min(waiting.longest_patience),
            };
            presence.set_patience(patience);
            // A pause from now on rings the bell. After an earlier one nobody would.
            if self.is_at(site) && !self.must_watch(site) {
                presence.bell.sleep(armed);
            }
        }
    }

    fn is_at(&self, site: &Site) -> bool {
        std::ptr::eq(site, self.site()) && !self.helper.is_dismissed()
    }

    /// Whether a peer may come to wait for us that cannot ring the bell.
    fn must_watch(&self, site: &Site) -> bool {
        // Work that comes and goes would otherwise wake us each time.
        let has_work =
            self.helper.take_note_of_work() | (0..LANES).any(|lane| site.page.presence.has_work(lane));
        self.is_at(site)
            && (self.has_networks.load(Ordering::Relaxed) || has_work && site.bulletin.has_sleepers())
    }

    fn watch(&'static self, site: &'static Site) {
        let before = site.page.presence.pulses();
        let has_left = self.helper.nap(site.tuning.wait.longest_patience);
        let pulses = if has_left { site.page.presence.pulses() } else { before };
        let mut has_slept = false;
        while site.page.presence.pulses() == pulses && self.is_at(site) {
            let wants_room = self.wants_room();
            let armed = site.page.doorbell.arm(wants_room);
            if self.work(site, pulses) != Done::Nothing {
                has_slept = false;
            } else if std::mem::replace(&mut has_slept, true) || !self.may_sleep(wants_room) {
                // The doorbell also rings for collectives in shared memory, in which the program leaves no pulse.
                return;
            } else if self.is_at(site) {
                self.summon_all();
                self.sleep(armed, site, None);
            }
        }
    }

    /// Does what is due, and stays a little for what follows from that, unless the program comes back.
    fn work(&self, site: &Site, pulses: [u32; LANES]) -> Done {
        let (mut all, mut spins) = (Done::Nothing, 0);
        loop {
            self.helper.half_steps.step();
            let done = self.open_lanes().map(Lane::step_for_program).max().unwrap_or(Done::Nothing);
            self.helper.half_steps.step();
            all = all.max(done);
            spins = match done {
                Done::Nothing if spins == 0 => return all,
                Done::Nothing => spins - 1,
                Done::Arrivals => spins,
                Done::Chores => site.tuning.wait.helper_spins,
            };
            if site.page.presence.pulses() != pulses || self.helper.is_dismissed() {
                return all;
            }
        }
    }
}
