//! Active messages: those that go to a [`Service`], and need no receive.
//!
//! They are sent like any other, so they cost credit and keep their order. One that comes in a single frame is served
//! where it lies. Others, and those that must wait their turn, go through the inbox of their context. An idle service
//! costs nothing.

use std::collections::VecDeque;

use rankwire_datatype::Buffer;
use rankwire_transport::Peer;
use rankwire_tuning::fixed::MOST_REPLIES;

use crate::frame::{ANYONE, Label, Want};
use crate::matching::{ANY_SOURCE, Envelope};
use crate::outcome::Fault;
use crate::service::{ACTIVE, Placement, Replies, Reply, Service};
use crate::slab::{Id, Slab};
use crate::state::{Arrival, Departure, Inbox, Inboxes, LaneState, MatchState, Op, Stage};

fn pattern_of(context: u64) -> Envelope {
    Envelope { context, source: ANY_SOURCE, tag: ACTIVE }
}

/// Asks the service where a message goes. The buffer is valid for as long as the second part is kept.
fn find_room(
    service: &mut dyn Service,
    (peer, label, len): (Peer, Label, usize),
) -> (Buffer, Option<(Peer, Label, Vec<u8>)>) {
    match service.place(label, len) {
        Placement::At(room) => (room, None),
        Placement::Staged(room) => {
            let mut bytes = vec![0; len.min(room)];
            // SAFETY: the vector is left alone in the inbox until the receive has ended.
            (unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) }, Some((peer, label, bytes)))
        }
    }
}

/// Hands the service the message whose data was on its way, if that has come. Returns whether it has.
#[inline]
fn end_arrival(inbox: &mut Inbox, ops: &mut Slab<Op>, replies: &mut Replies) -> bool {
    let has_come = |arrival: &mut Arrival| ops[arrival.receive].outcome().is_some();
    let Some(Arrival { receive, staged }) = inbox.arrival.take_if(has_come) else { return false };
    let outcome = ops.remove(receive).outcome;
    match staged.filter(|_| outcome.fault.is_none()) {
        Some((peer, label, bytes)) => inbox.service.serve(peer, label, &bytes, replies),
        None => inbox.service.placed(outcome),
    }
    true
}

impl MatchState {
    /// It begins with the messages that have come already.
    pub fn open_inbox(&mut self, context: u64, service: Box<dyn Service>) {
        let mut inbox = Inbox { service, waiting: VecDeque::new(), arrival: None, is_due: false };
        while let Some(message) = self.find_message(&pattern_of(context), true) {
            self.unexpected.claim(message);
            inbox.waiting.push_back(message);
        }
        assert!(self.inboxes.by_context.insert(context, inbox).is_none(), "a context has only one service");
        self.inboxes.make_due(context);
        self.tasks = 1;
    }

    /// Has each inbox look whether it should ask a starved peer for a message.
    pub(super) fn review_inboxes(&mut self) {
        let contexts: Vec<u64> = self.inboxes.by_context.keys().copied().collect();
        contexts.into_iter().for_each(|context| self.inboxes.make_due(context));
    }

    fn may_serve(&self) -> bool {
        !self.is_paused && self.inboxes.replies.queue.len() + self.inboxes.departures.len() < MOST_REPLIES
    }

    /// Takes the start of an eager message, unless that has to wait.
    #[inline(never)]
    pub(super) fn try_serve(&mut self, peer: Peer, label: Label, len: usize, start: &[u8]) -> bool {
        let (context, may_serve) = (label.envelope.context, self.may_serve());
        let Inboxes { by_context, replies, .. } = &mut self.inboxes;
        let Some(inbox) = by_context.get_mut(&context) else { return false };
        if may_serve {
            end_arrival(inbox, &mut self.ops, replies);
        }
        if !(may_serve && inbox.waiting.is_empty() && inbox.arrival.is_none() && inbox.service.is_open()) {
            return false;
        }
        if start.len() == len {
            inbox.service.serve(peer, label, start, replies);
            // Tiny replies leave at once, and the others once the channels are free.
            while let Some((to, Reply::Bytes(bytes))) = replies.queue.front_mut()
                // SAFETY: the buffer is used only for this call.
                && self.links.try_send_tiny(*to, &unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) })
            {
                replies.spare = std::mem::take(bytes);
                replies.queue.pop_front();
                self.chores += 1;
            }
            self.inboxes.have_work |= !replies.queue.is_empty();
            let cost = self.links.get(peer).1.cost(len);
            self.owe(peer, cost);
        } else {
            let (room, staged) = find_room(&mut *inbox.service, (peer, label, len));
            let receive = self.ops.insert(Op::new(room, Stage::Receiving, peer, 0));
            inbox.arrival = Some(Arrival { receive, staged });
            self.inboxes.make_due(context);
            self.deliver_to(receive, peer, label, len, start);
        }
        true
    }

    /// Serves what has come, in order. Returns whether it got anywhere.
    fn attend_inbox(&mut self, inbox: &mut Inbox) -> bool {
        let mut moved = false;
        if let Some(fault) = inbox.service.closure() {
            moved = !inbox.waiting.is_empty();
            inbox.waiting.drain(..).for_each(|message| self.drop_message(message, fault));
        }
        loop {
            moved |= end_arrival(inbox, &mut self.ops, &mut self.inboxes.replies);
            let is_ready = inbox.arrival.is_none() && self.may_serve() && inbox.service.is_open();
            let Some(message) = is_ready.then(|| inbox.waiting.pop_front()).flatten() else { return moved };
            self.take_waiting(inbox, message);
            moved = true;
        }
    }

    fn take_waiting(&mut self, inbox: &mut Inbox, message: Id) {
        let waiting = self.unexpected.get(message);
        let (peer, label, len) = (waiting.peer, waiting.label, waiting.len);
        if !waiting.is_whole() {
            let (room, staged) = find_room(&mut *inbox.service, (peer, label, len));
            inbox.arrival = Some(Arrival { receive: self.take_message(message, room, 0), staged });
        } else {
            let message = self.remove_message(message);
            inbox.service.serve(peer, label, message.data(), &mut self.inboxes.replies);
            let cost = self.links.get(peer).1.cost(len);
            self.owe(peer, cost);
            self.recycle(message);
        }
    }

    fn attend_inboxes(&mut self) -> bool {
        let mut moved = false;
        for place in (0..self.inboxes.due.len()).rev() {
            let context = self.inboxes.due[place];
            let mut inbox = self.inboxes.by_context.remove(&context).expect("only open inboxes are due");
            moved |= self.attend_inbox(&mut inbox);
            if inbox.waiting.is_empty() && inbox.arrival.is_none() {
                inbox.is_due = false;
                self.inboxes.due.swap_remove(place);
                if !self.starved.is_empty() {
                    self.ask_starved(ANYONE, Want { pattern: pattern_of(context), is_probe: true });
                }
            }
            self.inboxes.by_context.insert(context, inbox);
        }
        moved
    }
}

impl LaneState {
    /// Returns whether anything moved.
    pub(super) fn attend_services(&mut self) -> bool {
        // A checkpoint is emptying the channels.
        if self.matching.is_paused {
            return false;
        }
        let MatchState { inboxes, ops, .. } = &mut self.matching;
        let departing = inboxes.departures.len();
        inboxes
            .departures
            .retain(|&Departure { send, .. }| ops[send].outcome().map(|_| ops.remove(send)).is_none());
        let mut moved = (inboxes.departures.len() < departing) | self.matching.attend_inboxes();
        while let Some((to, reply)) = self.matching.inboxes.replies.queue.pop_front() {
            let (data, mut bytes) = match reply {
                Reply::Memory(data) => (Some(data), Vec::new()),
                Reply::Bytes(bytes) => (None, bytes),
            };
            // SAFETY: the vector is left alone among the departures until the send has ended.
            let data = data.unwrap_or_else(|| unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) });
            let send = self.start_send(to.peer, to.label(), &data, false, 0);
            let inboxes = &mut self.matching.inboxes;
            match send {
                Some(send) => inboxes.add_departure(Departure {
                    send,
                    context: Some(to.envelope.context),
                    _bytes: bytes,
                }),

                None => inboxes.replies.spare = bytes,
            }
            moved = true;
        }
        let inboxes = &mut self.matching.inboxes;
        inboxes.have_work = !(inboxes.due.is_empty() && inboxes.departures.is_empty());
        moved
    }

    /// Drops the messages that wait. Returns the service, unless the engine still uses memory that it has named.
    pub fn try_close_inbox(&mut self, context: u64) -> Option<Box<dyn Service>> {
        let inboxes = &mut self.matching.inboxes;
        let is_replying = inboxes.departures.iter().any(|departure| departure.context == Some(context))
            || inboxes.replies.queue.iter().any(|(to, _)| to.envelope.context == context);
        if is_replying || inboxes.by_context[&context].arrival.is_some() {
            return None;
        }
        let inbox = inboxes.by_context.remove(&context)?;
        inboxes.due.retain(|&other| other != context);
        // Valgrind reports a hash table that is left at the exit as possibly lost.
        if inboxes.by_context.is_empty() {
            inboxes.by_context.shrink_to_fit();
        }
        inbox.waiting.into_iter().for_each(|message| self.matching.drop_message(message, Fault::Revoked));
        self.settle();
        Some(inbox.service)
    }
}
