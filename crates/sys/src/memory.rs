//! Sparse shared memory, typed views into it, and hints to the caches.

pub use crate::linux::mapping::{
    Mapping, PAGE_ALIGNMENT, anonymous_file, clear, grow, kernel_copies_slowly, longest_file,
};
pub use crate::view::{Shareable, View};

/// Starts to bring a line into our cache.
#[inline(always)]
pub fn prefetch<T>(_value: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it accesses nothing.
    unsafe {
        std::arch::asm!("prefetcht0 [{}]", in(reg) _value, options(nostack, readonly, preserves_flags));
    }
}

/// Starts to take a line out of other cores' caches, and into ours.
#[inline(always)]
pub fn prefetch_for_writing<T>(_value: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it accesses nothing, and an x86-64 that lacks the instruction skips it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _value, options(nostack, readonly, preserves_flags));
    }
}
