//! The checks of `mpiexec -strict` that need a memory of earlier calls.
//!
//! The recording copy of each entry point tells a [`Call`] what the roles of its arguments say, and the roles report each
//! buffer that they make. What is wrong with one call alone is an ordinary error, which [`note_error`] sees.

mod call;
mod conflicts;
mod epochs;
mod findings;
mod handles;
mod operations;
mod runs;
mod threads;
mod wildcards;
mod windows;

use std::sync::atomic::{AtomicBool, Ordering};

pub use call::{Call, Manner, note_blocks, note_buffer};
pub use conflicts::Effect;
pub use operations::Kind;
use rankwire_mpi::{Class, Error};

use crate::process;

static IS_ON: AtomicBool = AtomicBool::new(false);

/// Returns whether the job is strict. The calls that start MPI do this first.
pub fn attach() -> bool {
    let is_strict = process::with_settings(|settings| settings.strict);
    IS_ON.store(is_strict, Ordering::Relaxed);
    is_strict
}

pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// For an error that the program is about to get. One that a correct program may meet, such as a missing file, is no finding.
pub fn note_error(error: &Error, call: &str) {
    use Class::*;
    let is_misuse = matches!(
        error.class,
        Buffer
            | Count
            | Type
            | Tag
            | Comm
            | Rank
            | Root
            | Group
            | Op
            | Topology
            | Dims
            | Arg
            | Truncate
            | Request
    ) || matches!(
        error.class,
        NotSame
            | Win
            | Base
            | Locktype
            | Keyval
            | RmaSync
            | RmaRange
            | Size
            | Disp
            | Assert
            | File
            | Amode
            | Info
    );
    if is_on()
        && (is_misuse || error.class == InStatus && process::running().is_some_and(|it| !it.has_faults()))
    {
        let place = rankwire_mpi::runtime::Place::here();
        findings::error(("refused", &place), || {
            format!("{}: {error}", findings::call_at(call, Some(&place)))
        });
    }
}
