//! The program's arrays of handles.

use std::cell::Cell;

use super::handles::{inward, outward};
use super::particular::RawHandle;

/// One handle there.
#[repr(transparent)]
pub struct Entry(Cell<RawHandle>);

impl Entry {
    #[inline(always)]
    pub fn get(&self) -> u32 {
        // SAFETY: entries are made only from the program's arrays, which hold handles.
        unsafe { inward(self.0.get() as _) }
    }

    #[inline(always)]
    pub fn set(&self, handle: u32) {
        self.0.set(outward(handle) as _)
    }

    /// It is zero if the entry is that handle. It takes no branch, so many can be compared at once.
    #[inline(always)]
    pub fn difference(&self, handle: u32) -> RawHandle {
        self.0.get() ^ outward(handle) as RawHandle
    }
}
