//! Active messages: those that go to a handler, and need no receive.
//!
//! They are sent like any other, so they cost credit and keep their order. The receiver does not match them. It puts
//! each in the inbox of its context, and wakes the task that handles them. An idle handler costs nothing.

use std::collections::VecDeque;
use std::task::{Poll, Waker};

use crate::frame::{ANYONE, Want};
use crate::matching::Envelope;
use crate::outcome::Fault;
use crate::slab::Id;
use crate::state::{Inbox, LaneState, MatchState, Message};

impl Inbox {
    pub(super) fn admits(&self, message: &Envelope) -> bool {
        self.room > 0 && self.pattern.admits(message)
    }

    pub(super) fn add(&mut self, message: Id) -> Id {
        self.room -= 1;
        self.messages.push_back(message);
        self.waker.wake_by_ref();
        message
    }
}

impl MatchState {
    /// The next `room` messages that the pattern admits go there, beginning with those that have come already.
    pub fn open_inbox(&mut self, pattern: Envelope, room: usize) {
        let mut inbox = Inbox { pattern, room, messages: VecDeque::new(), waker: Waker::noop().clone() };
        while inbox.room > 0
            && let Some(message) = self.unexpected.find(&pattern)
        {
            self.unexpected.claim(inbox.add(message));
        }
        assert!(self.inboxes.insert(pattern.context, inbox).is_none(), "a context has only one handler");
    }

    /// Has each handler look whether it should ask a starved peer for a message, or give up.
    pub(super) fn wake_handlers(&self) {
        self.inboxes.values().for_each(|inbox| inbox.waker.wake_by_ref());
    }
}

impl LaneState {
    /// The next message of the inbox, as an entry of the unexpected ones. `None` if no more will come.
    pub fn poll_inbox(&mut self, context: u64, waker: &Waker) -> Poll<Option<Id>> {
        let Some(inbox) = self.matching.inboxes.get_mut(&context) else { return Poll::Ready(None) };
        let (message, pattern) = (inbox.messages.pop_front(), inbox.pattern);
        if message.is_some() || inbox.room == 0 {
            return Poll::Ready(message);
        }
        inbox.waker.clone_from(waker);
        if self.matching.fault_of(ANYONE, &pattern).is_some() {
            return Poll::Ready(None);
        }
        self.ask_for_parked(ANYONE, Want { pattern, is_probe: true });
        Poll::Pending
    }

    /// Takes a message out of the unexpected ones if all its data is here, which saves a copy.
    pub fn take_if_whole(&mut self, message: Id) -> Option<Message> {
        let waiting = self.matching.unexpected.get(message);
        if waiting.rendezvous().is_some() || waiting.data().len() < waiting.len {
            return None;
        }
        let message = self.matching.remove_message(message);
        let cost = self.matching.links.get(message.peer).1.cost(message.len);
        self.matching.owe(message.peer, cost);
        self.settle();
        Some(message)
    }

    pub fn close_inbox(&mut self, context: u64) {
        let left = self.matching.inboxes.remove(&context).map(|inbox| inbox.messages).unwrap_or_default();
        left.into_iter().for_each(|message| self.matching.drop_message(message, Fault::Revoked));
        // Valgrind reports a hash table that is left at the exit as possibly lost.
        if self.matching.inboxes.is_empty() {
            self.matching.inboxes.shrink_to_fit();
        }
        self.settle();
    }
}
