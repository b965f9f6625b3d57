//! What an origin has gathered for one target, and has under way with it.

use std::collections::VecDeque;

use rankwire_datatype::Buffer;
use rankwire_engine::{Operation, Outcome};
use rankwire_tuning::fixed::window::{MOST_TRANSFERS, SPARE_BATCHES};

use super::wire::{Part, mark};
use crate::rma::word::value_of;
use crate::status::failure;
use crate::{Error, Result, error};

/// What a command expects in the reply.
pub enum Fetch {
    /// Those bytes of a buffer, from that displacement.
    Data {
        into: Buffer,
        position: usize,
        len: usize,
        disp: isize,
    },
    Description,
}

impl Fetch {
    pub fn len(&self) -> usize {
        if let Fetch::Data { len, .. } = *self { len } else { Part::LEN }
    }
}

/// What is left to do once a send or receive has ended.
pub enum Sequel {
    /// Nothing, but to free the batch that was sent, if it was one.
    Sent(Vec<u8>),
    /// The data from that displacement has come straight to its place.
    Landed { disp: isize },
    /// The reply has the results of that many fetches.
    Replied { reply: Vec<u8>, fetches: usize },
}

/// How far this rank has come with the target's lock.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Hold {
    #[default]
    Unlocked,
    /// The next batch asks for it, with these marks.
    Deferred(u32),
    /// No more may be sent until the reply to that batch has come.
    Asked,
    Held,
}

/// Vectors that are used over and over, by all links of a window.
#[derive(Default)]
pub struct Spares(Vec<Vec<u8>>);

impl Spares {
    #[inline]
    pub fn take(&mut self) -> Vec<u8> {
        self.0.pop().unwrap_or_default()
    }

    #[inline]
    pub fn keep(&mut self, mut bytes: Vec<u8>) {
        if bytes.capacity() > 0 && self.0.len() < SPARE_BATCHES {
            bytes.clear();
            self.0.push(bytes);
        }
    }
}

#[derive(Default)]
pub struct Link {
    pub batch: Vec<u8>,
    /// Those that have been sent, and then those of the batch.
    pub fetches: VecDeque<Fetch>,
    /// How many are the batch's, and the bytes that they add to its reply.
    pub unsent_fetches: usize,
    pub reply_len: usize,
    /// In the order in which they started.
    transfers: VecDeque<(Operation, Sequel)>,
    /// How many have ended before those.
    ended: u64,
    /// Whether the target may have commands to carry out that no reply will vouch for.
    pub needs_flush: bool,
    /// The mark after the last access that a later batch could overtake.
    pub unordered_until: u64,
    /// It is known once the target has described it.
    pub part: Option<Part>,
    pub has_asked_for_part: bool,
    /// The target may be away, for a reply has taken long.
    pub was_late: bool,
    /// The short accesses since the last flush that could have been direct copies.
    pub short_copies: usize,
    pub hold: Hold,
    /// The mark after the reply that grants the lock.
    pub granted_at: u64,
    /// Whether that lock went ahead of a waiting writer.
    pub has_overtaken: bool,
    /// The first failure that the program has yet to hear of.
    error: Option<Error>,
}

impl Link {
    pub fn push(&mut self, operation: Operation, sequel: Sequel) {
        self.transfers.push_back((operation, sequel));
    }

    /// The number of transfers so far, for [`Link::has_passed`].
    #[inline]
    pub fn mark(&self) -> u64 {
        self.ended + self.transfers.len() as u64
    }

    #[inline]
    pub fn has_passed(&mut self, mark: u64, spares: &mut Spares) -> bool {
        self.retire(spares);
        self.ended >= mark
    }

    #[inline]
    pub fn may_send(&mut self, spares: &mut Spares) -> bool {
        let may_send = |link: &Link| link.transfers.len() < MOST_TRANSFERS && link.hold != Hold::Asked;
        if !may_send(self) {
            self.retire(spares);
        }
        may_send(self)
    }

    #[inline]
    pub fn has_no_transfers(&self) -> bool {
        self.transfers.is_empty()
    }

    /// Whether a flush would have nothing to do or to report.
    pub fn is_idle(&self) -> bool {
        self.batch.is_empty()
            && self.transfers.is_empty()
            && !(self.needs_flush || self.error.is_some() || matches!(self.hold, Hold::Deferred(_)))
    }

    pub fn take_error(&mut self) -> Result {
        self.error.take().map_or(Ok(()), Err)
    }

    #[inline]
    fn retire(&mut self, spares: &mut Spares) {
        while let Some(outcome) = self.transfers.front_mut().and_then(|(operation, _)| operation.check())
            && let Some((_, sequel)) = self.transfers.pop_front()
        {
            self.ended += 1;
            self.follow_up(outcome, sequel, spares);
        }
    }

    fn follow_up(&mut self, outcome: Outcome, sequel: Sequel, spares: &mut Spares) {
        if outcome.fault.is_some() {
            self.error.get_or_insert_with(|| failure(outcome));
        }
        if self.hold == Hold::Asked && self.ended == self.granted_at {
            self.hold = Hold::Held;
        }
        match sequel {
            Sequel::Sent(batch) => spares.keep(batch),
            Sequel::Landed { disp } if outcome.received == 0 => self.note_refusal(outcome, disp),
            Sequel::Landed { .. } => {}
            Sequel::Replied { reply, fetches } => self.take_reply(outcome, reply, fetches, spares),
        }
    }

    #[inline(always)]
    pub fn take_reply(&mut self, outcome: Outcome, reply: Vec<u8>, fetches: usize, spares: &mut Spares) {
        self.has_overtaken |= outcome.fault.is_none() && outcome.signature & mark::HAS_OVERTAKEN != 0;
        let mut rest = &reply[..outcome.received];
        for _ in 0..fetches {
            rest = self.store_result(outcome, rest).unwrap_or_default();
        }
        if !rest.is_empty() {
            self.note_refusal(outcome, value_of(rest) as isize);
        }
        spares.keep(reply);
    }

    /// Takes the oldest fetch's result from the start of a reply, and returns the rest.
    #[inline]
    fn store_result<'a>(&mut self, outcome: Outcome, reply: &'a [u8]) -> Option<&'a [u8]> {
        let fetch = self.fetches.pop_front()?;
        let (&is_valid, rest) = reply.split_first()?;
        let (result, rest) = rest.split_at_checked(if is_valid != 0 { fetch.len() } else { 0 })?;
        match fetch {
            Fetch::Data { disp, .. } if is_valid == 0 => self.note_refusal(outcome, disp),
            Fetch::Data { into, position, .. } => into.unpack(position, result),
            Fetch::Description => self.part = Part::decode(result),
        }
        Some(rest)
    }

    #[cold]
    fn note_refusal(&mut self, Outcome { source: rank, .. }: Outcome, disp: isize) {
        self.error.get_or_insert_with(|| {
            error!(RmaRange, "an access at target_disp {disp:#x} is not within what rank {rank} has attached, or has failed on its GPU")
        });
    }
}
