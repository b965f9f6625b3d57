//! One step of progress: handling the frames that have arrived, and sending those that there is room for.

use rankwire_transport::Flow;
use rankwire_tuning::fixed::{LEAST_RUN, RUNS_IN_A_ROW};

use crate::state::LaneState;

impl LaneState {
    /// Returns whether anything moved.
    #[inline(always)]
    pub fn progress(&mut self) -> bool {
        self.step(false)
    }

    /// `may_rest` lets it pass by the networks, if they had nothing a moment ago.
    #[inline(always)]
    pub fn step(&mut self, may_rest: bool) -> bool {
        self.polls = self.polls.wrapping_add(1);
        self.matching.inline_turns = self.matching.links.tuning.message.inline_turns;
        let arrived = self.channels.shm.has_arrivals();
        if arrived {
            self.poll();
        }
        let heard = self.channels.networks.is_some()
            && if may_rest { self.attend_networks_after_rest() } else { self.attend_networks() };
        let moved = (self.has_frames_due() || !self.matching.pulls.is_empty()) && self.do_chores();
        arrived || heard || moved
    }

    #[inline(never)]
    fn poll(&mut self) {
        self.matching.events += 1;
        // A run serves only one peer, so now and then the others must get their turn.
        let may_run = self.matching.posted.len() >= LEAST_RUN && !self.polls.is_multiple_of(RUNS_IN_A_ROW);
        // A run reports no events.
        if may_run
            && self.matching.tap.is_none()
            && self.finish_run()
            && (self.matching.posted.is_empty() || !self.channels.shm.has_arrivals())
        {
            return;
        }
        let matching = &mut self.matching;
        self.channels.poll(
            #[inline(always)]
            |peer, header, payload| matching.handle(peer, header, payload),
        );
    }

    /// Handles every frame that was put in shared memory before now, and sends none.
    pub fn drain(&mut self) {
        let matching = &mut self.matching;
        self.channels.poll(|peer, header, payload| {
            matching.events += 1;
            matching.handle(peer, header, payload);
            Flow::Continue
        });
    }

    /// The same on every transport.
    pub fn take_in_all(&mut self) {
        self.drain();
        self.attend_networks();
    }

    #[inline(always)]
    fn has_frames_due(&self) -> bool {
        !(self.matching.matched.is_empty() && self.matching.backlogged.is_empty())
            || self.matching.inboxes.have_work
    }

    #[inline(never)]
    fn do_chores(&mut self) -> bool {
        let mut moved = false;
        loop {
            let served = self.matching.inboxes.have_work && self.attend_services();
            let ended = self.matching.endings;
            moved |= served | self.answer_matched() | self.rescue_stalled_pulls() | self.flush();
            // A service may have been waiting for one of those operations.
            if !self.matching.inboxes.have_work || self.matching.endings == ended {
                break;
            }
        }
        self.matching.show_work();
        self.matching.events += u64::from(moved);
        self.matching.chores += u64::from(moved);
        moved
    }

    /// Sends what the call that is ending has made necessary.
    #[inline(always)]
    pub fn settle(&mut self) {
        if self.has_frames_due() {
            self.do_chores();
            // A thread that is asleep must take over what is left.
            self.matching.page.doorbell.ring_under_lock();
        }
    }
}
