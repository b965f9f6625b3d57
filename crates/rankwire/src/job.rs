//! This process's time as a rank, and the failures that end the job.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::error::Error;
use std::fmt::Arguments;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

use rankwire_mpi::{Runtime, world};

use crate::error::ensure;
use crate::{Communicator, Result};

/// The status of a Rust program that has panicked.
const PANIC_STATUS: i32 = 101;

static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static HAS_ENDED: AtomicBool = AtomicBool::new(false);

/// Runs `rank` with the world that a launcher has started, or else with a world of one.
///
/// It returns once `rank` has returned on every rank. If `rank` returns an error, or any thread panics
/// meanwhile, the message is printed with the rank's number and the whole job ends.
///
/// ```
/// let size = rankwire::run(|world| Ok(world.size()))?;
/// assert_eq!(size, 1);
/// # Ok::<(), rankwire::Error>(())
/// ```
///
/// # Errors
/// If the process cannot join its job, or has been a rank before.
pub fn run<T>(rank: impl FnOnce(&Communicator) -> Result<T, Box<dyn Error>>) -> Result<T> {
    ensure_first_time()?;
    let runtime = Runtime::start()?;
    end_job_on_panic(runtime);
    let world = Communicator::new(world::make_world(runtime));
    world::initialize(world.core()?)?;
    let value = without_unwinding(runtime, || rank(&world))
        .unwrap_or_else(|error| fail(runtime, 1, format_args!("failed: {error}")));
    world::finalize(world.core()?)?;
    HAS_ENDED.store(true, Ordering::Relaxed);
    runtime.sign_off()?;
    Ok(value)
}

pub(crate) fn ensure_first_time() -> Result {
    ensure!(!HAS_STARTED.swap(true, Ordering::Relaxed), Other, "a process can run or launch only one job");
    Ok(())
}

#[inline(always)]
pub(crate) fn ensure_running() -> Result {
    ensure!(!HAS_ENDED.load(Ordering::Relaxed), Other, "the job has ended");
    Ok(())
}

/// A hook, since a destructor that runs while the stack unwinds might wait for the other ranks.
fn end_job_on_panic(runtime: &'static Runtime) {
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

fn fail(runtime: &Runtime, status: i32, what: Arguments) -> ! {
    // There is nowhere to report that this failed.
    let _ = io::stderr().write_all(format!("rank {} {what}\n", runtime.me).as_bytes());
    runtime.abort(status)
}
