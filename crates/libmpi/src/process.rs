//! How far this process has come with MPI.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use rankwire_datatype::Buffer;
use rankwire_engine::{Listener, Peer};
use rankwire_mpi::runtime::Newcomer;
use rankwire_mpi::{Error, Result, Runtime, error};
use rankwire_settings::{Progress, Settings};
use rankwire_sys::host;
use rankwire_sys::lock::become_guest;
use rankwire_sys::process::start_thread;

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
static LISTENER: Mutex<Option<Listener>> = Mutex::new(None);
pub static INITIALIZED: OnceLock<Initialized> = OnceLock::new();
pub static FINALIZED: AtomicBool = AtomicBool::new(false);
/// Whether `-strict` has found an error, which the process's status must show.
static HAS_ERRED: AtomicBool = AtomicBool::new(false);
/// The process that has work to do at its exit. A forked child has none.
static WATCHED: OnceLock<u32> = OnceLock::new();
/// The process is exiting, and our handler has found MPI still in use.
static CAME_TOO_EARLY: AtomicBool = AtomicBool::new(false);

/// How far this process has come with joining its job.
enum Joining {
    NotBegun,
    /// A thread is waiting for the other ranks. The steps are those of the sessions that have started meanwhile.
    Waiting {
        place: (Peer, usize),
        outcome: Receiver<Result<&'static Runtime>>,
        steps: Vec<Step>,
    },
    Failed(Error),
}

type Step = Box<dyn FnOnce(&'static Runtime) -> Result + Send>;

static JOINING: Mutex<Joining> = Mutex::new(Joining::NotBegun);
/// How long `MPI_Session_init` waits for the other ranks. Mostly they come, and the thread is gone before the program goes on.
const WAIT_FOR_OTHERS: Duration = Duration::from_millis(100);

pub fn adopt(runtime: &'static Runtime) -> &'static Runtime {
    if Buffer::needs_types() {
        table::keep_all_unfamiliar();
    }
    let settings = runtime.engine.settings();
    rankwire_gpu::start(&runtime.engine.tuning.gpu, settings.gpu, settings.strict);
    let listener = lock(&LISTENER);
    listener.inspect(|&listener| runtime.engine.set_listener(Some(listener)));
    RUNTIME.get_or_init(|| runtime)
}

/// Has the engine report its events, from now on or once it has started.
pub fn set_listener(listener: Option<Listener>) {
    let mut current = lock(&LISTENER);
    *current = listener;
    running().inspect(|runtime| runtime.engine.set_listener(listener));
}

/// Runs `act` unless start-up has read the settings.
pub fn before_start<T>(act: impl FnOnce() -> T) -> Option<T> {
    let joining = lock(&JOINING);
    (running().is_none() && matches!(*joining, Joining::NotBegun)).then(act)
}

/// It may be asked before start-up, and loads the driver if it can.
pub fn has_gpu_driver() -> bool {
    rankwire_gpu::has_driver(with_settings(|settings| settings.gpu))
}

/// Before start-up they are read anew. Wrong ones are reported when that comes.
pub fn with_settings<T>(look: impl Fn(&Settings) -> T) -> T {
    running().map_or_else(
        || look(&Settings::from_env().unwrap_or_default()),
        |runtime| look(runtime.engine.settings()),
    )
}

/// A copy from or to a device cannot tell of its failure, so the calls that move data ask before they return.
#[inline(always)]
pub fn check_gpu(result: Result) -> Result {
    #[cold]
    #[inline(never)]
    fn failure(otherwise: Result) -> Result {
        rankwire_gpu::take_failure().map_or(otherwise, |cause| Err(cause.into()))
    }
    if rankwire_gpu::has_failed() { failure(result) } else { result }
}

impl Joining {
    /// Waits for the thread for that long at most. `None` if there is none, or it has not ended.
    fn finish(&mut self, longest: Duration) -> Option<Result<&'static Runtime>> {
        let (outcome, steps) = match self {
            Joining::NotBegun => return RUNTIME.get().copied().map(Ok),
            Joining::Failed(error) => return Some(Err(error.clone())),
            Joining::Waiting { outcome, steps, .. } => {
                (outcome.recv_timeout(longest).ok()?, std::mem::take(steps))
            }
        };
        let start = |runtime| steps.into_iter().try_for_each(|step| step(runtime)).map(|()| adopt(runtime));
        let joined = outcome.and_then(start);
        *self = joined.as_ref().map_or_else(|error| Joining::Failed(error.clone()), |_| Joining::NotBegun);
        Some(joined)
    }
}

/// Joins the job, unless that has been done.
pub fn start() -> Result<&'static Runtime> {
    let mut joining = lock(&JOINING);
    joining.finish(Duration::MAX).unwrap_or_else(|| Runtime::start().map(adopt))
}

/// The same for a call that must not wait for the other ranks. It takes the step now, or else before the runtime is
/// first used. Returns this process's rank, and the size of its job.
pub fn start_locally(
    step: impl FnOnce(&'static Runtime) -> Result + Send + 'static,
) -> Result<(Peer, usize)> {
    let mut joining = lock(&JOINING);
    if RUNTIME.get().is_none() && matches!(*joining, Joining::NotBegun) {
        let newcomer = Newcomer::new()?;
        if newcomer.waits_for_others() && newcomer.settings.progress != Progress::Polling {
            let (place, (report, outcome)) = (newcomer.place(), mpsc::channel());
            let join = move || {
                become_guest();
                let _ = report.send(newcomer.join());
            };
            start_thread("rankwire-start", join)
                .map_err(|cause| error!(Other, "cannot start a thread: {cause}"))?;
            *joining = Joining::Waiting { place, outcome, steps: Vec::new() };
        } else {
            adopt(newcomer.join()?);
        }
    }
    match (joining.finish(WAIT_FOR_OTHERS).transpose()?, &mut *joining) {
        (None, Joining::Waiting { place, steps, .. }) => {
            steps.push(Box::new(step));
            Ok(*place)
        }
        (runtime, _) => {
            runtime.ok_or_else(not_running).and_then(|runtime| step(runtime).map(|()| runtime.place()))
        }
    }
}

/// Leaves the last steps to the process's exit. Until then a new session may start, and spawned jobs run on.
pub fn watch_exit() {
    WATCHED.get_or_init(|| {
        host::on_exit(at_exit);
        std::process::id()
    });
}

pub fn fail_at_exit() {
    HAS_ERRED.store(true, Ordering::Relaxed);
    watch_exit();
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
    let failure = runtime.wait_for_children().or(HAS_ERRED.load(Ordering::Relaxed).then_some(1));
    if let Some(failure) = failure.filter(|_| status == 0) {
        host::exit_again(failure);
    }
}

#[inline(always)]
pub fn runtime() -> Result<&'static Runtime> {
    #[cold]
    fn await_joining() -> Result<&'static Runtime> {
        lock(&JOINING).finish(Duration::MAX).unwrap_or_else(|| Err(not_running()))
    }
    running().map_or_else(await_joining, Ok)
}

/// The runtime, if a call has needed it already.
#[inline(always)]
pub fn running() -> Option<&'static Runtime> {
    RUNTIME.get().copied()
}

pub fn ensure_in_use() -> Result {
    let is_joining = || matches!(*lock(&JOINING), Joining::Waiting { .. });
    if running().is_none() && is_joining() || runtime()?.is_in_use() { Ok(()) } else { Err(not_running()) }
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
