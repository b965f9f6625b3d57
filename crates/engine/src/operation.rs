//! A send or receive that has started: as a future, or as a number for a C handle.

use std::pin::Pin;
use std::task::{Context, Poll};

use crate::engine::Engine;
use crate::handle::Lane;
use crate::lane::{Focus, Outcome, State};
use crate::slab::Id;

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

    /// The outcome, if there is one yet. It makes no progress.
    #[inline]
    pub fn check(&mut self) -> Option<Outcome> {
        let outcome = match self.phase {
            Phase::Complete(outcome) => return Some(outcome),
            Phase::Pending(id) => {
                let books = &mut self.lane.state.lock().books;
                let outcome = books.ops[id].outcome()?;
                books.retire(id);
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
            self.lane.state.lock().books.detach(id);
        }
        std::mem::forget(self);
    }

    /// Leaves the operation in its lane under a ticket. Gives it back if it completed on the spot,
    /// or if the lane has more operations than tickets can name.
    #[inline(always)]
    pub fn into_request_id(self) -> Result<RequestId, Operation> {
        match self.phase {
            Phase::Pending(id) if id.index() < RequestId::INDICES => {
                let ticket = RequestId::new(self.lane.number, id);
                std::mem::forget(self);
                Ok(ticket)
            }
            _ => Err(self),
        }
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
    fn poll(self: Pin<&mut Self>, _: &mut Context) -> Poll<Outcome> {
        self.get_mut().check().map_or(Poll::Pending, Poll::Ready)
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
/// safe to use as a ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId(pub u32);

/// The ticket's operation has been retired, or never existed.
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
        engine.lane((self.0 >> (INDEX_BITS + GENERATION_BITS)) as usize % crate::LANES)
    }

    #[inline(always)]
    fn with<R>(self, lane: &Lane, act: impl FnOnce(&mut State, Id) -> R) -> Result<R, UnknownRequest> {
        let mut state = lane.state.lock();
        match state.books.ops.at(self.0 % RequestId::INDICES) {
            Some((id, op)) if RequestId::new(lane.number, id) == self && !op.detached => {
                Ok(act(&mut state, id))
            }
            _ => Err(UnknownRequest),
        }
    }

    /// The outcome and the owner, if the operation has ended. `retire` then ends the ticket too, unless
    /// it is only held up.
    #[inline(always)]
    pub fn check(self, lane: &Lane, retire: bool) -> Result<Option<(Outcome, u32)>, UnknownRequest> {
        self.with(
            lane,
            #[inline(always)]
            |state, id| {
                let op = &state.books.ops[id];
                let ended = (op.outcome()?, op.owner);
                if retire && !op.is_posted() {
                    state.books.ops.remove(id);
                }
                Some(ended)
            },
        )
    }

    /// Ends and retires a receive whose message is the next thing to come, in one frame, and comes soon. The
    /// receive must be `TINY` or not, as given.
    #[inline(always)]
    pub fn try_finish<const TINY: bool>(self, lane: &Lane) -> Option<Outcome> {
        lane.state.with_favoured(
            #[inline(always)]
            |state| {
                state.try_finish::<TINY>(|id| RequestId::new(lane.number, id) == self, || lane.direct_spins())
            },
        )
    }

    pub fn cancel(self, lane: &Lane) -> Result<(), UnknownRequest> {
        self.with(lane, State::cancel)
    }

    pub fn detach(self, lane: &Lane) -> Result<(), UnknownRequest> {
        self.with(lane, |state, id| state.books.detach(id))
    }
}

/// A lane's lock, taken once for many tickets.
pub struct Requests<'a> {
    state: &'a mut State,
    lane: usize,
    spins: u32,
}

impl Requests<'_> {
    /// `None` if the lock is not to be had for free. `act` must not use the lane otherwise.
    #[inline(always)]
    pub fn of<R>(lane: &Lane, act: impl FnOnce(Requests) -> R) -> Option<R> {
        lane.state.with_favoured(
            #[inline(always)]
            |state| Some(act(Requests { state, lane: lane.number, spins: lane.direct_spins() })),
        )
    }

    /// [`RequestId::check`] in its commonest case: it retires an operation that has ended without an error.
    #[inline(always)]
    pub fn try_retire(&mut self, ticket: RequestId) -> Option<Outcome> {
        self.state.try_retire(ticket.0 % RequestId::INDICES, |id| RequestId::new(self.lane, id) == ticket)
    }

    /// [`RequestId::try_finish`] for the oldest receives in turn, at most for as long as each is `wanted` and its message
    /// is there. `wanted` is told how many have gone before, and leaves a note for `report`. It returns how many.
    #[inline(always)]
    pub fn try_finish_run<T>(
        &mut self,
        wanted: impl Fn(usize, RequestId) -> Option<T>,
        report: impl Fn(T, Outcome),
    ) -> usize {
        let lane = self.lane;
        self.state.try_finish_run(
            self.spins,
            RequestId::INDICES,
            #[inline(always)]
            move |before, id| wanted(before, RequestId::new(lane, id)),
            report,
        )
    }
}
