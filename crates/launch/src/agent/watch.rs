//! An agent's look at its own ranks: whether all are stalled, and what they answer to a question.

use std::time::{Duration, Instant};

use rankwire_job::answer::Answer;
use rankwire_job::bulletin::Question;
use rankwire_job::control::Control;
use rankwire_sys::remote::RemoteMemory;

use super::locator::Locator;
use super::message::{Reply, Stack, Standing};
use super::ranks::Ranks;

const TICK: Duration = Duration::from_millis(500);
/// Ranks cannot wake the agent, so it looks this often while it waits for answers.
const GLANCE: Duration = Duration::from_millis(5);
/// A rank that does not call MPI for this long is taken to be computing.
const PATIENCE: Duration = Duration::from_millis(300);
/// One that is stalled is going to answer, once it gets a core.
const PATIENCE_WITH_THE_STALLED: Duration = Duration::from_secs(4);
/// After this long the replies go without the calls that are still to be found in the debug information.
pub const LONGEST_INQUIRY: Duration = Duration::from_secs(10);

pub struct Watch {
    looks_for_deadlocks: bool,
    next_tick: Instant,
    /// If all ranks were stalled at the last tick, how many stalls had ended.
    stalls_ended: Option<u64>,
    pub is_quiet: bool,
    inquiry: Option<Inquiry>,
}

struct Inquiry {
    question: Question,
    asked: Instant,
    /// The places of the ranks that have not answered.
    awaited: Vec<usize>,
    /// There is one if the question is for scenes.
    locator: Option<Locator>,
}

impl Watch {
    pub fn new(looks_for_deadlocks: bool) -> Watch {
        Watch {
            looks_for_deadlocks,
            next_tick: Instant::now() + TICK,
            stalls_ended: None,
            is_quiet: false,
            inquiry: None,
        }
    }

    pub fn next_look(&self) -> Instant {
        self.inquiry.as_ref().map_or(self.next_tick, |_| Instant::now() + GLANCE)
    }

    /// The host is quiet if every rank has been in one stall since the last tick. That costs the ranks nothing.
    /// Returns whether it was time for one.
    pub fn tick(&mut self, control: Option<&Control>, ranks: &Ranks) -> bool {
        if Instant::now() < self.next_tick {
            return false;
        }
        self.next_tick = Instant::now() + TICK;
        let stalls = |place: usize| control.map(|control| control.pages()[place].stalls());
        let ended =
            |place| stalls(place).filter(|&(stalled, _)| stalled > 0).map(|(_, ended)| u64::from(ended));
        let now: Option<u64> = ranks.running_places().map(ended).sum();
        self.is_quiet = self.looks_for_deadlocks && now.is_some() && self.stalls_ended == now;
        self.stalls_ended = now;
        true
    }

    pub fn ask(&mut self, question: Question, control: Option<&Control>) {
        if let Some(control) = control {
            control.bulletin().ask(question);
            let awaited = (0..control.pages().len()).collect();
            let locator = question.wants_scenes().then(Locator::start);
            self.inquiry = Some(Inquiry { question, asked: Instant::now(), awaited, locator });
        }
    }

    /// The replies that are new. There is one for each rank in the end.
    pub fn collect(&mut self, control: Option<&Control>, ranks: &Ranks) -> Option<(Question, Vec<Reply>)> {
        let (control, Inquiry { question, asked, awaited, locator }) = (control?, self.inquiry.as_mut()?);
        let (question, bulletin, mut replies) = (*question, control.bulletin(), Vec::new());
        let running: std::collections::HashSet<usize> = ranks.running_places().collect();
        let reply =
            |place, standing| Reply { rank: ranks.number_of(place), host: ranks.host.clone(), standing };
        awaited.retain(|&place| {
            let page = &control.pages()[place];
            let process = || page.remote_memory().map(RemoteMemory::pid);
            let standing = match bulletin.answer_of(place, question).and_then(|bytes| Answer::decode(&bytes))
            {
                _ if !running.contains(&place) => Standing::Ended,
                Some(answer) => Standing::InMpi(answer),
                None if asked.elapsed() < PATIENCE => return true,
                None if page.is_stopped() => Standing::Stopped,
                None if page.stalls().0 == 0 => Standing::Outside(
                    locator.as_ref().and(process()).map(|process| Stack { process, frames: Vec::new() }),
                ),
                None if asked.elapsed() < PATIENCE_WITH_THE_STALLED => return true,
                None => Standing::Busy,
            };
            match locator {
                Some(locator) if matches!(standing, Standing::InMpi(_) | Standing::Outside(_)) => {
                    locator.add(place, standing, process())
                }
                _ => replies.push(reply(place, standing)),
            }
            false
        });
        let located = locator.iter_mut().flat_map(|locator| locator.take(asked.elapsed() > LONGEST_INQUIRY));
        replies.extend(located.map(|(place, standing)| reply(place, standing)));
        self.inquiry.take_if(|it| it.awaited.is_empty() && it.locator.as_ref().is_none_or(Locator::is_idle));
        (!replies.is_empty()).then_some((question, replies))
    }
}
