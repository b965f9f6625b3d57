//! A send or receive that has started: as a future, or as a number for a C handle.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use rankwire_transport::LANES;

use crate::engine::{Engine, Lane};
use crate::outcome::Outcome;
use crate::protocol::Focus;
use crate::slab::Id;
use crate::state::{LaneState, Stage};
use crate::tasks::waker_of_task;

#[derive(Clone, Copy)]
enum Phase {
    Pending(Id),
    Complete(Outcome),
}

/// Dropping an operation withdraws it. If it has matched already, that waits for it to end.
#[must_use]
pub struct Operation {
    lane: &'static Lane,
    phase: Phase,
}

impl Operation {
    #[inline(always)]
    pub(crate) fn pending(lane: &'static Lane, id: Id) -> Operation {
        Operation { lane, phase: Phase::Pending(id) }
    }

    #[inline(always)]
    pub fn complete(lane: &'static Lane, outcome: Outcome) -> Operation {
        Operation { lane, phase: Phase::Complete(outcome) }
    }

    pub fn lane(&self) -> &'static Lane {
        self.lane
    }

    /// The outcome, if there is one yet. It makes no progress.
    #[inline]
    pub fn check(&mut self) -> Option<Outcome> {
        self.check_or_wake(None)
    }

    /// [`Operation::check`] for a task, which is woken when there is one.
    #[inline]
    pub fn poll_outcome(&mut self, context: &Context) -> Option<Outcome> {
        self.check_or_wake(waker_of_task(context))
    }

    #[inline(always)]
    fn check_or_wake(&mut self, waker: Option<&Waker>) -> Option<Outcome> {
        let outcome = match self.phase {
            Phase::Complete(outcome) => return Some(outcome),
            Phase::Pending(id) => {
                let matching = &mut self.lane.state.lock().matching;
                let Some(outcome) = matching.ops[id].outcome() else {
                    waker.inspect(|waker| matching.set_waker(id, waker));
                    return None;
                };
                matching.retire(id);
                outcome
            }
        };
        self.phase = Phase::Complete(outcome);
        Some(outcome)
    }

    #[inline]
    pub fn wait(mut self) -> Outcome {
        let phase = self.phase;
        let focus = || if let Phase::Pending(id) = phase { Focus::Operation(id) } else { Focus::All };
        self.lane.wait_on(focus, || self.check())
    }

    /// Asks for the operation to end without effect. The outcome says whether it did.
    pub fn cancel(&self) {
        if let Phase::Pending(id) = self.phase {
            self.lane.state.lock().cancel(id);
        }
    }

    /// Lets the operation run to its end unobserved.
    pub fn detach(self) {
        if let Phase::Pending(id) = self.phase {
            self.lane.state.lock().matching.detach(id);
        }
        std::mem::forget(self);
    }

    /// Leaves the operation in its lane under a number. Gives it back if it completed on the spot,
    /// or if the lane has more operations than such numbers can name.
    #[inline(always)]
    pub fn into_request_id(self) -> Result<RequestId, Operation> {
        let Some(request) = self.request_id() else { return Err(self) };
        std::mem::forget(self);
        Ok(request)
    }

    #[inline(always)]
    pub(crate) fn request_id(&self) -> Option<RequestId> {
        let Phase::Pending(id) = self.phase else { return None };
        (id.index() < RequestId::INDICES).then(|| RequestId::new(self.lane.number, id))
    }

    #[cold]
    fn withdraw(&mut self) {
        self.cancel();
        self.lane.wait_for(|| self.check());
    }
}

impl Future for Operation {
    type Output = Outcome;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Outcome> {
        self.get_mut().poll_outcome(context).map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for Operation {
    #[inline(always)]
    fn drop(&mut self) {
        if let Phase::Pending(_) = self.phase {
            self.withdraw();
        }
    }
}

const INDEX_BITS: u32 = 24;
const GENERATION_BITS: u32 = 4;

/// An operation in 30 bits: its lane, the low bits of its generation, and its index. Any number is
/// safe to use as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId(pub u32);

/// The operation has been retired, or never existed.
#[derive(Debug)]
pub struct UnknownRequest;

impl RequestId {
    pub(crate) const INDICES: u32 = 1 << INDEX_BITS;

    #[inline(always)]
    pub(crate) fn new(lane: usize, id: Id) -> RequestId {
        let generation = id.generation() % (1 << GENERATION_BITS);
        RequestId(((lane as u32) << GENERATION_BITS | generation) << INDEX_BITS | id.index())
    }

    #[inline(always)]
    pub fn lane(self, engine: &'static Engine) -> &'static Lane {
        engine.lane((self.0 >> (INDEX_BITS + GENERATION_BITS)) as usize % LANES)
    }

    #[inline(always)]
    fn with<R>(self, lane: &Lane, act: impl FnOnce(&mut LaneState, Id) -> R) -> Result<R, UnknownRequest> {
        let mut state = lane.state.lock();
        match state.matching.ops.at(self.0 % RequestId::INDICES) {
            Some((id, op)) if RequestId::new(lane.number, id) == self && !op.is_detached() => {
                Ok(act(&mut state, id))
            }
            _ => Err(UnknownRequest),
        }
    }

    /// The outcome and the owner, if the operation has ended. `retire` then forgets it too, unless
    /// it is only held up.
    #[inline(always)]
    pub fn check(self, lane: &Lane, retire: bool) -> Result<Option<(Outcome, u32)>, UnknownRequest> {
        self.with(
            lane,
            #[inline(always)]
            |state, id| {
                let op = &state.matching.ops[id];
                let ended = (op.outcome()?, op.owner);
                if retire && !op.is_posted() {
                    state.matching.ops.remove(id);
                }
                Some(ended)
            },
        )
    }

    /// Whether it is a receive that no message has matched.
    pub fn is_unmatched(self, lane: &Lane) -> bool {
        self.with(lane, |state, id| matches!(state.matching.ops[id].stage, Stage::Posted)).unwrap_or(false)
    }

    pub fn cancel(self, lane: &Lane) -> Result<(), UnknownRequest> {
        self.with(lane, LaneState::cancel)
    }

    pub fn detach(self, lane: &Lane) -> Result<(), UnknownRequest> {
        self.with(lane, |state, id| state.matching.detach(id))
    }
}
