//! Handling the frames that arrive.

use rankwire_transport::shm::INLINE;
use rankwire_transport::{Flow, Header, Peer};

use crate::events::EventKind;
use crate::frame::{Frame, Label, Notice, read_words};
use crate::service::ACTIVE;
use crate::slab::Id;
use crate::state::{Assembly, Body, MatchState, Message};

impl MatchState {
    #[inline(always)]
    pub(super) fn handle(&mut self, peer: Peer, header: Header, payload: &[u8]) -> Flow {
        let Some(Frame::Eager { label, len }) = Frame::decode(header) else {
            self.handle_other(peer, header, payload).expect("a peer sent a malformed frame");
            return self.flow_after(Frame::is_fin(header));
        };
        let is_taken = self.hear_eager(peer, label, len, payload);
        self.flow_after(is_taken && len == payload.len())
    }

    /// After a frame that may have ended a wait, what follows is better left in the ring than copied twice.
    #[inline(always)]
    fn flow_after(&self, may_end_wait: bool) -> Flow {
        if may_end_wait && self.posted.is_empty() { Flow::Enough } else { Flow::Continue }
    }

    /// Takes the start of an eager message. Returns whether a receive or a service has taken it.
    #[inline(always)]
    pub fn hear_eager(&mut self, peer: Peer, label: Label, len: usize, start: &[u8]) -> bool {
        if label.envelope.tag == ACTIVE {
            let is_served = self.try_serve(peer, label, len, start);
            if !is_served {
                self.keep(peer, label, len, start);
            }
            return is_served;
        }
        let receive = self.posted.take(&label.envelope);
        match receive {
            Some(receive) => {
                self.report(EventKind::PostedMatched, peer, label.envelope, len, receive);
                self.deliver_to(receive, peer, label, len, start)
            }
            None => self.keep(peer, label, len, start),
        }
        receive.is_some()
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

    pub(super) fn keep_message(&mut self, message: Message, has_more: bool) {
        let (peer, envelope) = (message.peer, message.label.envelope);
        let inbox = self.inboxes.by_context.get_mut(&envelope.context).filter(|_| envelope.tag == ACTIVE);
        let is_active = inbox.is_some();
        let message = match inbox {
            Some(inbox) => {
                let message = self.unexpected.push_claimed(envelope, message);
                inbox.waiting.push_back(message);
                self.inboxes.make_due(envelope.context);
                message
            }
            None => self.unexpected.push(envelope, message),
        };
        self.report_message(EventKind::MessageUnexpected, message);
        // Another thread may be asleep in a probe.
        self.page.doorbell.ring_under_lock();
        let link = self.links.to(peer);
        link.held += 1;
        if has_more {
            link.assembly = Some(Assembly::Message(message));
        }
        if self.faults.is_some() && !is_active {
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
            Frame::Rts { label, turn } => self.hear_rts(peer, label, turn, payload)?,
            Frame::Cts { send, receive } => self.hear_cts(peer, send, receive, read_words(payload)?)?,
            Frame::Data { receive, offset, is_uncached } => {
                self.store_chunk(receive, offset, payload, is_uncached)
            }
            Frame::Staged { send, is_intact } => self.hear_staged(peer, send, is_intact),
            Frame::Fin { send } => self.hear_fin(peer, send),
            Frame::Retract { label } => self.hear_retract(peer, &label.envelope, Id(read_words(payload)?[0])),
            Frame::Retracted { send } | Frame::Refused { send, .. } if !self.awaits_answer(peer, send) => {}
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
            Frame::Verdict { has_matched } => self.hear_verdict(peer, has_matched)?,
        }
        Some(())
    }
}
