//! Attending to news: the agent's requests, the ends of ranks, and notices from peers.

use std::sync::atomic::Ordering;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rankwire_job::answer::{Frames, Need};
use rankwire_job::bulletin::{Bulletin, End};
use rankwire_transport::Peer;

use crate::engine::Engine;
use crate::frame::{Label, Notice};
use crate::handle::Lane;
use crate::lane::Pending;

/// The layer above, which knows what contexts stand for. No lane's lock is held when it is called.
pub trait Attendant: Sync {
    fn hear(&self, lane: &'static Lane, from: Peer, notice: Notice);

    /// If the rank has failed, the engine has failed the operations with it.
    fn note_end(&self, end: End);

    /// `None` for what the program never waits for.
    fn describe(&self, pending: Pending) -> Option<Need>;

    /// This thread's stack, innermost first.
    fn stack(&self) -> Vec<Frames>;
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Engine {
    /// News waits until there is one.
    pub fn set_attendant(&self, attendant: &'static dyn Attendant) {
        self.attendant.get_or_init(|| attendant);
        self.site().page.bring_news();
    }

    pub fn bulletin(&self) -> &Bulletin {
        &self.site().bulletin
    }

    #[inline(always)]
    pub fn attend(&'static self) {
        if self.site().page.take_news() {
            self.catch_up();
        }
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
                if end.has_failed { state.bury(end.rank) } else { state.take_in_all() }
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
            let notices = std::mem::take(&mut lane.state.lock().books.notices);
            notices.into_iter().for_each(|(from, notice)| attendant.hear(lane, from, notice));
        }
    }

    /// It changes before a thread sleeps, and after news. A wait that progress may never end then looks why.
    #[inline(always)]
    pub fn reviews(&self) -> u32 {
        self.reviews.load(Ordering::Acquire)
    }

    pub(crate) fn call_for_review(&self) {
        // Releases the news to the acquire in `reviews`.
        self.reviews.fetch_add(1, Ordering::Release);
    }

    /// The messages that have come and not been received, and the number of requests that were never completed.
    pub fn leftovers(&self) -> (Vec<(Peer, Label)>, usize) {
        let (mut messages, mut requests) = (Vec::new(), 0);
        for lane in self.open_lanes() {
            let mut state = lane.state.lock();
            state.take_in_all();
            messages.extend(state.books.unreceived());
            requests += state.books.forgotten();
        }
        (messages, requests)
    }
}
