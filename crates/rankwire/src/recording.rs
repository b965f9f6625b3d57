//! Tells the recorder of each call, under `mpiexec -profile`, `-trace` and `-report`.

use rankwire_mpi::Comm;
use rankwire_mpi::recorder::{self, Function, RequestKey, Traffic};

use crate::data::measures;
use crate::{Data, Result};

/// A [`Call`] with that name, on that communicator if it has one.
macro_rules! call {
    ($name:expr, $comm:expr) => {{
        static FUNCTION: rankwire_mpi::recorder::Function =
            rankwire_mpi::recorder::Function::new($name, $crate::recording::is_poll($name));
        match $crate::job::is_recorded() {
            true => $crate::recording::begin(&FUNCTION, $comm),
            false => $crate::recording::Call::UNRECORDED,
        }
    }};
}
pub(crate) use call;

pub const fn is_poll(name: &str) -> bool {
    matches!(name.as_bytes(), b"is_complete" | b"try_probe" | b"try_claim" | b"PartitionedReceive::arrived")
}

#[inline(always)]
pub fn bytes<T: Data>(items: &[T]) -> u64 {
    (items.len() as u64).saturating_mul(measures::<T>().packed as u64)
}

/// It ends when it is dropped. Unless the job is recorded, each method is one test.
pub struct Call(Option<Box<Recorded>>);

struct Recorded {
    call: recorder::Call,
    has_stopped: bool,
}

/// The agent knows our frames from the program's by this function's name, even if all others are inlined.
#[cold]
#[inline(never)]
pub fn begin(function: &'static Function, comm: Option<&Comm>) -> Call {
    let call = recorder::Call::begin(function, comm.map(|comm| &**comm));
    Call(Some(Box::new(Recorded { call, has_stopped: false })))
}

impl Recorded {
    fn stopped(&mut self) -> &mut recorder::Call {
        if !std::mem::replace(&mut self.has_stopped, true) {
            self.call.stop();
        }
        &mut self.call
    }
}

impl Drop for Recorded {
    #[inline(never)]
    fn drop(&mut self) {
        self.stopped().end();
    }
}

impl Call {
    pub const UNRECORDED: Call = Call(None);

    /// For a call of which only the time counts.
    #[inline(always)]
    pub fn around<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    /// It stops the clock, as do the methods that use it.
    #[inline(always)]
    pub fn note(&mut self, work: impl FnOnce(&mut recorder::Call)) {
        if let Some(recorded) = &mut self.0 {
            work(recorded.stopped());
        }
    }

    /// Runs a collective of that size on `comm`.
    #[inline(always)]
    pub fn collective<R>(
        mut self,
        comm: &Comm,
        bytes: Option<u64>,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let result = work();
        self.met(comm, bytes.filter(|_| result.is_ok()), None);
        result
    }

    #[inline(always)]
    pub fn met(&mut self, comm: &Comm, bytes: Option<u64>, request: Option<RequestKey>) {
        self.note(|call| {
            call.met(comm.context(), request);
            bytes.into_iter().for_each(|bytes| call.moved(Traffic::Collective, bytes));
        });
    }

    #[inline(always)]
    pub fn sent(&mut self, bytes: usize, to: usize, tag: u32, request: Option<RequestKey>) {
        self.note(|call| {
            let message = call.message(to as i32, Some(tag as i32), bytes as u64);
            message.into_iter().for_each(|message| call.sent(message, request));
        });
    }
}
