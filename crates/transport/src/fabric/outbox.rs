//! What is on its way to one peer.

use std::collections::VecDeque;
use std::io;

use rankwire_datatype::Buffer;

use super::credits::{Grant, LEAST_WINDOW};
use super::libfabric::Remote;
use super::rdma::{Writes, Written};
use super::route::{Local, Route};
use super::wire::Body;
use crate::Header;
use crate::network::{Token, Words};

enum Payload {
    Nothing,
    Words(Words),
    Data(Buffer),
}

/// What goes out in one or more messages.
struct Parcel {
    body: Body,
    payload: Payload,
    len: usize,
    sent: usize,
    token: Option<Token>,
}

impl Parcel {
    fn new(body: Body, payload: Payload, len: usize, token: Option<Token>) -> Parcel {
        Parcel { body, payload, len, sent: 0, token }
    }

    fn next_body(&self) -> Body {
        if self.sent > 0 && matches!(self.body, Body::Frame { .. }) { Body::More } else { self.body }
    }

    fn pack(&self, out: &mut [u8]) {
        match &self.payload {
            Payload::Nothing => {}
            Payload::Words(words) => out.copy_from_slice(words.map(u64::to_ne_bytes).as_flattened()),
            Payload::Data(data) => data.pack(self.sent, out),
        }
    }
}

/// A message that the provider has taken.
struct Posted {
    is_done: bool,
    /// Finished once this message and all before it are done, for the receiver takes them in order.
    token: Option<Token>,
}

#[derive(Default)]
pub struct Outbox {
    frames: VecDeque<Parcel>,
    /// Bulk data that goes through descriptors.
    streams: VecDeque<Parcel>,
    writes: Writes,
    /// The last of these has the number before `next`.
    posted: VecDeque<Posted>,
    next: u64,
    limit: u64,
    has_said_goodbye: bool,
}

impl Outbox {
    pub fn add_words(&mut self, header: Header, words: Words) {
        let len = size_of_val(&words);
        self.frames.push_back(Parcel::new(Body::Frame { header, len }, Payload::Words(words), len, None));
    }

    pub fn add_frame(&mut self, header: Header, data: &Buffer, token: Token) {
        let (payload, len) = (Payload::Data(data.clone()), data.len());
        self.frames.push_back(Parcel::new(Body::Frame { header, len }, payload, len, Some(token)));
    }

    pub fn add_bulk(
        &mut self,
        theirs: Token,
        target: Option<Remote>,
        data: &Buffer,
        len: usize,
        token: Token,
    ) {
        match target.zip(data.contiguous_part(0..len)) {
            Some((target, data)) => self.writes.add(theirs, target, data, token),
            None => self.add_stream(theirs, data.clone(), len, token),
        }
    }

    fn add_stream(&mut self, theirs: Token, data: Buffer, len: usize, token: Token) {
        self.streams.push_back(Parcel::new(Body::Bulk(theirs), Payload::Data(data), len, Some(token)));
    }

    pub fn raise_limit(&mut self, limit: u64) {
        self.limit = self.limit.max(limit);
    }

    /// Whether something has yet to be handed to the provider.
    pub fn has_backlog(&self) -> bool {
        !(self.frames.is_empty() && self.streams.is_empty() && self.writes.is_empty())
    }

    pub fn is_in_flight(&self) -> bool {
        !(self.posted.is_empty() && self.writes.is_empty())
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
        while let Some((theirs, data, token)) = self.writes.take_unregistrable(local) {
            let len = data.len();
            self.add_stream(theirs, data, len, token);
        }
        while self.next < self.limit.max(LEAST_WINDOW) && self.posted.len() < local.share() {
            let queue = if self.frames.is_empty() { &mut self.streams } else { &mut self.frames };
            let Some(parcel) = queue.front_mut() else { break };
            let len = local.message_chunk(parcel.len).min(parcel.len - parcel.sent);
            let numbers = [self.next, grant.limit()];
            if !local.has_descriptor_for_data()
                || !route.send(local, parcel.next_body(), numbers, len, |out| parcel.pack(out))?
            {
                return Ok(false);
            }
            parcel.sent += len;
            let token =
                if parcel.sent == parcel.len { queue.pop_front().and_then(|all| all.token) } else { None };
            grant.told = grant.limit();
            self.posted.push_back(Posted { is_done: false, token });
            self.next += 1;
        }
        self.writes.push(local, route)
    }

    /// Returns false if the provider was not ready. There must be no backlog.
    pub fn say_goodbye(&mut self, local: &mut Local, route: &Route) -> io::Result<bool> {
        self.has_said_goodbye = route.send(local, Body::Goodbye, [self.next, 0], 0, |_| {})?;
        Ok(self.has_said_goodbye)
    }

    pub fn message_done(&mut self, local: &mut Local, number: u64) {
        // It is no longer there if the outbox has been abandoned.
        let place = (number + self.posted.len() as u64).checked_sub(self.next);
        if let Some(posted) = place.and_then(|place| self.posted.get_mut(place as usize)) {
            posted.is_done = true;
        }
        while self.posted.front().is_some_and(|posted| posted.is_done) {
            local.finished.extend(self.posted.pop_front().and_then(|posted| posted.token));
        }
    }

    /// The notice follows only when every write has reached the peer's memory, so no order between
    /// writes and messages is needed.
    pub fn write_done(&mut self, local: &mut Local, token: Token) {
        match self.writes.done(local, token) {
            Written::Partly => {}
            Written::Abandoned => local.finished.push(token),
            Written::Wholly { theirs } => {
                self.frames.push_back(Parcel::new(Body::Landed(theirs), Payload::Nothing, 0, Some(token)));
            }
        }
    }

    /// Finishes everything without effect, but for writes that the provider still has.
    pub fn abandon(&mut self, local: &mut Local) {
        local.finished.extend(self.posted.drain(..).filter_map(|posted| posted.token));
        local
            .finished
            .extend(self.frames.drain(..).chain(self.streams.drain(..)).filter_map(|parcel| parcel.token));
        self.writes.abandon(local);
    }
}
