//! Attending to news: the agent's requests, the ends of ranks, and notices from peers.

use std::sync::atomic::Ordering;

use rankwire_job::bulletin::Bulletin;
use rankwire_sys::mutex::lock;
use rankwire_transport::Peer;

use crate::counters::Counters;
use crate::engine::{Attendant, Engine};
use crate::frame::Label;

impl Engine {
    /// News waits until there is one.
    pub fn set_attendant(&self, attendant: &'static dyn Attendant) {
        self.attendant.get_or_init(|| attendant);
        self.site().page.bring_news();
    }

    pub fn bulletin(&self) -> &Bulletin {
        &self.site().bulletin
    }

    /// Returns whether there was any news.
    #[inline(always)]
    pub fn attend(&'static self) -> bool {
        let has_news = self.site().page.take_news();
        if has_news {
            self.catch_up();
        }
        has_news
    }

    /// Returns once all news so far has been attended to, by this thread or another.
    #[cold]
    pub fn catch_up(&'static self) {
        self.site().page.flush_if_asked();
        let Some(attendant) = self.attendant.get() else { return };
        // It also keeps two threads from telling the attendant things out of order.
        let mut ends_seen = lock(&self.ends_seen);
        for end in self.bulletin().ends().skip(*ends_seen) {
            for lane in self.open_lanes() {
                let mut state = lane.state.lock();
                if end.has_failed { state.mark_failed(end.rank) } else { state.take_in_all() }
            }
            // Its last words come before its end.
            self.pass_on_notices(*attendant);
            attendant.note_end(end);
            *ends_seen += 1;
        }
        self.pass_on_notices(*attendant);
        drop(ends_seen);
        self.call_for_review();
        self.wake_threads();
        self.answer_unless_stalled();
    }

    fn pass_on_notices(&'static self, attendant: &dyn Attendant) {
        for lane in self.open_lanes() {
            let notices = std::mem::take(&mut lane.state.lock().matching.notices);
            notices.into_iter().for_each(|(from, notice)| attendant.hear(lane, from, notice));
        }
    }

    /// It changes after news, before a thread sleeps, and now and then while one polls. All tasks are woken then, and a
    /// wait that progress may never end looks why.
    #[inline(always)]
    pub fn reviews(&self) -> u32 {
        self.reviews.load(Ordering::Acquire)
    }

    pub fn call_for_review(&self) {
        // Releases the news to the acquire in `reviews`.
        self.reviews.fetch_add(1, Ordering::Release);
        self.open_lanes().for_each(|lane| lane.tasks.wake_all());
    }

    /// The sums over all lanes.
    pub fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        self.open_lanes().for_each(|lane| lane.state.lock().matching.add_to(&mut counters));
        counters
    }

    /// The messages that have come and not been received, and the number of requests that were never completed.
    pub fn leftovers(&self) -> (Vec<(Peer, Label)>, usize) {
        let (mut messages, mut requests) = (Vec::new(), 0);
        for lane in self.open_lanes() {
            let mut state = lane.state.lock();
            state.take_in_all();
            messages.extend(state.matching.unreceived());
            requests += state.matching.forgotten();
        }
        (messages, requests)
    }
}
