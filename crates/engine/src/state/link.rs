//! What a lane knows of one peer, whatever the transport.

use std::collections::VecDeque;
use std::sync::Arc;

use rankwire_transport::network::{Landing, Words};
use rustc_hash::FxHashSet;

use super::credit::{Credit, Loan, Pool};
use super::limits::Limits;
use super::parked::Parked;
use crate::frame::{Frame, Label, Shortfall, Want};
use crate::slab::Id;

pub struct Link {
    /// What we may still send to the peer.
    pub credit: Credit,
    /// Bytes of credit that we have not yet returned to the peer.
    pub owed: usize,
    /// We return them once they are more than this.
    pub due: usize,
    pub backlog: Option<Box<Backlog>>,
    pub assembly: Option<Assembly>,
    /// How many of the peer's messages wait here for a receive.
    pub held: usize,
    /// The credit that we have given the peer beyond its window.
    pub loan: Loan,
    pub parked: Option<Box<Parked>>,
    pub starvation: Option<Box<Starvation>>,
}

impl Link {
    pub(super) fn new(limits: &Limits, pool: &Arc<Pool>) -> Link {
        Link {
            credit: Credit(limits.window),
            owed: 0,
            due: limits.window / 4,
            backlog: None,
            assembly: None,
            held: 0,
            loan: Loan::new(pool),
            parked: None,
            starvation: None,
        }
    }

    /// Takes over from the link before a checkpoint. Both sides keep their credit if the terms are the same.
    pub(super) fn succeed(&mut self, mut old: Link, has_same_terms: bool) {
        let credit = old.parked.as_mut().map_or(&mut old.credit, |parked| parked.expect_credit());
        if has_same_terms {
            (self.owed, self.due) = (old.owed, old.due);
            self.loan.overdraw(old.loan.bytes());
        } else {
            *credit = self.credit;
        }
        (self.credit, self.held, self.parked) = (old.credit, old.held, old.parked);
    }
}

/// Where the remaining frames of the peer's eager message go.
#[derive(Clone, Copy)]
pub enum Assembly {
    Receive {
        receive: Id,
        arrived: usize,
    },
    Message(Id),
    /// So many bytes are of no use.
    Waste(usize),
}

/// The peer lacks credit, and we have none to lend.
pub struct Starvation {
    pub shortfall: Shortfall,
    /// The wants that it has not answered yet.
    pub asked: FxHashSet<Want>,
}

/// A frame that must keep its place among the envelopes.
pub enum Ordered {
    Control(Frame, Words),
    /// `sent` is `None` until the frame with the envelope has gone.
    Eager {
        send: Id,
        label: Label,
        sent: Option<usize>,
    },
}

/// The data of a rendezvous whose CTS has come.
#[derive(Clone, Copy)]
pub struct Stream {
    pub send: Id,
    pub receive: Id,
    pub landing: Landing,
    pub sent: usize,
    pub len: usize,
    /// What must follow its last chunk, once that has gone.
    pub ending: Option<Frame>,
}

/// What waits for room in the channel to the peer.
#[derive(Default)]
pub struct Backlog {
    pub ordered: VecDeque<Ordered>,
    /// These give way, so that a long transfer holds up no envelope and no answer.
    pub streams: VecDeque<Stream>,
}

impl Backlog {
    pub fn has_only_control_frames(&self) -> bool {
        self.streams.is_empty() && self.ordered.iter().all(|frame| matches!(frame, Ordered::Control(..)))
    }
}
