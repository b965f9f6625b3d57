//! Starting receives and probes.

use rankwire_datatype::{Buffer, Caching};
use rankwire_transport::Peer;

use super::deliver::deliver;
use crate::events::EventKind;
use crate::frame::{ANYONE, Frame, Label, Want};
use crate::matching::Envelope;
use crate::outcome::{Fault, Outcome};
use crate::slab::Id;
use crate::state::{Body, LaneState, MatchState, Message, Pull, Stage};

impl LaneState {
    #[inline(always)]
    pub fn receive(&mut self, peer: Peer, pattern: Envelope, buffer: Buffer, owner: u32) -> Id {
        match self.matching.find_message(&pattern, true) {
            Some(message) => self.receive_message(message, buffer, owner),
            None => {
                let receive = self.matching.start(buffer, Stage::Posted, peer, owner);
                self.matching.posted.push(pattern, receive);
                self.matching.report_posted(pattern, receive);
                if self.matching.faults.is_some() {
                    self.matching.reconsider(receive);
                }
                self.ask_for_parked(peer, Want { pattern, is_probe: false });
                receive
            }
        }
    }

    /// No message has come for a receive or a probe, but one may be parked with its sender.
    #[inline(always)]
    pub(super) fn ask_for_parked(&mut self, source: Peer, want: Want) {
        if !self.matching.starved.is_empty() {
            self.matching.ask_starved(source, want);
            self.settle();
        }
    }

    /// Starts a receive, and lets `prepare` see it before an RTS that has been waiting is answered.
    pub(super) fn receive_and(
        &mut self,
        peer: Peer,
        pattern: Envelope,
        buffer: Buffer,
        prepare: impl FnOnce(&mut MatchState, Id),
    ) -> Id {
        let receive = match self.matching.find_message(&pattern, true) {
            Some(message) => self.matching.match_message(message, buffer, 0),
            None => self.receive(peer, pattern, buffer, 0),
        };
        prepare(&mut self.matching, receive);
        self.settle();
        receive
    }

    pub fn receive_past_caches(&mut self, peer: Peer, pattern: Envelope, buffer: Buffer) -> Id {
        self.receive_and(peer, pattern, buffer, |matching, receive| {
            matching.ops[receive].bypasses_caches = true
        })
    }

    #[inline(never)]
    pub fn receive_message(&mut self, message: Id, buffer: Buffer, owner: u32) -> Id {
        let receive = self.matching.match_message(message, buffer, owner);
        self.settle();
        receive
    }

    /// Receives an unexpected message with no operation, if it is all here.
    #[inline(never)]
    pub fn try_receive_message(&mut self, message: Id, buffer: &Buffer) -> Option<Outcome> {
        let matching = &mut self.matching;
        if !matching.unexpected.get(message).is_whole() {
            return None;
        }
        matching.report_message(EventKind::UnexpectedMatched, message);
        let message = matching.remove_message(message);
        let (data, mut cost) = ((message.label, message.len, message.data()), 0);
        let outcome = deliver(
            data,
            (buffer, Caching::Warm),
            (&mut cost, matching.links.get(message.peer).1.cost(message.len)),
        );
        matching.owe(message.peer, cost);
        matching.recycle(message);
        self.settle();
        Some(outcome)
    }

    /// The label of a waiting message that the pattern admits, and that is `wanted`.
    pub fn find_label(&mut self, pattern: &Envelope, wanted: impl Fn(&Label) -> bool) -> Option<Label> {
        let unexpected = Some(&mut self.matching.unexpected).filter(|unexpected| !unexpected.is_empty())?;
        let id = unexpected.find_where(pattern, |message| wanted(&message.label))?;
        Some(unexpected.get(id).label)
    }

    /// Describes the oldest waiting message that the pattern admits. `claim` also reserves it.
    pub fn probe(&mut self, pattern: &Envelope, claim: bool) -> Option<(Id, Outcome)> {
        let Some(id) = self.matching.find_message(pattern, claim) else {
            self.ask_for_parked(ANYONE, Want { pattern: *pattern, is_probe: true });
            return None;
        };
        let unexpected = &mut self.matching.unexpected;
        if claim {
            unexpected.claim(id);
        }
        let Message { label, len, .. } = *unexpected.get(id);
        Some((id, label.outcome(len, len)))
    }
}

impl MatchState {
    /// [`MatchState::take_message`] for a receive that a caller has asked for.
    #[inline(always)]
    fn match_message(&mut self, message: Id, buffer: Buffer, owner: u32) -> Id {
        self.report_message(EventKind::UnexpectedMatched, message);
        self.take_message(message, buffer, owner)
    }

    /// Starts a receive of an unexpected message.
    #[inline(always)]
    pub(super) fn take_message(&mut self, message: Id, buffer: Buffer, owner: u32) -> Id {
        let message = self.remove_message(message);
        let (&Message { peer, label, len, .. }, data) = (&message, message.data());
        let receive = self.start(buffer, Stage::Receiving, peer, owner);
        match message.body {
            Body::Rts { send, address, ref data } if !self.is_dead(peer) => {
                self.match_rts(label, len, Pull { peer, send, receive, address, unread: len }, data);
                self.owe(peer, message.cost_of_rts());
            }
            Body::Tiny(_) | Body::Stored(_) if data.len() == len || !self.is_dead(peer) => {
                self.deliver_to(receive, peer, label, len, data)
            }
            _ => self.fail(receive, Fault::Lost),
        }
        self.recycle(message);
        receive
    }

    /// Keeps the memory of a message that has been received for another.
    #[inline(always)]
    pub(super) fn recycle(&mut self, message: Message) {
        if let Body::Stored(bytes) = message.body {
            self.spares.keep(&self.links.tuning.message, bytes);
        }
    }

    #[inline(always)]
    pub(super) fn remove_message(&mut self, message: Id) -> Message {
        let message = self.unexpected.remove(message);
        let link = self.links.to(message.peer);
        // The link may be newer than the message.
        link.held = link.held.saturating_sub(1);
        message
    }

    /// Drops a message that no receive will take. Its sender learns so if it waits.
    pub(super) fn drop_message(&mut self, message: Id, fault: Fault) {
        let dropped = self.unexpected.get(message);
        if let (peer, Some(send)) = (dropped.peer, dropped.rendezvous()) {
            let cost = self.remove_message(message).cost_of_rts();
            self.owe(peer, cost);
            self.queue_control(peer, Frame::Refused { send, fault }, [0; 3]);
        } else {
            let receive = self.take_message(message, Buffer::empty(), 0);
            self.detach(receive);
        }
    }
}
