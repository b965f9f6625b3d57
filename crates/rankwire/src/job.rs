//! This process's time as a rank, and the failures that end the job.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::fmt::Arguments;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use rankwire_mpi::Runtime;

use crate::Result;
use crate::error::ensure;

/// The status of a Rust program that has panicked.
const PANIC_STATUS: i32 = 101;

static HAS_STARTED: AtomicBool = AtomicBool::new(false);
/// One word, so that a short message tests for both with one load.
static STATE: AtomicU8 = AtomicU8::new(0);
const HAS_ENDED: u8 = 1;
const IS_RECORDED: u8 = 2;

pub(crate) fn ensure_first_time() -> Result {
    ensure!(!HAS_STARTED.swap(true, Ordering::Relaxed), Other, "a process can run or launch only one job");
    Ok(())
}

pub(crate) fn mark_ended() {
    STATE.store(HAS_ENDED, Ordering::Relaxed);
}

pub(crate) fn mark_recorded() {
    STATE.store(IS_RECORDED, Ordering::Relaxed);
}

#[inline(always)]
fn has_ended() -> bool {
    STATE.load(Ordering::Relaxed) == HAS_ENDED
}

#[inline(always)]
pub(crate) fn is_recorded() -> bool {
    STATE.load(Ordering::Relaxed) == IS_RECORDED
}

/// Whether the job runs, and is not recorded.
#[inline(always)]
pub(crate) fn is_plain() -> bool {
    STATE.load(Ordering::Relaxed) == 0
}

#[inline(always)]
pub(crate) fn ensure_running() -> Result {
    ensure!(!has_ended(), Other, "the job has ended");
    Ok(())
}

/// A hook, since a destructor that runs while the stack unwinds might wait for the other ranks.
pub(crate) fn end_job_on_panic(runtime: &'static Runtime) {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if has_ended() {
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
