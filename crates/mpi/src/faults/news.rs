//! What ranks tell each other of faults, and how it is written in a notice.

use rankwire_engine::{Envelope, Label, Notice};

use super::Scope;
use super::agreement::{Ballot, Vote};
use crate::coll::Signature;
use crate::comm::Route;
use crate::{Error, error};

/// Why a collective is given up.
#[derive(Clone, Copy)]
pub(crate) enum Mismatch {
    /// Two ranks, and what each is in.
    Mismatch([(u32, Signature); 2]),
    Death,
}

impl Mismatch {
    pub fn error(&self) -> Error {
        match *self {
            Mismatch::Death => error!(ProcFailed, "a member of the communicator has failed"),
            Mismatch::Mismatch(sides) => Signature::mismatch(sides),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum News {
    Closed(Route, Scope),
    Abandoned { context: u64, tag: i32, discord: Mismatch },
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
            News::Abandoned { context, tag, discord: Mismatch::Death } => (2, context, tag, [0; 3]),
            News::Abandoned { context, tag, discord: Mismatch::Mismatch(sides) } => {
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
            2 => News::Abandoned { context, tag, discord: Mismatch::Death },
            3 => {
                let discord = Mismatch::Mismatch(sides.map(|[rank, signature]| (rank, Signature(signature))));
                News::Abandoned { context, tag, discord }
            }
            4 => News::Vote(Ballot { route, number: tag, vote }),
            5 => News::Decision(Ballot { route, number: tag, vote }),
            _ => return None,
        })
    }
}
