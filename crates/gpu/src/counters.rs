//! What this process has done with GPUs, and what has gone wrong.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use rankwire_sys::mutex::lock;

use crate::driver::{Failure, Result};

#[derive(Clone, Copy)]
pub enum Counter {
    /// Copied between device memory and the host's.
    StagedBytes,
    /// Read from the device memory of other processes.
    IpcBytes,
    IpcOpens,
    /// Long messages to a near peer whose memory has no IPC handle.
    UnsharedMessages,
    Kernels,
    /// These two also fall.
    PinnedBytes,
    IpcMappings,
}

static COUNTS: [AtomicU64; 7] = [const { AtomicU64::new(0) }; 7];

impl Counter {
    pub fn get(self) -> u64 {
        COUNTS[self as usize].load(Ordering::Relaxed)
    }

    pub(crate) fn add(self, amount: usize) {
        COUNTS[self as usize].fetch_add(amount as u64, Ordering::Relaxed);
    }

    pub(crate) fn subtract(self, amount: usize) {
        COUNTS[self as usize].fetch_sub(amount as u64, Ordering::Relaxed);
    }
}

static HAS_FAILED: AtomicBool = AtomicBool::new(false);
static FAILURE: Mutex<Option<Failure>> = Mutex::new(None);

/// Keeps a failure for [`take_failure`]. The first is the cause of any others.
pub(crate) fn keep_failure<T>(result: Result<T>) -> Option<T> {
    let keep = |failure| {
        let mut kept = lock(&FAILURE);
        if !HAS_FAILED.swap(true, Ordering::Relaxed) {
            *kept = Some(failure);
        }
    };
    result.map_err(keep).ok()
}

/// Whether there is a failure that nobody has taken.
#[inline(always)]
pub fn has_failed() -> bool {
    HAS_FAILED.load(Ordering::Relaxed)
}

/// Whoever takes it must report it.
pub fn take_failure() -> Option<Failure> {
    let kept = lock(&FAILURE);
    kept.clone().filter(|_| HAS_FAILED.swap(false, Ordering::Relaxed))
}

/// It may have been taken.
pub fn last_failure() -> Option<Failure> {
    lock(&FAILURE).clone()
}

/// The calls in the program's streams that have not ended. Each may be waiting for this very thread.
pub(crate) static HOLDING: AtomicUsize = AtomicUsize::new(0);

/// Whether we may make a call that waits for all streams: to load a kernel, or to free or unmap memory.
pub(crate) fn may_wait_for_device() -> bool {
    HOLDING.load(Ordering::Relaxed) == 0
}
