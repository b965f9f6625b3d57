//! The short paths: the commonest cases of messages that take one frame.
//!
//! With `TINY` they serve only payloads that share a cache line with their envelope, and need no call for
//! that. All of them decline whatever they cannot do, having changed nothing.

use rankwire_datatype::Buffer;
use rankwire_transport::shm::INLINE;
use rankwire_transport::{Channels, Peer};

use super::send::LONGEST_UNCUT;
use super::{Books, Links, Op, Outcome, Stage, State};
use crate::counters::Protocol;
use crate::frame::{Envelope, Frame, Label};
use crate::slab::{Id, Occupied};

/// A run serves only one peer, so now and then its caller must make progress instead.
const RUNS_IN_A_ROW: u32 = 32;

#[inline(always)]
pub fn is_tiny(buffer: &Buffer) -> bool {
    buffer.is_plain() && buffer.len() <= INLINE
}

impl State {
    #[inline(always)]
    pub fn try_send_short<const TINY: bool>(&mut self, peer: Peer, label: Label, buffer: &Buffer) -> bool {
        let Some(place) = place_of::<TINY>(&self.channels, peer) else { return false };
        let (len, terms) = (buffer.len(), &mut self.books.links.near_terms);
        let Some(link) = self.books.links.near.get_mut(place as usize) else { return false };
        let Some(credit) = link.credit.checked_sub(terms.limits.cost(len)) else { return false };
        if len >= terms.short_path_below || link.backlog.is_some() {
            return false;
        }
        let (header, shm) = (Frame::Eager { label, len }.encode(), &mut self.channels.shm);
        let fill = inlined(
            #[inline(always)]
            |payload| {
                link.credit = credit;
                terms.sent.count(Protocol::Short, len);
                if TINY { buffer.pack(0, payload) } else { buffer.pack_for_peer(0, payload) }
            },
        );
        if TINY { shm.try_push(place, header, len, fill) } else { shm.try_send(place, header, len, fill) }
    }

    /// Takes a message straight out of the expected sender's ring.
    #[inline(always)]
    pub fn try_receive_short<const TINY: bool>(
        &mut self,
        peer: Peer,
        pattern: Envelope,
        buffer: &Buffer,
        spins: impl FnOnce() -> u32,
    ) -> Option<Outcome> {
        let books = &mut self.books;
        // An earlier receive or an earlier message would have the first right.
        if books.posted.len() | books.unexpected.len() | books.backlogged.len() != 0 {
            return None;
        }
        take_next::<TINY>(&mut self.channels, &mut books.links, peer, pattern, buffer, spins)
    }

    /// Posts a receive, if no message is waiting and the tables have room for it below that index.
    #[inline(always)]
    pub fn try_post(
        &mut self,
        peer: Peer,
        pattern: Envelope,
        buffer: &Buffer,
        owner: u32,
        indices: u32,
    ) -> Option<Id> {
        let books = &mut self.books;
        books.ops.vacancy().filter(|&index| index < indices && books.posted.has_place_for(index))?;
        (books.unexpected.is_empty() && books.faults.is_none()).then(
            #[inline(always)]
            || {
                let receive = books.start(buffer.clone(), Stage::Posted, peer, owner);
                books.posted.push(pattern, receive);
                receive
            },
        )
    }

    /// Retires the operation at that index, if it is `wanted` and has ended without an error.
    #[inline(always)]
    pub fn try_retire(&mut self, index: u32, wanted: impl FnOnce(Id) -> bool) -> Option<Outcome> {
        let op = self.books.ops.occupied(index)?;
        let Outcome { len, received, fault, .. } = op.outcome;
        let has_ended_well = matches!(op.stage, Stage::Done) && fault.is_none() && len == received;
        (has_ended_well && wanted(op.id())).then(
            #[inline(always)]
            || op.remove().outcome,
        )
    }

    /// Ends and retires the oldest receive, if it is `wanted` and its tiny message comes soon.
    #[inline(always)]
    pub fn try_finish(
        &mut self,
        wanted: impl FnOnce(Id) -> bool,
        spins: impl FnOnce() -> u32,
    ) -> Option<Outcome> {
        let (id, pattern) = self.books.oldest_tiny_receive(wanted)?;
        let Books { posted, ops, links, .. } = &mut self.books;
        let outcome =
            take_next::<true>(&mut self.channels, links, ops[id].peer, pattern, &ops[id].buffer, spins)?;
        posted.remove_oldest();
        ops.remove(id);
        Some(outcome)
    }

    /// The same for a run of receives. See [`crate::Tickets::try_finish_run`].
    #[inline(never)]
    pub fn try_finish_run(
        &mut self,
        spins: u32,
        wanted: impl Fn(usize, Id) -> bool,
        report: impl Fn(usize, Outcome),
    ) -> usize {
        self.runs = self.runs.wrapping_add(1);
        let books = &self.books;
        if books.links.near_terms.short_path_below == 0
            || self.runs.is_multiple_of(RUNS_IN_A_ROW)
            || books.oldest_tiny_receive(|id| wanted(0, id)).is_none()
        {
            return 0;
        }
        let taken = self.take_run(
            spins,
            wanted,
            #[inline(always)]
            |before, op, outcome| {
                report(before, outcome);
                // Its buffer is plain, so there is nothing to drop.
                std::mem::forget(op.remove());
            },
        );
        self.settle();
        taken
    }

    /// Returns whether there were any.
    #[inline(never)]
    pub(super) fn take_burst(&mut self) -> bool {
        let taken = self.take_run(
            0,
            |_, _| true,
            #[inline(always)]
            |_, mut op, outcome| (op.stage, op.outcome) = (Stage::Done, outcome),
        );
        // Another thread may be asleep on one of them.
        self.books.page.doorbell.ring_under_lock();
        taken > 0
    }

    /// Delivers a run of tiny messages from one peer, each to the oldest receive. Returns how many.
    #[inline(always)]
    fn take_run(
        &mut self,
        spins: u32,
        wanted: impl Fn(usize, Id) -> bool,
        end: impl Fn(usize, Occupied<Op>, Outcome),
    ) -> usize {
        let Books { posted, ops, links, .. } = &mut self.books;
        let Some(peer) = posted.oldest().map(|(id, _)| ops[id].peer) else { return 0 };
        let Some(place) = self.channels.clique.place_in_first_run(peer) else { return 0 };
        let (limits, mut cost, mut taken) = (links.near_terms.limits, 0, 0);
        self.channels.shm.poll_run(
            place,
            spins,
            #[inline(always)]
            |header, payload| {
                let Some(Frame::Eager { label, len }) = Frame::decode(header) else { return false };
                let Some((id, pattern)) = posted.first_in_line() else { return false };
                if !(pattern.admits(&label.envelope) && wanted(taken, id)) {
                    return false;
                }
                let Some(op) = ops.occupied(id.index()) else { return false };
                if !op.takes_whole(len, payload) {
                    return false;
                }
                posted.remove_oldest();
                op.buffer.unpack(0, payload);
                end(taken, op, Outcome::of(label, len, len));
                (cost, taken) = (cost + limits.cost(len), taken + 1);
                true
            },
        );
        self.books.owe(peer, |_| cost);
        taken
    }
}

impl Books {
    #[inline(always)]
    fn oldest_tiny_receive(&self, wanted: impl FnOnce(Id) -> bool) -> Option<(Id, Envelope)> {
        let (id, pattern) =
            self.posted.oldest().filter(|&(id, _)| wanted(id) && self.backlogged.is_empty())?;
        (is_tiny(&self.ops[id].buffer) && !self.ops[id].detached).then_some((id, pattern))
    }
}

#[inline(always)]
fn place_of<const TINY: bool>(channels: &Channels, peer: Peer) -> Option<u32> {
    if TINY { channels.clique.place_in_first_run(peer) } else { channels.clique.place_of(peer) }
}

/// Takes the peer's next frame if it is a whole message that the pattern admits.
#[inline(always)]
fn take_next<const TINY: bool>(
    channels: &mut Channels,
    links: &mut Links,
    peer: Peer,
    pattern: Envelope,
    buffer: &Buffer,
    spins: impl FnOnce() -> u32,
) -> Option<Outcome> {
    let place = place_of::<TINY>(channels, peer)?;
    let (link, terms) = (links.near.get_mut(place as usize)?, &links.near_terms);
    if terms.short_path_below == 0 {
        return None;
    }
    channels.shm.poll_peer(
        place,
        // A long buffer mostly gets a long message, which had better find its receive posted.
        #[inline(always)]
        || if TINY || buffer.len() <= LONGEST_UNCUT { spins() } else { 0 },
        #[inline(always)]
        |header, payload| {
            let Some(Frame::Eager { label, len }) = Frame::decode(header) else { return None };
            if len != payload.len() || len > buffer.room_for(len) || !pattern.admits(&label.envelope) {
                return None;
            }
            // The long path gives credit back when it is due.
            link.owed = Some(link.owed + terms.limits.cost(len)).filter(|&owed| owed <= terms.limits.due)?;
            buffer.unpack(0, payload);
            Some(Outcome::of(label, len, len))
        },
    )
}

/// A closure may have attributes only as an argument.
#[inline(always)]
fn inlined<F: FnOnce(&mut [u8])>(fill: F) -> F {
    fill
}
