//! A lane as its users see it: where sends, receives and probes start.

use std::sync::Arc;

use rankwire_datatype::{Buffer, Fold};
use rankwire_transport::Peer;

use crate::engine::{Engine, Lane};
use crate::frame::{ANYONE, Label, Notice, Outgoing};
use crate::matching::Envelope;
use crate::operation::Operation;
use crate::outcome::{Fault, Outcome};
use crate::protocol::Pending;
use crate::slab::Id;
use crate::tasks::{Pollers, ShownWait};

/// A message that a matched probe has reserved.
pub struct Claim {
    pub(crate) lane: &'static Lane,
    pub(crate) message: Id,
}

impl Claim {
    pub fn receive(self, buffer: Buffer, owner: u32) -> Operation {
        let receive = self.lane.state.lock().receive_message(self.message, buffer, owner);
        Operation::pending(self.lane, receive)
    }
}

/// Each `owner` below is a number of the caller's, which comes back with the outcome of a [`crate::RequestId`].
impl Lane {
    pub fn engine(&self) -> &'static Engine {
        self.engine
    }

    pub fn number(&self) -> usize {
        self.number
    }

    /// Starts any send, on the inline path if it can. A synchronous one completes only once it has matched.
    pub fn send(&'static self, to: Outgoing, buffer: &Buffer, synchronous: bool, owner: u32) -> Operation {
        if !synchronous && self.try_send(to, buffer) {
            return Operation::complete(self, Outcome::EMPTY);
        }
        self.send_in_general(to, buffer, synchronous, owner)
    }

    /// The same for a caller that has tried the inline path.
    #[inline]
    pub fn send_in_general(
        &'static self,
        to: Outgoing,
        buffer: &Buffer,
        synchronous: bool,
        owner: u32,
    ) -> Operation {
        let send = self.state.lock().send(to.peer, to.label(), buffer, synchronous, owner);
        send.map_or(Operation::complete(self, Outcome::EMPTY), |send| Operation::pending(self, send))
    }

    /// A receive that no death fails.
    pub fn receive(&'static self, pattern: Envelope, buffer: Buffer, owner: u32) -> Operation {
        self.receive_from(ANYONE, pattern, buffer, owner)
    }

    /// `peer` is the pattern's source.
    #[inline(always)]
    pub fn receive_from(
        &'static self,
        peer: Peer,
        pattern: Envelope,
        buffer: Buffer,
        owner: u32,
    ) -> Operation {
        let receive = self.state.lock().receive(peer, pattern, buffer, owner);
        Operation::pending(self, receive)
    }

    /// The same, but `fold` may take the data first, as far as it streams through shared memory. The
    /// caller drops the fold once the receive has ended.
    pub fn receive_folding(
        &'static self,
        peer: Peer,
        pattern: Envelope,
        buffer: Buffer,
        fold: &Arc<Fold>,
    ) -> Operation {
        let receive = self.state.lock().receive_folding(peer, pattern, buffer, fold);
        Operation::pending(self, receive)
    }

    /// A receive of data that would leave the caches before the program reads it, and push other data out on its way.
    pub fn receive_past_caches(&'static self, peer: Peer, pattern: Envelope, buffer: Buffer) -> Operation {
        let receive = self.state.lock().receive_past_caches(peer, pattern, buffer);
        Operation::pending(self, receive)
    }

    /// Describes the message that a receive would get, if one is waiting, or how it would fail. It makes no progress.
    #[inline]
    pub fn probe(&self, peer: Peer, pattern: &Envelope) -> Option<Outcome> {
        let mut state = self.state.lock();
        let found = state.probe(pattern, false).map(|(_, outcome)| outcome);
        found.or_else(|| state.matching.failure_of(peer, pattern))
    }

    /// Like [`Lane::probe`], but no other receive can get the message afterwards.
    pub fn claim(&'static self, pattern: &Envelope) -> Option<(Claim, Outcome)> {
        let (message, outcome) = self.state.lock().probe(pattern, true)?;
        Some((Claim { lane: self, message }, outcome))
    }

    /// The label of a waiting message that the pattern admits, and that is `wanted`.
    pub fn find_label(&self, pattern: &Envelope, wanted: impl Fn(&Label) -> bool) -> Option<Label> {
        self.state.lock().find_label(pattern, wanted)
    }

    /// What a receive would fail with, if no message were waiting for it.
    pub fn fault_of(&self, peer: Peer, pattern: &Envelope) -> Option<Fault> {
        self.state.lock().matching.fault_of(peer, pattern)
    }

    /// Fails the receives with that context and tag, and all later operations. `ANY_TAG` closes all tags.
    /// A send whose RTS has gone fails once its receiver has answered.
    pub fn close(&self, context: u64, tag: i32, fault: Fault) {
        self.state.lock().close(context, tag, fault);
        self.engine.call_for_review();
        self.engine.wake_threads();
    }

    /// Says whether the context's receives from any source are held up.
    pub fn hold(&self, context: u64, is_held: bool) {
        self.state.lock().hold(context, is_held);
    }

    pub fn notify(&self, peer: Peer, notice: Notice) {
        self.state.lock().notify(peer, notice);
    }

    /// For a task that has got further without a message. The rank then neither falls asleep nor seems deadlocked.
    pub fn note_step(&self) {
        self.tasks.note_step();
    }

    /// For a task that waits for something other than an operation.
    pub fn show_wait(&'static self, wait: Pending) -> ShownWait {
        self.tasks.show_wait(wait)
    }

    /// The program is about to leave MPI with an operation under way, so peers may need the helper.
    #[inline]
    pub fn expect_absence(&self) {
        self.state.lock().matching.want_helper();
    }

    /// Runs a future as far as it goes now, and goes on with it in this lane's progress whenever it has been woken.
    pub fn spawn(&'static self, pollers: Pollers, future: impl Future<Output = ()> + Send + 'static) {
        self.engine.helper.note_float_mode();
        if self.tasks.spawn(pollers, Box::pin(future)) {
            return;
        }
        let matching = &mut self.state.lock().matching;
        matching.want_helper();
        (matching.tasks, matching.has_shared_tasks) = (1, self.tasks.are_shared());
        matching.show_work();
        // A thread that is asleep must take over, if the task has been woken already.
        matching.page.doorbell.ring_under_lock();
    }
}
