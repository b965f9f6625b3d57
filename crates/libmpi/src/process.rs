//! How far this process has come with MPI.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread::ThreadId;

use rankwire_mpi::{Result, Runtime, error};

use crate::table::lock;

/// What `MPI_Init` has settled.
pub struct Initialized {
    pub thread_level: i32,
    pub main_thread: ThreadId,
}

static RUNTIME: OnceLock<&'static Runtime> = OnceLock::new();
pub static INITIALIZED: OnceLock<Initialized> = OnceLock::new();
pub static FINALIZED: AtomicBool = AtomicBool::new(false);

/// Joins the job, unless that has been done.
pub fn start() -> Result<&'static Runtime> {
    static STARTING: Mutex<()> = Mutex::new(());
    let _turn = lock(&STARTING);
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let runtime = Runtime::start()?;
    Ok(RUNTIME.get_or_init(|| runtime))
}

#[inline(always)]
pub fn runtime() -> Result<&'static Runtime> {
    RUNTIME.get().copied().ok_or_else(not_running)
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
