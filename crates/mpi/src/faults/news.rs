//! What ranks tell each other of faults, and how it is written in a notice.

use rankwire_engine::{Envelope, Label, Notice};

use crate::comm_core::Route;
use crate::signature::Signature;
use crate::{Error, error};

/// How much of a communicator is closed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    Revoked,
    /// A death has left the members out of step in their collectives.
    Collectives,
}

#[derive(Clone, Copy)]
pub(crate) struct Vote {
    /// One for each side of an inter-communicator.
    pub flags: [u32; 2],
    pub proposal: Route,
    /// How many of the job's deaths are known, and how many of the members' are acknowledged.
    pub deaths: u32,
    pub acknowledged: u32,
}

impl Vote {
    pub fn with(self, other: &Vote) -> Vote {
        Vote {
            flags: [0, 1].map(|side| self.flags[side] & other.flags[side]),
            proposal: self.proposal.max(other.proposal),
            deaths: self.deaths.max(other.deaths),
            acknowledged: self.acknowledged.min(other.acknowledged),
        }
    }
}

/// A vote or a decision, in that agreement of a communicator.
#[derive(Clone, Copy)]
pub(crate) struct Ballot {
    pub route: Route,
    pub number: i32,
    pub vote: Vote,
}

/// Why a collective is given up.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    /// Two ranks, and what each is in.
    Mismatch([(u32, Signature); 2]),
    Death,
}

impl Cause {
    pub fn error(&self) -> Error {
        match *self {
            Cause::Death => error!(ProcFailed, "a member of the communicator has failed"),
            Cause::Mismatch(sides) => Signature::mismatch(sides),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum News {
    Closed(Route, Scope),
    Abandoned { context: u64, tag: i32, cause: Cause },
    Vote(Ballot),
    Decision(Ballot),
}

fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn split(word: u64) -> [u32; 2] {
    [(word >> 32) as u32, word as u32]
}

impl From<News> for Notice {
    fn from(news: News) -> Notice {
        let of_ballot = |kind, Ballot { route, number, vote }| {
            let Vote { flags: [first, second], proposal, deaths, acknowledged } = vote;
            (kind, route.0, number, [join(first, second), proposal.0, join(deaths, acknowledged)])
        };
        let (kind, context, tag, words) = match news {
            News::Closed(route, Scope::Revoked) => (0, route.0, 0, [0; 3]),
            News::Closed(route, Scope::Collectives) => (1, route.0, 0, [0; 3]),
            News::Abandoned { context, tag, cause: Cause::Death } => (2, context, tag, [0; 3]),
            News::Abandoned { context, tag, cause: Cause::Mismatch(sides) } => {
                let [one, other] = sides.map(|(rank, signature)| join(rank, signature.0));
                (3, context, tag, [one, other, 0])
            }
            News::Vote(ballot) => of_ballot(4, ballot),
            News::Decision(ballot) => of_ballot(5, ballot),
        };
        Notice { label: Label { envelope: Envelope { context, source: 0, tag }, signature: kind }, words }
    }
}

impl News {
    pub fn from_notice(Notice { label, words }: Notice) -> Option<News> {
        let (Envelope { context, tag, .. }, [deaths, acknowledged]) = (label.envelope, split(words[2]));
        let vote = Vote { flags: split(words[0]), proposal: Route(words[1]), deaths, acknowledged };
        let (route, sides) = (Route::of(context), [words[0], words[1]].map(split));
        Some(match label.signature {
            0 => News::Closed(route, Scope::Revoked),
            1 => News::Closed(route, Scope::Collectives),
            2 => News::Abandoned { context, tag, cause: Cause::Death },
            3 => {
                let cause = Cause::Mismatch(sides.map(|[rank, signature]| (rank, Signature(signature))));
                News::Abandoned { context, tag, cause }
            }
            4 => News::Vote(Ballot { route, number: tag, vote }),
            5 => News::Decision(Ballot { route, number: tag, vote }),
            _ => return None,
        })
    }
}
