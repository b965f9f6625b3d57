//! What an agent tells its ranks while they run, and what they answer. It is part of the control file.

use std::sync::Arc;
use std::time::Duration;

use crate::page::Page;
use rankwire_sys::memory::{Mapping, Shareable, View};
use rankwire_sys::sync::{AtomicU32, AtomicU64, Ordering};
use rankwire_sys::waiters::{Waiter, Waiters};

/// The most ranks whose ends can be told. Only the entries in use take memory.
pub const MOST_ENDS: usize = if cfg!(loom) { 2 } else { 1 << 20 };
pub const LONGEST_ANSWER: usize = if cfg!(loom) { 8 } else { 4088 };

const SURVIVES_DEATHS: u32 = 1;
const IS_WATCHED: u32 = 2;
const HAS_WARNED: u32 = 4;

#[cfg_attr(loom, derive(Default))]
#[cfg_attr(not(loom), repr(C, align(4096)))]
struct Notices {
    flags: AtomicU32,
    question: AtomicU32,
    sleepers: Waiters,
    /// In seconds.
    loss_delay: AtomicU32,
    ends_told: AtomicU32,
    /// Each is a rank, above a bit that says whether it failed.
    ends: [AtomicU32; MOST_ENDS],
}

#[cfg_attr(loom, derive(Default))]
#[cfg_attr(not(loom), repr(C, align(4096)))]
struct Answer {
    question: AtomicU32,
    len: AtomicU32,
    words: [AtomicU64; LONGEST_ANSWER / 8],
}

// SAFETY: atomic integers only.
unsafe impl Shareable for Notices {}
// SAFETY: atomic integers only.
unsafe impl Shareable for Answer {}

/// A rank of the job has ended. All hosts tell these in one order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct End {
    pub rank: u32,
    /// It had not finalised.
    pub has_failed: bool,
}

/// A number that differs from the last. Zero is no question.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Question(pub u32);

impl Question {
    pub fn next(self, wants_scenes: bool) -> Question {
        Question((self.0 | 1).checked_add(1).unwrap_or(2) | u32::from(wants_scenes))
    }

    /// Whether ranks are to say where they are and what they wait for, which is slow.
    pub fn wants_scenes(self) -> bool {
        self.0 & 1 != 0
    }
}

#[derive(Clone)]
pub struct Bulletin {
    notices: View<Notices>,
    answers: View<[Answer]>,
    pages: View<[Page]>,
}

impl Bulletin {
    pub(crate) fn len(ranks: usize) -> usize {
        size_of::<Notices>() + ranks * size_of::<Answer>()
    }

    pub(crate) fn at(mapping: &Arc<Mapping>, offset: usize, pages: View<[Page]>) -> Bulletin {
        let answers = mapping.slice(offset + size_of::<Notices>(), pages.len());
        Bulletin { notices: mapping.view(offset), answers, pages }
    }

    /// Counts a thread of this host that sleeps until it is rung, and so cannot notice that a peer has left MPI.
    pub fn sleeper(&self) -> Waiter<'_> {
        self.notices.sleepers.enter()
    }

    pub fn has_sleepers(&self) -> bool {
        self.notices.sleepers.are_any()
    }

    /// The agent calls it before it starts the ranks.
    pub fn set_terms(&self, survives_deaths: bool, is_watched: bool) {
        let flags = u32::from(survives_deaths) * SURVIVES_DEATHS + u32::from(is_watched) * IS_WATCHED;
        self.notices.flags.store(flags, Ordering::Relaxed);
    }

    /// Whether the job goes on when a rank dies. Only then are ends told.
    pub fn survives_deaths(&self) -> bool {
        self.notices.flags.load(Ordering::Relaxed) & SURVIVES_DEATHS != 0
    }

    /// The agent calls it before it starts the ranks.
    pub fn set_loss_delay(&self, delay: Duration) {
        self.notices.loss_delay.store(delay.as_secs().try_into().unwrap_or(u32::MAX), Ordering::Relaxed);
    }

    /// How long it may take until the ranks of a silent host are told to have ended.
    pub fn loss_delay(&self) -> Duration {
        Duration::from_secs(self.notices.loss_delay.load(Ordering::Relaxed).into())
    }

    /// Whether the job's errors go to a terminal.
    pub fn is_watched(&self) -> bool {
        self.notices.flags.load(Ordering::Relaxed) & IS_WATCHED != 0
    }

    /// True for the host's first caller only.
    pub fn claim_warning(&self) -> bool {
        self.notices.flags.fetch_or(HAS_WARNED, Ordering::Relaxed) & HAS_WARNED == 0
    }

    pub fn tell_end(&self, End { rank, has_failed }: End) {
        let told = self.notices.ends_told.load(Ordering::Relaxed);
        self.notices.ends[told as usize].store(rank << 1 | u32::from(has_failed), Ordering::Relaxed);
        // Releases the entry to the acquire in `ends`.
        self.notices.ends_told.store(told + 1, Ordering::Release);
        self.pages.iter().for_each(Page::bring_news);
    }

    pub fn ends(&self) -> impl Iterator<Item = End> {
        let told = &self.notices.ends[..self.notices.ends_told.load(Ordering::Acquire) as usize];
        let words = told.iter().map(|word| word.load(Ordering::Relaxed));
        words.map(|word| End { rank: word >> 1, has_failed: word & 1 != 0 })
    }

    pub fn ask(&self, question: Question) {
        // Releases what the ranks had sent when they last answered to the acquire in `question`.
        self.notices.question.store(question.0, Ordering::Release);
        self.pages.iter().for_each(Page::bring_news);
    }

    pub fn question(&self) -> Question {
        Question(self.notices.question.load(Ordering::Acquire))
    }

    /// A rank answers each question once, in at most [`LONGEST_ANSWER`] bytes.
    pub fn answer(&self, place: usize, question: Question, bytes: &[u8]) {
        let answer = &self.answers[place];
        for (word, piece) in answer.words.iter().zip(bytes.chunks(8)) {
            let mut padded = [0; 8];
            padded[..piece.len()].copy_from_slice(piece);
            word.store(u64::from_ne_bytes(padded), Ordering::Relaxed);
        }
        answer.len.store(bytes.len() as u32, Ordering::Relaxed);
        // Releases the bytes to the acquire in `answer_of`.
        answer.question.store(question.0, Ordering::Release);
    }

    pub fn answer_of(&self, place: usize, question: Question) -> Option<Vec<u8>> {
        let answer =
            Some(&self.answers[place]).filter(|it| it.question.load(Ordering::Acquire) == question.0)?;
        let bytes = answer.words.iter().flat_map(|word| word.load(Ordering::Relaxed).to_ne_bytes());
        Some(bytes.take(answer.len.load(Ordering::Relaxed) as usize).collect())
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use loom::thread;
    use rankwire_sys::sync::{UnsafeCell, check_model, race};

    use super::*;

    fn bulletin() -> Bulletin {
        Bulletin {
            notices: Box::<Notices>::default().into(),
            answers: Box::<[_]>::from([Answer::default()]).into(),
            pages: Box::<[_]>::from([Page::default()]).into(),
        }
    }

    /// News that is lost shows as a deadlock.
    #[test]
    fn a_sleeping_rank_hears_of_each_end_in_order() {
        check_model(|| {
            let (rank, ends) = (bulletin(), [3, 5].map(|rank| End { rank, has_failed: rank == 5 }));
            let agent = rank.clone();
            let thread = thread::spawn(move || ends.into_iter().for_each(|end| agent.tell_end(end)));
            let page = &rank.pages[0];
            page.doorbell.sleep_until(false, || {
                let heard = if page.take_news() { rank.ends().collect() } else { Vec::new() };
                assert!(ends.starts_with(&heard));
                heard == ends
            });
            thread.join().unwrap();
        });
    }

    #[test]
    fn an_answer_is_whole_and_belongs_to_its_question() {
        check_model(|| {
            let (rank, old) = (bulletin(), Question::default().next(false));
            let (agent, new) = (rank.clone(), old.next(true));
            rank.answer(0, old, b"earlier");
            let thread = thread::spawn(move || {
                agent.ask(new);
                agent.answer_of(0, new)
            });
            let page = &rank.pages[0];
            page.doorbell.sleep_until(false, || page.take_news());
            assert_eq!(rank.question(), new);
            rank.answer(0, new, b"now");
            assert!(thread.join().unwrap().is_none_or(|answer| answer == b"now"));
        });
    }

    /// A bulletin, and what one side does before it tells the other.
    struct Host(Bulletin, UnsafeCell<()>);

    impl Default for Host {
        fn default() -> Host {
            Host(bulletin(), UnsafeCell::default())
        }
    }

    /// With no doorbell, whose fences could stand in for the bulletin's own orderings.
    #[test]
    fn an_end_is_told_whole() {
        const END: End = End { rank: 3, has_failed: true };
        race(
            |Host(agent, _)| agent.tell_end(END),
            |Host(rank, _)| rank.ends().next(),
            |(), end| end.is_none_or(|end| end == END),
        );
    }

    #[test]
    fn a_question_comes_after_all_that_the_agent_has_seen() {
        race(
            |Host(agent, frames)| {
                frames.with_mut(|_| ());
                agent.ask(Question(2));
            },
            |Host(rank, frames)| (rank.question() == Question(2)).then(|| frames.with(|_| ())),
            |(), _| true,
        );
    }

    #[test]
    fn a_rank_with_new_work_sees_a_sleeper_or_is_seen_by_it() {
        race(
            |Host(host, _)| {
                host.pages[0].presence.begin_work(0);
                host.has_sleepers()
            },
            |Host(host, _)| {
                std::mem::forget(host.sleeper());
                host.pages[0].presence.has_work(0)
            },
            |rings_own_bell, is_summoned| rings_own_bell || is_summoned,
        );
    }
}
