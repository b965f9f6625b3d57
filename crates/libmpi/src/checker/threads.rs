//! Calls that the thread level forbids.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::findings::{self, Origin};
use crate::abi;
use crate::process::{self, INITIALIZED, IS_MAIN_THREAD};

static THREADS_INSIDE: AtomicUsize = AtomicUsize::new(0);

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
