//! What the buffers of this process know of their types. Mostly that is nothing, and one load tells so.

use std::sync::atomic::{AtomicU8, Ordering};

use crate::Buffer;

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

impl Buffer {
    /// From now on, every buffer that is made with a datatype knows its [`Buffer::digest`]. That is slow.
    pub fn keep_types() {
        MODE.fetch_or(KEEPS_TYPES, Ordering::Relaxed);
    }

    #[inline(always)]
    pub fn keeps_types() -> bool {
        MODE.load(Ordering::Relaxed) & KEEPS_TYPES != 0
    }

    /// Whether [`Buffer::bytes`] may not stand in for [`Buffer::new`], even for a dense predefined type.
    #[inline(always)]
    pub fn needs_types() -> bool {
        MODE.load(Ordering::Relaxed) != 0
    }
}
