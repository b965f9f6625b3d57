//! A lane as its users see it: where sends, receives and probes start.

use rankwire_datatype::Buffer;
use rankwire_sys::lock::BiasedLock;
use rankwire_transport::Peer;

use crate::engine::Engine;
use crate::frame::{Envelope, Label};
use crate::lane::{Outcome, State};
use crate::operation::Operation;
use crate::slab::Id;
use crate::tasks::{Tasks, poll_once};

#[repr(align(128))]
pub struct Lane {
    pub(crate) state: BiasedLock<State>,
    pub(crate) tasks: Tasks,
    pub(crate) engine: &'static Engine,
    pub(crate) number: usize,
    pub(crate) crowded: bool,
}

/// Where a message goes, and what it says about itself.
#[derive(Clone, Copy)]
pub struct Outgoing {
    pub peer: Peer,
    pub envelope: Envelope,
    /// Handed to the receiver, and not matched on.
    pub signature: u32,
}

impl Outgoing {
    #[inline(always)]
    fn label(self) -> Label {
        Label { envelope: self.envelope, signature: self.signature }
    }
}

/// A message that a matched probe has reserved.
pub struct Claim {
    lane: &'static Lane,
    message: Id,
}

impl Claim {
    pub fn receive(self, buffer: Buffer, owner: u32) -> Operation {
        let receive = self.lane.state.lock().receive_message(self.message, buffer, owner);
        Operation::pending(self.lane, receive)
    }
}

/// Each `owner` below is a number of the caller's, which comes back with a ticket's outcome.
impl Lane {
    pub fn engine(&self) -> &'static Engine {
        self.engine
    }

    pub fn number(&self) -> usize {
        self.number
    }

    /// Sends a message at once if it is short and nothing is in its way.
    #[inline(always)]
    pub fn try_send(&self, to: Outgoing, buffer: &Buffer) -> bool {
        self.state.lock().try_send_short(to.peer, to.label(), buffer)
    }

    /// A synchronous send completes only once it has matched.
    pub fn send(&'static self, to: Outgoing, buffer: &Buffer, synchronous: bool, owner: u32) -> Operation {
        let send = self.state.lock().send(to.peer, to.label(), buffer, synchronous, owner);
        send.map_or(Operation::complete(self, Outcome::EMPTY), |send| Operation::pending(self, send))
    }

    /// Receives a short message from `peer` if it is the next thing to come, and comes soon.
    #[inline(always)]
    pub fn try_receive(&self, peer: Peer, pattern: Envelope, buffer: &Buffer) -> Option<Outcome> {
        self.state.lock().try_receive_short(peer, pattern, buffer, self.direct_spins())
    }

    #[inline(always)]
    pub fn receive(&'static self, pattern: Envelope, buffer: Buffer, owner: u32) -> Operation {
        let receive = self.state.lock().receive(pattern, buffer, owner);
        Operation::pending(self, receive)
    }

    /// Describes the message that a receive would get, if one is waiting. It makes no progress.
    pub fn probe(&self, pattern: &Envelope) -> Option<Outcome> {
        Some(self.state.lock().probe(pattern, false)?.1)
    }

    /// Like [`Lane::probe`], but no other receive can get the message afterwards.
    pub fn claim(&'static self, pattern: &Envelope) -> Option<(Claim, Outcome)> {
        let (message, outcome) = self.state.lock().probe(pattern, true)?;
        Some((Claim { lane: self, message }, outcome))
    }

    /// Runs a future as far as it goes now, and from then on whenever this lane makes progress.
    pub fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        let mut task = Box::pin(future);
        if poll_once(task.as_mut()).is_none() {
            self.tasks.push(task);
            // A thread that is asleep may have just handled what the task waits for.
            self.engine.wake_threads();
        }
    }
}
