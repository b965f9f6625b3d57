//! The root agent's surveys of all ranks: to find a deadlock, and to show how the job stands.
//!
//! Once every host is quiet, it asks twice for the ranks' counts. It is a deadlock if all are stalled both
//! times, no count has changed, the networks have delivered all frames, and the threads outside MPI have slept
//! throughout or may not call it. Then it asks for the scenes.

use std::time::{Duration, Instant};

use rankwire_job::answer::{Answer, Callers, Doubt, Threads};
use rankwire_job::bulletin::Question;

use super::message::{Reply, Standing};
use super::{stacks, table};
use crate::hosts::layout::Share;

/// Between two attempts. It grows while nothing changes.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// How long a standstill that may yet end lasts before the warning.
const WARNING_DELAY: Duration = Duration::from_secs(10);
/// Waiting for a connected job, or for a thread that works, is the ordinary life of many a program.
const WARNING_DELAY_FOR_WORK: Duration = Duration::from_secs(300);

pub enum Finding {
    /// Each has the table of ranks.
    Deadlock(String),
    Suspicion(Doubt, String),
    Status(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    FirstCount,
    SecondCount,
    Scenes,
    Status,
}

/// A rank's activity, and that of its other threads if they are asleep. One may act and end with no other trace.
type Count = (u64, Option<u64>);

pub struct Diagnosis {
    size: usize,
    /// Whether the tables of deadlocks name the hosts.
    is_spread: bool,
    question: Question,
    survey: Option<(Purpose, Vec<Reply>)>,
    next_purpose: Option<Purpose>,
    wants_status: bool,
    next_attempt: Instant,
    /// The ranks' counts, and since when they have been so.
    standstill: Option<(Vec<Option<Count>>, Instant)>,
    has_warned: bool,
    /// The hosts that the job goes on without.
    lost: Vec<Share>,
}

impl Diagnosis {
    pub fn new(size: usize, is_spread: bool) -> Diagnosis {
        let (question, survey, next_purpose, standstill) = Default::default();
        let next_attempt = Instant::now();
        Diagnosis {
            size,
            is_spread,
            question,
            survey,
            next_purpose,
            wants_status: false,
            next_attempt,
            standstill,
            has_warned: false,
            lost: Vec::new(),
        }
    }

    pub fn want_status(&mut self) {
        self.wants_status = true;
    }

    /// The survey under way would wait for that host, so it is given up.
    pub fn lose(&mut self, share: Share) {
        self.wants_status |= self.survey.take().is_some_and(|(purpose, _)| purpose == Purpose::Status);
        (self.next_purpose, self.standstill) = (None, None);
        self.lost.push(share);
    }

    /// The question to put to all ranks now, if any.
    pub fn next_question(&mut self, is_quiet: bool) -> Option<Question> {
        if self.survey.is_some() {
            return None;
        }
        let attempt = (is_quiet && Instant::now() >= self.next_attempt).then_some(Purpose::FirstCount);
        let status = std::mem::take(&mut self.wants_status).then_some(Purpose::Status);
        let purpose = status.or_else(|| self.next_purpose.take()).or(attempt)?;
        self.question = self.question.next(matches!(purpose, Purpose::Scenes | Purpose::Status));
        let ended = |share: &Share, rank| Reply { rank, host: share.host.clone(), standing: Standing::Ended };
        let lost = self.lost.iter().flat_map(|share| share.ranks().map(move |(rank, _)| ended(share, rank)));
        self.survey = Some((purpose, lost.collect()));
        Some(self.question)
    }

    pub fn hear(&mut self, question: Question, mut more: Vec<Reply>) -> Option<Finding> {
        more.retain(|reply| self.lost.iter().all(|share| share.host != reply.host));
        self.survey.as_mut().filter(|_| question == self.question)?.1.extend(more);
        let (purpose, mut replies) = self.survey.take_if(|(_, replies)| replies.len() >= self.size)?;
        replies.sort_by_key(|reply| reply.rank);
        if purpose == Purpose::Status {
            return Some(Finding::Status(table::status(&replies) + &stacks::tree(&replies)));
        }
        let (counts, now) = (counts_if_stalled(&replies), Instant::now());
        let is_unchanged =
            self.standstill.as_ref().is_some_and(|(before, _)| Some(before) == counts.as_ref());
        if !is_unchanged {
            self.standstill = counts.map(|counts| (counts, now));
        }
        let lasted = self.standstill.as_ref().map_or(Duration::ZERO, |(_, since)| now - *since);
        self.next_attempt = now + (lasted / 8).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        let doubt = doubt_in(&replies);
        let delay = if doubt >= Some(Doubt::BusyThreads) { WARNING_DELAY_FOR_WORK } else { WARNING_DELAY };
        let is_worth_telling = doubt.is_none() || !self.has_warned && lasted >= delay;
        match purpose {
            Purpose::Scenes if is_unchanged && is_worth_telling => {
                let table = table::waits(&replies, self.is_spread);
                self.has_warned = true;
                return Some(match doubt {
                    None => Finding::Deadlock(table),
                    Some(doubt) => Finding::Suspicion(doubt, table),
                });
            }
            _ if is_unchanged => self.next_purpose = is_worth_telling.then_some(Purpose::Scenes),
            Purpose::FirstCount if self.standstill.is_some() => {
                self.next_purpose = Some(Purpose::SecondCount)
            }
            _ => {}
        }
        None
    }
}

/// Gives a rank's threads outside MPI, as far as they could end the standstill.
fn helpers(replies: &[Reply]) -> impl Fn(&Answer) -> Threads {
    let mut answers = replies.iter().filter_map(|reply| reply.standing.answer());
    let has_sessions = answers.any(|answer| answer.callers == Callers::Sessions);
    move |answer| {
        if answer.callers == Callers::One && !has_sessions { Threads::Asleep(0) } else { answer.threads }
    }
}

/// Each rank's count, or `None` for one that has ended. There are none unless all others are stalled.
fn counts_if_stalled(replies: &[Reply]) -> Option<Vec<Option<Count>>> {
    let helpers = helpers(replies);
    let count = |reply: &Reply| match &reply.standing {
        Standing::InMpi(answer) if answer.is_stalled => match helpers(answer) {
            Threads::Asleep(count) => Some(Some((answer.activity, Some(count)))),
            Threads::Waiting | Threads::Busy => Some(Some((answer.activity, None))),
            Threads::MainIsAwake => None,
        },
        Standing::Ended => Some(None),
        _ => None,
    };
    replies.iter().map(count).collect::<Option<Vec<_>>>().filter(|counts| counts.iter().any(Option::is_some))
}

fn doubt_in(replies: &[Reply]) -> Option<Doubt> {
    let (answers, helpers) = (replies.iter().filter_map(|reply| reply.standing.answer()), helpers(replies));
    let in_flight = answers.clone().map(|answer| answer.frames_owed).sum::<i64>() != 0;
    let of_threads = |answer| match helpers(answer) {
        Threads::Asleep(_) => None,
        Threads::Waiting => Some(Doubt::Threads),
        Threads::Busy | Threads::MainIsAwake => Some(Doubt::BusyThreads),
    };
    let doubts = answers.filter_map(|answer| answer.doubt.max(of_threads(answer)));
    doubts.chain(in_flight.then_some(Doubt::InFlight)).max()
}

/// It ends a sentence.
pub fn explain(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::Threads | Doubt::BusyThreads => "a rank has other threads that may wake",
        Doubt::Debugger => "a debugger is attached",
        Doubt::Alarm => "a rank has set a timer",
        Doubt::OwnRequest => "the program has generalised requests",
        Doubt::InFlight => "data may be on its way",
        Doubt::OtherJobs => "another job is connected",
    }
}
