//! This process's time as a rank, and the failures that end the job.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::error::Error;
use std::fmt::Arguments;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use rankwire_mpi::{Runtime, recorder};
use rankwire_sys::mutex::lock;

use crate::Result;
use crate::error::{ensure, error};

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

/// The process's part in its job, once it has joined.
struct Membership {
    runtime: &'static Runtime,
    /// The world and the sessions that have begun and not ended.
    users: usize,
    has_left: bool,
}

static MEMBERSHIP: Mutex<Option<Membership>> = Mutex::new(None);

pub(crate) fn has_joined() -> bool {
    lock(&MEMBERSHIP).is_some()
}

pub(crate) fn runtime() -> Result<&'static Runtime> {
    let running = lock(&MEMBERSHIP).as_ref().filter(|it| it.users > 0).map(|it| it.runtime);
    running.ok_or_else(|| error!(Other, "no job is running"))
}

/// Counts the world or a session as a user of the job, which the first one joins. `call` begins its record.
pub(crate) fn enter<C>(call: impl FnOnce() -> C) -> Result<(&'static Runtime, C)> {
    let mut membership = lock(&MEMBERSHIP);
    ensure!(!membership.as_ref().is_some_and(|it| it.has_left), Other, "the job has ended");
    STATE.store(if recorder::attach() { IS_RECORDED } else { 0 }, Ordering::Relaxed);
    let call = call();
    let membership = match &mut *membership {
        Some(membership) => membership,
        None => {
            let runtime = Runtime::start()?;
            end_job_on_panic(runtime);
            membership.insert(Membership { runtime, users: 0, has_left: false })
        }
    };
    membership.users += 1;
    Ok((membership.runtime, call))
}

/// The end of a user. After the last, calls fail.
pub(crate) fn leave() {
    if let Some(membership) = &mut *lock(&MEMBERSHIP) {
        membership.users -= 1;
        if membership.users == 0 {
            STATE.store(HAS_ENDED, Ordering::Relaxed);
            rankwire_gpu::finish();
        }
    }
}

/// Leaves the job for good, unless it has a user. Returns the status of the first spawned job that has failed.
pub(crate) fn sign_off() -> Result<Option<i32>> {
    let runtime = match &mut *lock(&MEMBERSHIP) {
        Some(membership) if membership.users == 0 => {
            membership.has_left = true;
            membership.runtime
        }
        _ => return Ok(None),
    };
    runtime.sign_off()?;
    Ok(runtime.wait_for_children())
}

/// Runs a program's closure. Its error or its panic ends the job.
pub(crate) fn or_fail<T>(runtime: &Runtime, code: impl FnOnce() -> Result<T, Box<dyn Error>>) -> T {
    without_unwinding(runtime, code).unwrap_or_else(|error| fail(runtime, 1, format_args!("failed: {error}")))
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
fn end_job_on_panic(runtime: &'static Runtime) {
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

fn fail(runtime: &Runtime, status: i32, what: Arguments) -> ! {
    // There is nowhere to report that this failed.
    let _ = io::stderr().write_all(format!("rank {} {what}\n", runtime.me).as_bytes());
    runtime.abort(status)
}
