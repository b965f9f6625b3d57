//! What is on its way to one peer.

use std::collections::VecDeque;
use std::io;

use rankwire_datatype::Buffer;
use rankwire_tuning::fixed::fabric::{LEAST_TAIL, MOST_HELD};

use super::credits::{Grant, LEAST_WINDOW};
use super::parcels::Parcels;
use super::rdma::{NO_LANDING, Transfer, Transfers};
use super::route::{Local, Route};
use super::wire::{HEAD_BYTES, Kind, PREFIX_BYTES, Part};
use crate::Header;
use crate::network::{Landing, Token, Words};

/// A message that the provider has taken.
struct Posted {
    is_done: bool,
    /// The provider reads some of it from the program's memory.
    has_tail: bool,
    /// So many tokens finish once this message and all before it are done, for the receiver takes them in order.
    tokens: usize,
}

#[derive(Default)]
pub struct Outbox {
    frames: Parcels,
    /// Bulk data and accesses that go in messages.
    pub streams: Parcels,
    pub transfers: Transfers,
    /// The last of these has the number before `next`.
    posted: VecDeque<Posted>,
    /// Theirs, in order.
    tokens: VecDeque<Token>,
    next: u64,
    limit: u64,
    has_said_goodbye: bool,
}

impl Outbox {
    pub fn add_words(&mut self, header: Header, words: Words) {
        self.frames.add_words(header, words);
    }

    pub fn add_frame(&mut self, header: Header, data: &Buffer, token: Token) {
        self.frames.add_frame(header, data, token);
    }

    pub fn add_bulk(&mut self, theirs: Token, to: Landing, data: &Buffer, len: usize, token: Token) {
        match to {
            NO_LANDING => self.streams.add_bulk(theirs, data, len, Some(token)),
            _ => self.transfers.add(Transfer::bulk(theirs, to, data, len, token)),
        }
    }

    pub fn add_transfer(&mut self, transfer: Transfer) {
        self.transfers.add(transfer);
    }

    /// Whether the frames that wait should wait on, for one more of that length.
    pub fn may_hold(&self, local: &Local, len: usize) -> bool {
        self.frames.count() < MOST_HELD && self.frames.bytes() + PREFIX_BYTES + len <= local.shared_room()
    }

    pub fn raise_limit(&mut self, limit: u64) {
        self.limit = self.limit.max(limit);
    }

    /// Whether something has yet to be handed to the provider.
    pub fn has_backlog(&self) -> bool {
        !(self.frames.is_empty() && self.streams.is_empty() && self.transfers.is_empty())
    }

    pub fn is_in_flight(&self) -> bool {
        !(self.posted.is_empty() && self.transfers.is_empty())
    }

    pub fn is_flushed(&self) -> bool {
        !self.has_backlog() && !self.is_in_flight()
    }

    pub fn has_said_goodbye(&self) -> bool {
        self.has_said_goodbye
    }

    pub fn messages_posted(&self) -> u64 {
        self.next
    }

    /// Sends what credits and descriptors allow. Returns false if it stopped for want of a descriptor
    /// or because the provider was not ready, for then no event for this peer may follow.
    pub fn push(&mut self, local: &mut Local, route: &Route, grant: &mut Grant) -> io::Result<bool> {
        while self.may_post(local) {
            let parcels = if self.frames.is_empty() { &mut self.streams } else { &mut self.frames };
            let Some(load) = parcels.next_load(local) else { break };
            let (numbers, fill) = ([self.next, grant.limit()], |out: &mut [u8]| parcels.pack(&load, out));
            if !(route.is_detour || local.has_descriptor_for_data())
                || !route.send(local, Kind::Parts, numbers, load.packed, fill, load.tail.as_ref())?
            {
                return Ok(false);
            }
            let (earlier, has_tail) = (self.tokens.len(), load.tail.is_some());
            parcels.remove(&load, &mut self.tokens);
            self.note_posted(grant, Posted { is_done: false, has_tail, tokens: self.tokens.len() - earlier });
        }
        if route.is_detour { Ok(true) } else { self.transfers.push(local, route) }
    }

    /// Sends a copy of a short frame in a message of its own, if no other waits. Returns false, having done nothing, if it
    /// cannot.
    #[inline]
    pub fn try_send(
        &mut self,
        (local, route, grant): (&mut Local, &Route, &mut Grant),
        header: Header,
        data: &Buffer,
    ) -> bool {
        let (len, numbers) = (PREFIX_BYTES + data.len(), [self.next, grant.limit()]);
        if !(len <= local.room().min(LEAST_TAIL)
            && self.frames.is_empty()
            && self.may_post(local)
            && local.has_descriptor_for_data())
        {
            return false;
        }
        let fill = |out: &mut [u8]| {
            Part::Frame { header, len: data.len() }.write(data.len(), out);
            data.pack(0, &mut out[PREFIX_BYTES..]);
        };
        let is_done = HEAD_BYTES + len <= local.port.longest_injected();
        let outcome = match is_done {
            true => route.inject(local, numbers, len, fill),
            false => route.send(local, Kind::Parts, numbers, len, fill, None),
        };
        // A failure comes again in `push`, which reports it.
        let is_posted = outcome.unwrap_or(false);
        if is_posted {
            self.note_posted(grant, Posted { is_done, has_tail: false, tokens: 0 });
        }
        is_posted
    }

    fn may_post(&self, local: &Local) -> bool {
        self.next < self.limit.max(LEAST_WINDOW) && self.posted.len() < local.share()
    }

    fn note_posted(&mut self, grant: &mut Grant, posted: Posted) {
        if !(posted.is_done && self.posted.is_empty()) {
            self.posted.push_back(posted);
        }
        grant.told = grant.limit();
        self.next += 1;
    }

    /// Returns false if the provider was not ready. There must be no backlog.
    pub fn say_goodbye(&mut self, local: &mut Local, route: &Route) -> io::Result<bool> {
        self.has_said_goodbye = route.send(local, Kind::Goodbye, [self.next, 0], 0, |_| {}, None)?;
        Ok(self.has_said_goodbye)
    }

    pub fn message_done(&mut self, local: &mut Local, number: u64) {
        // It is no longer there if the outbox has been abandoned.
        let place = (number + self.posted.len() as u64).checked_sub(self.next);
        if let Some(posted) = place.and_then(|place| self.posted.get_mut(place as usize)) {
            posted.is_done = true;
        }
        self.finish_messages(local);
    }

    fn finish_messages(&mut self, local: &mut Local) {
        while let Some(&Posted { is_done: true, tokens, .. }) = self.posted.front() {
            local.finished.extend(self.tokens.drain(..tokens));
            self.posted.pop_front();
        }
    }

    pub fn chunk_done(&mut self, local: &mut Local, token: Token, len: usize) {
        if let Some(theirs) = self.transfers.done(local, token, len) {
            self.frames.add_notice(theirs, Some(token));
        }
    }

    /// Finishes everything without effect: at once, or when the provider has let go of the program's memory.
    pub fn abandon(&mut self, local: &mut Local) {
        let unsent = self.frames.abandon().chain(self.streams.abandon());
        // The first of these may have the tail of a message that is in flight.
        match self.posted.back_mut() {
            Some(last) => unsent.for_each(|token| {
                self.tokens.push_back(token);
                last.tokens += 1;
            }),
            None => local.finished.extend(unsent),
        }
        self.posted.iter_mut().for_each(|posted| posted.is_done |= !posted.has_tail);
        self.finish_messages(local);
        self.transfers.abandon(local);
    }
}
