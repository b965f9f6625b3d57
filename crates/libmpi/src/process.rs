//! How far this process has come with MPI.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use rankwire_datatype::Buffer;
use rankwire_mpi::{Result, Runtime, error};
use rankwire_sys::host;

use crate::table::{self, lock};

/// What `MPI_Init` has settled.
pub struct Initialized {
    pub thread_level: i32,
}

thread_local! {
    /// Not a `ThreadId`: asking for one allocates a handle that Valgrind reports as possibly lost.
    pub static IS_MAIN_THREAD: Cell<bool> = const { Cell::new(false) };
}

static RUNTIME: OnceLock<&'static Runtime> = OnceLock::new();
pub static INITIALIZED: OnceLock<Initialized> = OnceLock::new();
pub static FINALIZED: AtomicBool = AtomicBool::new(false);
/// The process that has work to do at its exit. A forked child has none.
static WATCHED: OnceLock<u32> = OnceLock::new();
/// The process is exiting, and our handler has found MPI still in use.
static CAME_TOO_EARLY: AtomicBool = AtomicBool::new(false);

/// Joins the job, unless that has been done.
pub fn start() -> Result<&'static Runtime> {
    static STARTING: Mutex<()> = Mutex::new(());
    let _turn = lock(&STARTING);
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let runtime = Runtime::start()?;
    if Buffer::keeps_types() {
        table::keep_all_unfamiliar();
    }
    Ok(RUNTIME.get_or_init(|| runtime))
}

/// Leaves the last steps to the process's exit. Until then a new session may start, and spawned jobs run on.
pub fn watch_exit() {
    WATCHED.get_or_init(|| {
        host::on_exit(at_exit);
        std::process::id()
    });
}

/// A program may finalise in an exit handler that runs after ours. Then ours must run again.
pub fn watch_exit_again() {
    if CAME_TOO_EARLY.swap(false, Ordering::Relaxed) {
        host::on_exit(at_exit);
    }
}

/// The last step of `MPI_Finalize`.
pub fn sign_off(runtime: &Runtime) -> Result {
    watch_exit_again();
    if runtime.has_had_sessions() { Ok(()) } else { runtime.sign_off() }
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    let Some(runtime) = RUNTIME.get().filter(|_| WATCHED.get() == Some(&std::process::id())) else { return };
    // An exit in the middle of MPI is a failure, of which the launcher and other jobs must learn at once.
    if runtime.is_in_use() && !FINALIZED.load(Ordering::Relaxed) {
        CAME_TOO_EARLY.store(true, Ordering::Relaxed);
        return;
    }
    // If the launcher is gone, so is the job.
    let _ = runtime.sign_off();
    if let Some(failure) = runtime.wait_for_children().filter(|_| status == 0) {
        host::exit_again(failure);
    }
}

#[inline(always)]
pub fn runtime() -> Result<&'static Runtime> {
    RUNTIME.get().copied().ok_or_else(not_running)
}

pub fn ensure_in_use() -> Result {
    if runtime()?.is_in_use() { Ok(()) } else { Err(not_running()) }
}

pub fn world_rank() -> Option<usize> {
    RUNTIME.get().map(|runtime| runtime.me as usize)
}

#[cold]
pub fn not_running() -> rankwire_mpi::Error {
    match FINALIZED.load(Ordering::Relaxed) {
        true => error!(Other, "MPI_Finalize has been called"),
        false => error!(Other, "MPI_Init has not been called"),
    }
}
