//! What the buffers of this process know of their types. Mostly that is nothing, and one load tells so.

use std::sync::atomic::{AtomicU8, Ordering};

const KEEPS_TYPES: u8 = 1;
const HETEROGENEOUS: u8 = 2;

static MODE: AtomicU8 = AtomicU8::new(0);

/// For a job of unlike processors. From now on a buffer's stream has each `long double` as binary128, which holds the values of all.
pub fn make_heterogeneous() {
    MODE.fetch_or(HETEROGENEOUS, Ordering::Relaxed);
}

#[inline(always)]
pub fn is_heterogeneous() -> bool {
    MODE.load(Ordering::Relaxed) & HETEROGENEOUS != 0
}

pub(crate) fn keep_types() {
    MODE.fetch_or(KEEPS_TYPES, Ordering::Relaxed);
}

#[inline(always)]
pub(crate) fn keeps_types() -> bool {
    MODE.load(Ordering::Relaxed) & KEEPS_TYPES != 0
}

#[inline(always)]
pub(crate) fn is_plain() -> bool {
    MODE.load(Ordering::Relaxed) == 0
}
