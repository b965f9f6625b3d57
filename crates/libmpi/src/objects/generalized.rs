//! Generalised requests: those that the program completes itself.

use std::sync::atomic::{AtomicU8, Ordering};

use rankwire_mpi::Result;
use rankwire_mpi::p2p::Status;
use rankwire_mpi::request::Completion;

use crate::abi::RawStatus;
use crate::codes;

pub type QueryFn = Option<extern "C" fn(usize, &mut RawStatus) -> i32>;
pub type FreeFn = Option<extern "C" fn(usize) -> i32>;
pub type CancelFn = Option<extern "C" fn(usize, i32) -> i32>;

const COMPLETE: u8 = 1;
const FREED: u8 = 2;

pub struct Generalized {
    query: QueryFn,
    free: FreeFn,
    cancel: CancelFn,
    extra_state: usize,
    state: AtomicU8,
}

impl Generalized {
    pub fn new(query: QueryFn, free: FreeFn, cancel: CancelFn, extra_state: usize) -> Generalized {
        Generalized { query, free, cancel, extra_state, state: AtomicU8::new(0) }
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
        let code = self.query.map_or(0, |query| query(self.extra_state, &mut status));
        Completion { status: status.to_status(), result: codes::from_callback(code, "request's query") }
    }

    pub fn release(&self) -> Result {
        codes::from_callback(self.free.map_or(0, |free| free(self.extra_state)), "request's free")
    }

    pub fn cancel(&self) -> Result {
        let code = self.cancel.map_or(0, |cancel| cancel(self.extra_state, self.is_complete().into()));
        codes::from_callback(code, "request's cancel")
    }
}
