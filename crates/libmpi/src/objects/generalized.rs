//! Generalised requests: those that the program completes itself.

use std::sync::atomic::{AtomicU8, Ordering};

use rankwire_mpi::Result;
use rankwire_mpi::p2p::Status;
use rankwire_mpi::request::Completion;

use crate::abi::RawStatus;
use crate::codes;

pub type QueryFn = Option<extern "C" fn(usize, &mut RawStatus) -> i32>;
pub type PollFn = QueryFn;
pub type FreeFn = Option<extern "C" fn(usize) -> i32>;
pub type CancelFn = Option<extern "C" fn(usize, i32) -> i32>;

const COMPLETE: u8 = 1;
const FREED: u8 = 2;

#[derive(Clone, Copy)]
pub struct Callbacks {
    pub query: QueryFn,
    pub free: FreeFn,
    pub cancel: CancelFn,
    /// MPICH's extension: it is called by whoever looks at the request, and may complete it.
    pub poll: PollFn,
}

pub struct Generalized {
    callbacks: Callbacks,
    extra_state: usize,
    state: AtomicU8,
}

impl Generalized {
    pub fn new(callbacks: Callbacks, extra_state: usize) -> Generalized {
        Generalized { callbacks, extra_state, state: AtomicU8::new(0) }
    }

    /// Returns whether there was a function to call.
    pub fn poll(&self) -> Result<bool> {
        let Some(poll) = self.callbacks.poll.filter(|_| !self.is_complete()) else { return Ok(false) };
        codes::from_callback(poll(self.extra_state, &mut RawStatus::default()), "request's poll")
            .map(|()| true)
    }

    pub fn is_complete(&self) -> bool {
        self.state.load(Ordering::Acquire) & COMPLETE != 0
    }

    /// Returns whether the program has freed the request already.
    pub fn mark_complete(&self) -> bool {
        self.state.fetch_or(COMPLETE, Ordering::AcqRel) == FREED
    }

    /// Returns whether the request is complete.
    pub fn mark_freed(&self) -> bool {
        self.state.fetch_or(FREED, Ordering::AcqRel) == COMPLETE
    }

    pub fn query(&self) -> Completion {
        let mut status = RawStatus::default();
        status.assign(&Status::EMPTY);
        let code = self.callbacks.query.map_or(0, |query| query(self.extra_state, &mut status));
        Completion { status: status.to_status(), result: codes::from_callback(code, "request's query") }
    }

    pub fn release(&self) -> Result {
        codes::from_callback(self.callbacks.free.map_or(0, |free| free(self.extra_state)), "request's free")
    }

    pub fn cancel(&self) -> Result {
        let code =
            self.callbacks.cancel.map_or(0, |cancel| cancel(self.extra_state, self.is_complete().into()));
        codes::from_callback(code, "request's cancel")
    }
}
