//! This rank's part in finding deadlocks: which threads are stalled, and the answer to the agent's question.
//!
//! A thread is stalled from its first sleep in a wait to the end of that wait. The rank answers that it is
//! stalled only once each such thread has seen the question, looked for work in vain, and is about to
//! sleep again. If all ranks give that answer twice with the same counts, then nothing was sent between
//! the two, and the second look has taken in all that was in shared memory before.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rankwire_job::answer::{Answer, Doubt, Need, Scene, Threads};
use rankwire_job::bulletin::Question;
use rankwire_sys::mutex::lock;
use rankwire_sys::process;

use crate::engine::{Engine, Lane};
use crate::protocol::{Activity, Focus};
use crate::site::{RollCall, Site};

/// The needs that a scene lists.
const NEEDS: usize = 3;

pub(crate) struct Stall {
    engine: &'static Engine,
    /// The one whose page counts it.
    pub site: &'static Site,
    pub since: Instant,
    has_seen: Question,
}

impl Drop for Stall {
    fn drop(&mut self) {
        self.site.page.end_stall();
    }
}

impl Stall {
    pub fn begin(engine: &'static Engine) -> Stall {
        let site = engine.site();
        site.page.begin_stall();
        Stall { engine, site, since: Instant::now(), has_seen: Question::default() }
    }

    /// The thread has found no work since it read the question.
    pub fn report(&mut self, question: Question, lane: &Lane, focus: impl FnOnce() -> Focus) {
        if std::mem::replace(&mut self.has_seen, question) == question {
            return;
        }
        let (engine, line) = (self.engine, self.engine.script_line(question));
        let Some(mut roll) = engine.roll_call(question) else { return };
        roll.present.push(process::this_thread());
        roll.scenes
            .extend(question.wants_scenes().then(|| engine.scene(lane, focus(), line, self.since.elapsed())));
        let (stalled, ended) = self.site.page.stalls();
        if roll.present.len() >= stalled as usize {
            // A thread that has spoken may have moved on since.
            let is_stalled = ended == roll.stalls_ended;
            engine.answer(&mut roll, is_stalled);
        }
    }
}

impl Engine {
    /// `None` if the question needs no more answer.
    fn roll_call(&self, question: Question) -> Option<std::sync::MutexGuard<'_, RollCall>> {
        let mut roll = lock(&self.site().roll_call);
        if question != self.bulletin().question() {
            return None;
        }
        if roll.question != question {
            *roll = RollCall { question, stalls_ended: self.site().page.stalls().1, ..RollCall::default() };
        }
        (!roll.is_answered && question != Question::default()).then_some(roll)
    }

    /// Stalled threads answer for themselves.
    pub(crate) fn answer_unless_stalled(&'static self) {
        let question = self.bulletin().question();
        let is_ours = || self.site().page.stalls().0 == 0;
        let line = is_ours().then(|| self.script_line(question)).flatten();
        if let Some(mut roll) = self.roll_call(question).filter(|_| is_ours()) {
            roll.scenes.extend(
                question.wants_scenes().then(|| self.scene(self.lane(0), Focus::All, line, Duration::ZERO)),
            );
            self.answer(&mut roll, false);
        }
    }

    /// Whether no other thread has used MPI. It would have taken the locks' bias away.
    fn is_alone(&self) -> bool {
        self.open_lanes().all(|lane| lane.state.favours_us())
    }

    /// Another thread could hold the interpreter's lock in a call that cannot end without ours.
    fn script_line(&self, question: Question) -> Option<String> {
        let is_wanted = question.wants_scenes() && self.roll_call(question).is_some() && self.is_alone();
        self.attendant.get().filter(|_| is_wanted)?.script_line()
    }

    fn scene(&self, lane: &Lane, focus: Focus, source: Option<String>, waited: Duration) -> Scene {
        let Some(attendant) = self.attendant.get() else { return Scene::default() };
        let operations = |lane: &Lane| lane.state.lock().matching.awaited(focus);
        let awaited = match focus {
            Focus::All => {
                self.open_lanes().flat_map(|lane| [lane.tasks.waits(), operations(lane)].concat()).collect()
            }
            _ => operations(lane),
        };
        let mut needs =
            awaited.into_iter().filter_map(|pending| Some((pending, attendant.describe(pending)?)));
        let with_origin = |(pending, need)| Need { origin: attendant.origin(pending), ..need };
        let (stack, first) = (attendant.stack(), needs.by_ref().take(NEEDS).map(with_origin).collect());
        Scene { stack, call: None, source, waited, needs: first, more_needs: needs.count() }
    }

    fn answer(&self, roll: &mut RollCall, is_stalled: bool) {
        let (mut activity, counters) = (Activity::default(), self.counters());
        self.open_lanes().for_each(|lane| lane.state.lock().add_activity(&mut activity));
        activity.events += self.open_lanes().map(|lane| lane.tasks.steps()).sum::<u64>();
        let answer = Answer {
            is_stalled,
            activity: activity.events + u64::from(self.site().page.stalls().1),
            frames_owed: activity.frames_owed,
            doubt: is_stalled.then(|| self.doubt(activity)).flatten(),
            callers: self.threads.callers(self.is_alone()),
            threads: if is_stalled { self.threads.besides(&roll.present) } else { Threads::Busy },
            posted: counters.posted,
            unexpected: counters.unexpected,
            backlog: counters.backlog,
            scenes: std::mem::take(&mut roll.scenes),
        };
        self.bulletin().answer(self.site().slot, roll.question, &answer.encode());
        roll.is_answered = true;
    }

    fn doubt(&self, activity: Activity) -> Option<Doubt> {
        let doubts = [
            (self.directory.knows_others(), Doubt::OtherJobs),
            (process::has_debugger("self"), Doubt::Debugger),
            (process::awaits_alarm(), Doubt::Alarm),
            (self.has_own_requests.load(Ordering::Relaxed), Doubt::OwnRequest),
            (activity.is_in_flight, Doubt::InFlight),
        ];
        doubts.into_iter().find_map(|(holds, doubt)| holds.then_some(doubt))
    }

    /// The program has requests that no message completes, so no deadlock is ever certain.
    pub fn expect_own_requests(&self) {
        self.has_own_requests.store(true, Ordering::Relaxed);
    }
}
