//! Reporting events. With no tool listening, each report costs the general path one test. The inline path makes none,
//! so it is shut meanwhile.

use rankwire_transport::Peer;

use super::lane::{MatchState, TAPPED};
use super::message::Message;
use crate::counters::Protocol;
use crate::events::{Event, EventKind, Listener, Tap};
use crate::matching::{ANY_TAG, Envelope};
use crate::slab::Id;

impl MatchState {
    pub fn set_listener(&mut self, listener: Option<Listener>) {
        self.tap = listener.map(|listener| Box::new(Tap::new(listener)));
        self.detours = self.detours & !TAPPED | if self.tap.is_some() { TAPPED } else { 0 };
        self.review_inline_path();
    }

    /// It neither looks for faults nor reports events, so it is shut while a context is closed or a tool listens.
    pub fn review_inline_path(&mut self) {
        let mut closed = self.faults.iter().flat_map(|faults| faults.closed.keys());
        self.links.set_inline_path(self.tap.is_none() && closed.all(|&(_, tag)| tag != ANY_TAG));
    }

    #[inline(always)]
    pub fn report(&mut self, kind: EventKind, peer: Peer, envelope: Envelope, len: usize, id: Id) {
        if self.tap.is_some() {
            self.tell_tool(kind, peer, envelope, len, id);
        }
    }

    /// `id` is the send's, if it has been parked.
    #[inline(always)]
    pub fn report_eager(&mut self, peer: Peer, envelope: Envelope, len: usize, id: Option<Id>) {
        if self.tap.is_some() {
            let is_short = matches!(self.links.get(peer).1.eager_protocol(len), Protocol::Short);
            let kind = if is_short { EventKind::SendShort } else { EventKind::SendEager };
            self.tell_tool(kind, peer, envelope, len, id.unwrap_or(Id(u64::MAX)));
        }
    }

    #[inline(always)]
    pub fn report_posted(&mut self, pattern: Envelope, receive: Id) {
        if self.tap.is_some() {
            let op = &self.ops[receive];
            self.tell_tool(EventKind::ReceivePosted, op.peer, pattern, op.buffer.len(), receive);
        }
    }

    /// For a message that is in the unexpected queue.
    #[inline(always)]
    pub fn report_message(&mut self, kind: EventKind, message: Id) {
        if self.tap.is_some() {
            let Message { peer, label, len, .. } = *self.unexpected.get(message);
            self.tell_tool(kind, peer, label.envelope, len, message);
        }
    }

    /// A receive has matched an RTS. Its steps and its end are reported from now on.
    #[inline(always)]
    pub fn follow_receive(&mut self, peer: Peer, envelope: Envelope, len: usize, receive: Id) {
        self.report(EventKind::ReceiveEnded, peer, envelope, len, receive);
    }

    /// For a step of that operation's rendezvous.
    #[inline(always)]
    pub fn report_step(&self, kind: EventKind, id: Id) {
        if let Some(tap) = &self.tap {
            tap.step(kind, id);
        }
    }

    /// The ending of a rendezvous is only noted, and told when its operation finishes.
    #[cold]
    #[inline(never)]
    fn tell_tool(&mut self, kind: EventKind, peer: Peer, envelope: Envelope, len: usize, id: Id) {
        let (Some(tap), event) = (&mut self.tap, Event { kind, peer, envelope, len, id: id.0 }) else {
            return;
        };
        match kind {
            EventKind::ReceiveEnded => return tap.follow(event),
            EventKind::SendRendezvous => tap.follow(Event { kind: EventKind::SendEnded, ..event }),
            _ => {}
        }
        (tap.listener)(event)
    }
}
