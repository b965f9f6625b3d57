//! Sparse shared memory, typed views into it, and hints to the caches.

pub use crate::linux::mapping::{
    Mapping, PAGE_ALIGNMENT, anonymous_file, clear, grow, kernel_copies_slowly, longest_file,
};
pub use crate::view::{Shareable, View};

/// Starts to bring a line into our cache.
#[inline(always)]
pub fn prefetch<T>(value: *const T) {
    // SAFETY: it accesses nothing.
    unsafe {
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) value, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetcht0 [{}]", in(reg) value, options(nostack, readonly, preserves_flags));
    }
}

/// Starts to take a line out of other cores' caches, and into ours.
#[inline(always)]
pub fn prefetch_for_writing<T>(value: *const T) {
    // SAFETY: it accesses nothing, and an x86-64 that lacks the instruction skips it.
    unsafe {
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) value, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchw [{}]", in(reg) value, options(nostack, readonly, preserves_flags));
    }
}
