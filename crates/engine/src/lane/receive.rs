//! Starting receives, and handling the frames that arrive.

use rankwire_datatype::{Buffer, Caching};
use rankwire_transport::network::Words;
use rankwire_transport::shm::INLINE;
use rankwire_transport::{Flow, Header, Peer};

use super::limits::OVERHEAD;
use super::stores::LEAST_CHUNK;
use super::{Books, Fault, Logged, Op, Outcome, Pull, Stage, State};
use crate::frame::{ANYONE, Envelope, Frame, Label, Notice, Turn, Want, read_words};
use crate::slab::Id;

/// A message that came before its receive.
pub struct Message {
    pub peer: Peer,
    pub label: Label,
    len: usize,
    body: Body,
}

impl Message {
    /// With the send, if that waits for an answer.
    pub fn sender(&self) -> (Peer, Envelope, Option<Id>) {
        let offer = if let Body::Offer { send, .. } = self.body { Some(send) } else { None };
        (self.peer, self.label.envelope, offer)
    }

    pub fn log(&self) -> Logged {
        let (offer, data) = match &self.body {
            Body::Tiny(bytes) => (None, bytes[..self.len].to_vec()),
            Body::Stored(bytes) => (None, bytes.clone()),
            Body::Offer { send, .. } => (Some(send.0), Vec::new()),
        };
        Logged { peer: self.peer, label: self.label, offer, data }
    }
}

enum Body {
    Tiny([u8; INLINE]),
    /// The bytes that have arrived so far.
    Stored(Vec<u8>),
    Offer {
        send: Id,
        address: u64,
    },
}

/// Where the remaining frames of a peer's eager message go.
#[derive(Clone, Copy)]
pub enum Assembly {
    Receive { receive: Id, arrived: usize },
    Message(Id),
}

impl State {
    #[inline(always)]
    pub fn receive(&mut self, peer: Peer, pattern: Envelope, buffer: Buffer, owner: u32) -> Id {
        match self.books.unexpected.find(&pattern) {
            Some(message) => self.receive_message(message, buffer, owner),
            None => {
                let receive = self.books.start(buffer, Stage::Posted, peer, owner);
                self.books.posted.push(pattern, receive);
                if self.books.faults.is_some() {
                    self.books.reconsider(receive);
                }
                self.look_afar(peer, Want { pattern, is_probe: false });
                receive
            }
        }
    }

    /// No message has come for a receive or a probe, but one may be parked with its sender.
    #[inline(always)]
    fn look_afar(&mut self, source: Peer, want: Want) {
        if !self.books.starved.is_empty() {
            self.books.ask_starved(source, want);
            self.settle();
        }
    }

    /// Starts a receive, and lets `prepare` see it before an offer that has been waiting is answered.
    pub(super) fn receive_and(
        &mut self,
        peer: Peer,
        pattern: Envelope,
        buffer: Buffer,
        prepare: impl FnOnce(&mut Books, Id),
    ) -> Id {
        let receive = match self.books.unexpected.find(&pattern) {
            Some(message) => self.books.take_message(message, buffer, 0),
            None => self.receive(peer, pattern, buffer, 0),
        };
        prepare(&mut self.books, receive);
        self.settle();
        receive
    }

    pub fn receive_past_caches(&mut self, peer: Peer, pattern: Envelope, buffer: Buffer) -> Id {
        self.receive_and(peer, pattern, buffer, |books, receive| books.ops[receive].bypasses_caches = true)
    }

    #[inline(never)]
    pub fn receive_message(&mut self, message: Id, buffer: Buffer, owner: u32) -> Id {
        let receive = self.books.take_message(message, buffer, owner);
        self.settle();
        receive
    }

    /// The label of a waiting message that the pattern admits, and that is `wanted`.
    pub fn find_label(&mut self, pattern: &Envelope, wanted: impl Fn(&Label) -> bool) -> Option<Label> {
        let unexpected = Some(&mut self.books.unexpected).filter(|unexpected| !unexpected.is_empty())?;
        let id = unexpected.find_where(pattern, |message| wanted(&message.label))?;
        Some(unexpected.get(id).label)
    }

    /// Describes the oldest waiting message that the pattern admits. `claim` also reserves it.
    pub fn probe(&mut self, pattern: &Envelope, claim: bool) -> Option<(Id, Outcome)> {
        let unexpected = &mut self.books.unexpected;
        let Some(id) = unexpected.find(pattern) else {
            self.look_afar(ANYONE, Want { pattern: *pattern, is_probe: true });
            return None;
        };
        if claim {
            unexpected.claim(id);
        }
        let Message { label, len, .. } = *unexpected.get(id);
        Some((id, Outcome::of(label, len, len)))
    }
}

impl Books {
    /// Starts a receive of an unexpected message.
    #[inline(always)]
    pub(super) fn take_message(&mut self, message: Id, buffer: Buffer, owner: u32) -> Id {
        let Message { peer, label, len, body } = self.remove_message(message);
        let receive = self.start(buffer, Stage::Receiving, peer, owner);
        match body {
            Body::Tiny(bytes) => self.deliver(receive, peer, label, len, &bytes[..len]),
            Body::Stored(bytes) if bytes.len() == len || !self.is_dead(peer) => {
                self.deliver(receive, peer, label, len, &bytes);
                self.spares.keep(bytes);
            }
            Body::Offer { send, address } if !self.is_dead(peer) => {
                self.match_offer(label, len, Pull { peer, send, receive, address });
                self.owe(peer, OVERHEAD);
            }
            _ => self.fail(receive, Fault::Lost),
        }
        receive
    }

    #[inline(always)]
    fn remove_message(&mut self, message: Id) -> Message {
        let message = self.unexpected.remove(message);
        let link = self.links.to(message.peer);
        // The link may be newer than the message.
        link.held = link.held.saturating_sub(1);
        message
    }

    pub(super) fn drop_offer(&mut self, offer: Id) {
        let peer = self.remove_message(offer).peer;
        self.owe(peer, OVERHEAD);
    }

    fn hear_offer(&mut self, peer: Peer, label: Label, turn: Turn, [len, send, address]: Words) {
        let (len, send) = (len as usize, Id(send));
        if turn == Turn::Unpaid {
            self.links.to(peer).loan.overdraw(OVERHEAD);
        }
        let receive = match turn {
            Turn::Early => self.posted.take_by_tag(&label.envelope),
            Turn::Paid | Turn::Unpaid => self.posted.take(&label.envelope),
        };
        if let Some(receive) = receive {
            self.match_offer(label, len, Pull { peer, send, receive, address });
        }
        match (turn, receive) {
            (Turn::Early, _) => {
                self.queue_control(peer, Frame::Verdict { is_taken: receive.is_some() }, [0; 3])
            }
            (_, Some(_)) => self.owe(peer, OVERHEAD),
            (_, None) => {
                self.keep_message(Message { peer, label, len, body: Body::Offer { send, address } }, false)
            }
        }
    }

    #[inline(always)]
    pub(super) fn handle(&mut self, peer: Peer, header: Header, payload: &[u8]) -> Flow {
        let Some(Frame::Eager { label, len }) = Frame::decode(header) else {
            self.handle_other(peer, header, payload).expect("a peer sent a malformed frame");
            return Flow::Continue;
        };
        let Some(receive) = self.posted.take(&label.envelope) else {
            self.keep(peer, label, len, payload);
            return Flow::Continue;
        };
        let op = &mut self.ops[receive];
        if len < LEAST_CHUNK && op.takes_whole(len, payload) {
            (op.stage, op.outcome) = (Stage::Done, Outcome::of(label, len, len));
            op.buffer.unpack(0, payload);
            // Another thread may be asleep on this operation.
            self.page.doorbell.ring_under_lock();
            self.release_credit(peer, len);
        } else {
            self.deliver(receive, peer, label, len, payload);
        }
        // What follows is better left in the ring than copied twice.
        if self.posted.is_empty() && len == payload.len() { Flow::Enough } else { Flow::Continue }
    }

    pub fn replay(&mut self, peer: Peer, label: Label, data: &[u8]) {
        match self.posted.take(&label.envelope) {
            Some(receive) => self.deliver(receive, peer, label, data.len(), data),
            None => self.keep(peer, label, data.len(), data),
        }
    }

    /// Stores the bytes of a message that fall within the buffer.
    #[inline(always)]
    fn store(&self, receive: Id, peer: Peer, offset: usize, data: &[u8]) {
        let Op { buffer, bypasses_caches, .. } = &self.ops[receive];
        let Some(room) = buffer.len().checked_sub(offset) else { return };
        match &data[..data.len().min(room)] {
            data if *bypasses_caches => buffer.unpack_with(Caching::Bypass, offset, data),
            data if data.len() >= LEAST_CHUNK && self.links.arrives_uncached(peer) => {
                buffer.unpack_with(Caching::Cold, offset, data)
            }
            data => buffer.unpack(offset, data),
        }
    }

    /// Gives a receive the start of an eager message.
    #[inline(never)]
    fn deliver(&mut self, receive: Id, peer: Peer, label: Label, len: usize, start: &[u8]) {
        self.store(receive, peer, 0, start);
        let op = &mut self.ops[receive];
        op.outcome = Outcome::of(label, len, op.buffer.room_for(len));
        if start.len() == len {
            self.finish(receive);
        } else {
            self.await_rest(receive, peer, start.len());
        }
        self.release_credit(peer, len);
    }

    /// The peer's next frames go on with an eager message, of which the receive has that much.
    pub(super) fn await_rest(&mut self, receive: Id, peer: Peer, arrived: usize) {
        let op = &mut self.ops[receive];
        (op.stage, op.peer) = (Stage::Receiving, peer);
        self.links.to(peer).assembly = Some(Assembly::Receive { receive, arrived });
    }

    #[inline(never)]
    fn keep(&mut self, peer: Peer, label: Label, len: usize, start: &[u8]) {
        let body = if len <= INLINE && start.len() == len {
            let mut bytes = [0; INLINE];
            bytes[..len].copy_from_slice(start);
            Body::Tiny(bytes)
        } else {
            let mut bytes = self.spares.take(len);
            bytes.extend_from_slice(start);
            Body::Stored(bytes)
        };
        self.keep_message(Message { peer, label, len, body }, start.len() < len);
    }

    fn keep_message(&mut self, message: Message, has_more: bool) {
        // Another thread may be asleep in a probe.
        self.page.doorbell.ring_under_lock();
        let (peer, message) = (message.peer, self.unexpected.push(message.label.envelope, message));
        let link = self.links.to(peer);
        link.held += 1;
        if has_more {
            link.assembly = Some(Assembly::Message(message));
        }
        if self.faults.is_some() {
            self.drop_if_closed(message);
        }
    }

    /// Returns `None` for a frame that no engine sends.
    #[inline(never)]
    pub(super) fn handle_other(&mut self, peer: Peer, header: Header, payload: &[u8]) -> Option<()> {
        match Frame::decode(header)? {
            // The rank that the launcher saw die may have been a script, whose program lives on.
            _ if self.is_dead(peer) => {}
            Frame::Eager { .. } => return None,
            Frame::More => self.assemble(peer, payload)?,
            Frame::Offer { label, turn } => self.hear_offer(peer, label, turn, read_words(payload)?),
            Frame::Accept { send, receive } => self.accepted(peer, send, receive, read_words(payload)?)?,
            Frame::Data { receive, offset, is_uncached } => {
                self.store_chunk(receive, offset, payload, is_uncached)
            }
            Frame::Taken { send } => self.taken(peer, send),
            Frame::Retract { label } => self.retract(peer, &label.envelope, Id(read_words(payload)?[0])),
            Frame::Retracted { send } => self.finish_cancelled(send),
            Frame::Refused { send, fault } => self.fail(send, fault),
            Frame::Notice { label } => {
                self.notices.push((peer, Notice { label, words: read_words(payload)? }));
                self.page.bring_news();
            }
            Frame::Marker { wave, marker } => {
                self.markers.hear(peer, wave, marker);
                // Another thread may be asleep in the cut.
                self.page.doorbell.ring_under_lock();
            }
            Frame::Credit { bytes, window } => self.take_credit(peer, bytes, window),
            Frame::Blocked { shortfall } => self.hear_shortfall(peer, shortfall),
            Frame::Want { want } => self.hear_want(peer, want),
            Frame::Answered { want } => self.hear_answer(peer, want),
            Frame::Verdict { is_taken } => self.hear_verdict(peer, is_taken)?,
        }
        Some(())
    }

    pub(super) fn assemble(&mut self, peer: Peer, piece: &[u8]) -> Option<()> {
        let rest = match self.links.to(peer).assembly? {
            Assembly::Receive { receive, arrived } => {
                self.store(receive, peer, arrived, piece);
                self.rest_of(receive, arrived + piece.len())
            }
            Assembly::Message(id) => {
                let Message { len, body: Body::Stored(bytes), .. } = self.unexpected.get(id) else {
                    return None;
                };
                bytes.extend_from_slice(piece);
                (bytes.len() < *len).then_some(Assembly::Message(id))
            }
        };
        self.links.to(peer).assembly = rest;
        Some(())
    }

    /// Finishes the receive if that much is all of its message.
    pub(super) fn rest_of(&mut self, receive: Id, arrived: usize) -> Option<Assembly> {
        if arrived < self.ops[receive].outcome.len {
            return Some(Assembly::Receive { receive, arrived });
        }
        self.finish(receive);
        None
    }

    /// If the offer has matched meanwhile, its sender learns so from our answer to it.
    fn retract(&mut self, peer: Peer, envelope: &Envelope, retracted: Id) {
        let is_it = |message: &Message| {
            message.peer == peer && matches!(message.body, Body::Offer { send, .. } if send == retracted)
        };
        if let Some(message) = self.unexpected.find_where(envelope, is_it) {
            self.drop_offer(message);
            self.queue_control(peer, Frame::Retracted { send: retracted }, [0; 3]);
        }
    }
}
