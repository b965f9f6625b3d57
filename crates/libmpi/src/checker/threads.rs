//! Calls that the thread level forbids.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rankwire_sys::libraries;
use rankwire_sys::process::has_several_threads;
use rankwire_sys::step_count::StepCount;

use super::findings::{self, Origin};
use crate::abi;
use crate::process::{self, INITIALIZED, IS_MAIN_THREAD};
use crate::table::lock;

/// In a process with threads, the first few calls that communicate last this long, so that those of others meet them.
const LINGERING: Duration = Duration::from_millis(5);
const LINGERING_CALLS: usize = 8;

static CALLS: StepCount = StepCount::new();
static THREADS_INSIDE: AtomicUsize = AtomicUsize::new(0);
/// The collective call that a thread is in, by its communicator.
static COLLECTIVES: Mutex<BTreeMap<u32, &str>> = Mutex::new(BTreeMap::new());
/// The communicators and datatypes of the calls that threads are in.
static HELD: Mutex<Vec<(u32, &str)>> = Mutex::new(Vec::new());

/// Returns whether the call must [`leave`].
pub fn enter(function: &'static str) -> bool {
    // Each session has a level of its own.
    let has_one_level = process::running().is_some_and(|runtime| !runtime.has_had_sessions());
    let Some(level) = INITIALIZED.get().filter(|_| has_one_level).map(|it| it.thread_level) else {
        return false;
    };
    let has_company = THREADS_INSIDE.fetch_add(1, Ordering::SeqCst) > 0;
    let problem = match level {
        _ if function == "MPI_Finalize" && !IS_MAIN_THREAD.get() => {
            "comes from another thread than MPI_Init did"
        }
        _ if function == "MPI_Finalize" && has_company => "comes while another thread is in MPI",
        abi::MPI_THREAD_SERIALIZED if has_company => {
            "comes while another thread is in MPI, under MPI_THREAD_SERIALIZED"
        }
        abi::MPI_THREAD_FUNNELED if !IS_MAIN_THREAD.get() => {
            "is not on the main thread, under MPI_THREAD_FUNNELED"
        }
        abi::MPI_THREAD_SINGLE if !IS_MAIN_THREAD.get() => "is on a second thread, under MPI_THREAD_SINGLE",
        _ => return true,
    };
    let ours = Origin::here(function);
    findings::error(("thread", &ours), || format!("{ours} {problem}"));
    true
}

pub fn leave() {
    THREADS_INSIDE.fetch_sub(1, Ordering::SeqCst);
}

pub fn should_linger() -> bool {
    static ASKED: AtomicUsize = AtomicUsize::new(0);
    ASKED.fetch_add(1, Ordering::Relaxed) < LINGERING_CALLS && has_several_threads()
}

pub fn linger() {
    std::thread::sleep(LINGERING);
}

pub fn count_call() {
    CALLS.step();
}

/// The number of calls so far, and the engine's mark of progress. `None` unless this thread is the only one in MPI.
pub fn activity() -> Option<(u64, u64)> {
    let marks = (CALLS.get(), process::running()?.engine.progress_mark()?);
    (THREADS_INSIDE.load(Ordering::SeqCst) == 1).then_some(marks)
}

/// Returns whether the call must [`leave_collective`].
pub fn enter_collective(function: &'static str, comm: u32) -> bool {
    let Some(theirs) = lock(&COLLECTIVES).insert(comm, function) else { return true };
    let ours = Origin::here(function);
    findings::note(("thread", &ours), || {
        format!(
            "{ours} comes while another thread is in {theirs} on that communicator, with nothing to order them"
        )
    });
    false
}

pub fn leave_collective(comm: u32) {
    lock(&COLLECTIVES).remove(&comm);
}

pub fn hold(function: &'static str, handles: [u32; 2]) {
    lock(&HELD).extend(handles.map(|handle| (handle, function)));
}

pub fn let_go(function: &'static str, handles: [u32; 2]) {
    let mut held = lock(&HELD);
    for handle in handles {
        held.iter().position(|&it| it == (handle, function)).map(|place| held.swap_remove(place));
    }
}

/// The standard allows it once the other call has begun, but the program cannot know when that is.
pub fn check_free(function: &'static str, handle: u32) {
    let user = lock(&HELD).iter().find(|(it, _)| *it == handle).map(|&(_, user)| user);
    if let Some(user) = user {
        let ours = Origin::here(function);
        findings::note(("thread", &ours), || format!("{ours} frees what another thread is using in {user}"));
    }
}

/// Threads that make no MPI call do no harm here, so it is only a note. Drivers and networks have threads too, but no OpenMP.
pub fn check_at_end() {
    let is_single = INITIALIZED.get().is_some_and(|it| it.thread_level == abi::MPI_THREAD_SINGLE);
    let has_openmp = || {
        [c"libgomp.so.1", c"libomp.so.5", c"libomp.so", c"libiomp5.so"].into_iter().any(libraries::is_loaded)
    };
    if is_single && process::world_rank() == Some(0) && has_openmp() && has_several_threads() {
        findings::note("single", || {
            "the program has OpenMP and several threads under MPI_THREAD_SINGLE; ask MPI_Init_thread for MPI_THREAD_FUNNELED".into()
        });
    }
}
