//! Tells the [recorder](rankwire_mpi::recorder) of the program's calls, for `mpiexec -profile`, `-trace` and `-report`.
//!
//! Shortcuts decline if it [`is_on`]. Every entry point then runs a second copy of itself, which tells a [`Call`]
//! what the arguments' roles say about it. The declarations in `api` know nothing of this. The same copy serves the
//! [`crate::checker`].

mod call;
mod outputs;

use std::sync::atomic::{AtomicU8, Ordering, compiler_fence};

pub use call::{Call, block, bytes};
pub use outputs::{Completion, Statuses, file_at, is_set, mean_block, request_at};
pub use rankwire_mpi::recorder::Function;

use crate::table;

/// Who needs the entry points' second copies: the job's options, or a tool that listens to events.
static REASONS: AtomicU8 = AtomicU8::new(0);
const FOR_JOB: u8 = 1;
const FOR_TOOL: u8 = 2;

#[inline(always)]
pub fn is_on() -> bool {
    REASONS.load(Ordering::Relaxed) != 0
}

pub fn set_on_for_tool(is_on: bool) {
    match is_on {
        true => REASONS.fetch_or(FOR_TOOL, Ordering::Relaxed),
        false => REASONS.fetch_and(!FOR_TOOL, Ordering::Relaxed),
    };
}

/// Rules out a tail call at no cost, so that a backtrace shows the function that the program called.
#[inline(always)]
pub fn keep_frame(code: i32) -> i32 {
    compiler_fence(Ordering::SeqCst);
    code
}

/// Turns recording on if mpiexec has asked for it. The calls that start MPI do this first.
#[inline(never)]
pub fn attach() {
    let is_recording = rankwire_mpi::recorder::attach();
    if crate::checker::attach() || is_recording {
        REASONS.fetch_or(FOR_JOB, Ordering::Relaxed);
        table::keep_all_unfamiliar();
    }
}
