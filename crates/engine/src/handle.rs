//! A lane as its users see it: where sends, receives and probes start.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rankwire_datatype::{Buffer, Fold};
use rankwire_sys::lock::BiasedLock;
use rankwire_transport::Peer;

use crate::engine::Engine;
use crate::frame::{ANYONE, Envelope, Label, Notice};
use crate::lane::{Fault, Outcome, Pending, State, has_room_for_halves, is_tiny, suits_halves};
use crate::operation::{Operation, RequestId};
use crate::slab::Id;
use crate::tasks::{ShownWait, Tasks, poll_once};

#[repr(align(128))]
pub struct Lane {
    pub(crate) state: BiasedLock<State>,
    pub(crate) tasks: Tasks,
    pub(crate) engine: &'static Engine,
    pub(crate) number: usize,
    pub(crate) crowded: AtomicBool,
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
        self.try_send_tiny(to, buffer) || self.try_send_short(to, buffer)
    }

    /// The same for a program's blocking send, whose receiver is likely to be in [`Lane::try_receive_blocking`].
    #[inline(always)]
    pub fn try_send_blocking(&self, to: Outgoing, buffer: &Buffer) -> bool {
        suits_halves(buffer.len()) && self.try_send_halves(to, buffer) || self.try_send(to, buffer)
    }

    #[inline(never)]
    fn try_send_halves(&self, to: Outgoing, buffer: &Buffer) -> bool {
        self.state.lock().try_send_halves(to.peer, to.label(), buffer)
    }

    /// [`Lane::try_send`] for a few bytes, on the lane's own thread. It calls nothing.
    #[inline(always)]
    pub fn try_send_tiny(&self, to: Outgoing, buffer: &Buffer) -> bool {
        is_tiny(buffer)
            && self
                .state
                .with_favoured(
                    #[inline(always)]
                    |state| state.try_send_short::<true>(to.peer, to.label(), buffer).then_some(()),
                )
                .is_some()
    }

    #[inline(never)]
    fn try_send_short(&self, to: Outgoing, buffer: &Buffer) -> bool {
        self.state.lock().try_send_short::<false>(to.peer, to.label(), buffer)
    }

    /// A synchronous send completes only once it has matched.
    pub fn send(&'static self, to: Outgoing, buffer: &Buffer, synchronous: bool, owner: u32) -> Operation {
        let send = self.state.lock().send(to.peer, to.label(), buffer, synchronous, owner);
        send.map_or(Operation::complete(self, Outcome::EMPTY), |send| Operation::pending(self, send))
    }

    /// Receives a short message from `peer` if it is the next thing to come, and comes soon.
    #[inline(always)]
    pub fn try_receive(&self, peer: Peer, pattern: Envelope, buffer: &Buffer) -> Option<Outcome> {
        self.state.lock().try_receive_short::<false>(peer, pattern, buffer, || self.direct_spins())
    }

    /// The same, but it also takes the start of a message, and then waits for the rest.
    #[inline(always)]
    pub fn try_receive_blocking(
        &'static self,
        peer: Peer,
        pattern: Envelope,
        buffer: &Buffer,
    ) -> Option<Outcome> {
        let mut state = self.state.lock();
        if let Some(outcome) = state.try_receive_short::<false>(peer, pattern, buffer, || self.direct_spins())
        {
            return Some(outcome);
        }
        if !has_room_for_halves(buffer) {
            return None;
        }
        let taken = state.try_receive_halves(peer, pattern, buffer, self.direct_spins())?;
        drop(state);
        Some(taken.unwrap_or_else(|receive| Operation::pending(self, receive).wait()))
    }

    /// [`Lane::try_receive`] for a few bytes, on the lane's own thread. It calls nothing.
    #[inline(always)]
    pub fn try_receive_tiny(&self, peer: Peer, pattern: Envelope, buffer: &Buffer) -> Option<Outcome> {
        if !is_tiny(buffer) {
            return None;
        }
        self.state.with_favoured(
            #[inline(always)]
            |state| state.try_receive_short::<true>(peer, pattern, buffer, || self.direct_spins()),
        )
    }

    /// [`Lane::receive_from`] and [`Operation::into_request_id`] in their commonest case. It calls nothing.
    #[inline(always)]
    pub fn try_post(&self, peer: Peer, pattern: Envelope, buffer: &Buffer, owner: u32) -> Option<RequestId> {
        let receive = self.state.with_favoured(
            #[inline(always)]
            |state| state.try_post(peer, pattern, buffer, owner, RequestId::INDICES),
        )?;
        Some(RequestId::new(self.number, receive))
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

    /// The same, but `fold` is offered the data first, as far as it streams through shared memory. The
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

    /// Describes the message that a receive would get, if one is waiting. It makes no progress.
    pub fn probe(&self, pattern: &Envelope) -> Option<Outcome> {
        Some(self.state.lock().probe(pattern, false)?.1)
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
        self.state.lock().books.fault_of(peer, pattern)
    }

    /// Fails the receives with that context and tag, and all later operations. `ANY_TAG` closes all tags.
    /// A send that has been offered fails once its receiver has answered.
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
