//! Records the program's calls for `mpiexec -profile`, `-trace` and `-report`.
//!
//! Shortcuts decline if it [`is_on`]. Every entry point then runs a second copy of itself, which tells a [`Call`]
//! what the arguments' roles say about it. The declarations in `api` know nothing of this. The same copy serves the
//! [`crate::checker`].

mod call;
mod outputs;
mod requests;

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicU8, Ordering, compiler_fence};
use std::sync::{Mutex, OnceLock};

pub use call::{Call, Function, bytes};
pub use outputs::{Completion, Statuses, is_set, request_at};
use rankwire_job::logbook::Logbook;
use requests::Requests;

use crate::table::{self, lock};

/// Further names share one row, which leaves room for every function.
const MAX_NAMES: usize = 256;

/// Who needs the entry points' second copies: the job's options, or a tool that listens to events.
static REASONS: AtomicU8 = AtomicU8::new(0);
const FOR_JOB: u8 = 1;
const FOR_TOOL: u8 = 2;
static RECORDER: OnceLock<Option<Mutex<Recorder>>> = OnceLock::new();

struct Recorder {
    book: Logbook,
    communicator_rows: HashMap<OsString, Option<u16>>,
    threads_seen: u32,
    threads_inside: usize,
    requests: Requests,
}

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
    let recorder = |book| {
        let (communicator_rows, requests) = Default::default();
        Mutex::new(Recorder { book, communicator_rows, threads_seen: 0, threads_inside: 0, requests })
    };
    let is_recording = RECORDER.get_or_init(|| Logbook::inherited().map(recorder)).is_some();
    if crate::checker::attach() || is_recording {
        REASONS.fetch_or(FOR_JOB, Ordering::Relaxed);
        table::keep_all_unfamiliar();
    }
}

/// It gives `None` in a signal handler that has interrupted it, as one that calls `MPI_Abort` may.
fn with<T>(work: impl FnOnce(&mut Recorder) -> Option<T>) -> Option<T> {
    thread_local!(static HAS_LOCK: Cell<bool> = const { Cell::new(false) });
    let recorder = RECORDER.get()?.as_ref()?;
    if HAS_LOCK.replace(true) {
        return None;
    }
    let result = work(&mut lock(recorder));
    HAS_LOCK.set(false);
    result
}

impl Recorder {
    fn communicator_row(&mut self, mut name: OsString) -> Option<u16> {
        if self.communicator_rows.len() >= MAX_NAMES && !self.communicator_rows.contains_key(&name) {
            name = "(further names)".into();
        }
        let add = |name: &OsString| {
            self.book.add_row(if name.is_empty() { b"(unnamed)" } else { name.as_bytes() }, true)
        };
        *self.communicator_rows.entry(name).or_insert_with_key(add)
    }
}
