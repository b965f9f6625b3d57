//! This process's time as a rank, and the failures that end the job.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::fmt::Arguments;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

use rankwire_mpi::Runtime;

use crate::Result;
use crate::error::ensure;

/// The status of a Rust program that has panicked.
const PANIC_STATUS: i32 = 101;

static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static HAS_ENDED: AtomicBool = AtomicBool::new(false);

pub(crate) fn ensure_first_time() -> Result {
    ensure!(!HAS_STARTED.swap(true, Ordering::Relaxed), Other, "a process can run or launch only one job");
    Ok(())
}

pub(crate) fn mark_ended() {
    HAS_ENDED.store(true, Ordering::Relaxed);
}

#[inline(always)]
pub(crate) fn ensure_running() -> Result {
    ensure!(!HAS_ENDED.load(Ordering::Relaxed), Other, "the job has ended");
    Ok(())
}

/// A hook, since a destructor that runs while the stack unwinds might wait for the other ranks.
pub(crate) fn end_job_on_panic(runtime: &'static Runtime) {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if HAS_ENDED.load(Ordering::Relaxed) {
            return usual(panic);
        }
        let trace = Backtrace::capture();
        match trace.status() {
            BacktraceStatus::Captured => fail(runtime, PANIC_STATUS, format_args!("{panic}\n{trace}")),
            _ => fail(runtime, PANIC_STATUS, format_args!("{panic}")),
        }
    }));
}

/// Runs a program's code while the core holds borrowed memory. The program may have replaced our hook.
pub(crate) fn without_unwinding<T>(runtime: &Runtime, code: impl FnOnce() -> T) -> T {
    panic::catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str);
        let message = message.or(payload.downcast_ref().copied()).unwrap_or("no message");
        fail(runtime, PANIC_STATUS, format_args!("panicked: {message}"))
    })
}

pub(crate) fn fail(runtime: &Runtime, status: i32, what: Arguments) -> ! {
    // There is nowhere to report that this failed.
    let _ = io::stderr().write_all(format!("rank {} {what}\n", runtime.me).as_bytes());
    runtime.abort(status)
}
