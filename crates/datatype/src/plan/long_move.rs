//! Moving long runs of bytes.
//!
//! For some kilobytes and up, glibc uses `rep movsb`. On AMD's Zen that is up to seven times slower
//! when the destination lies just above the source within a page, as a `malloc` buffer does
//! against a ring in shared memory. A plain vector loop has no such cliff.

use std::ptr;

/// From here on, the C library's non-temporal stores win.
#[cfg(target_arch = "x86_64")]
const BEYOND_CACHES: usize = 16 << 20;

/// `memmove`.
///
/// # Safety
/// `from` is readable and `to` is writable for `len` bytes.
#[inline(never)]
pub(super) unsafe fn move_long(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if (1024..BEYOND_CACHES).contains(&len)
        && from.addr().abs_diff(to.addr()) >= len
        && std::arch::is_x86_feature_detected!("avx2")
    {
        // SAFETY: all that it needs has just been checked, or is passed on from the caller.
        return unsafe { move_with_avx(from, to, len) };
    }
    // SAFETY: passed on from the caller.
    unsafe { ptr::copy(from, to, len) }
}

/// # Safety
/// As for [`move_long`]. The two do not overlap, and `len` is at least 256.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn move_with_avx(from: *const u8, to: *mut u8, len: usize) {
    const STEP: usize = 128;
    // Assembly, for the compiler would turn anything else back into a call of `memcpy`.
    // SAFETY: each step below lies within `len` bytes.
    let step = |offset: usize| unsafe {
        std::arch::asm!(
            "vmovdqu {a}, [{from}]", "vmovdqu {b}, [{from} + 32]",
            "vmovdqu {c}, [{from} + 64]", "vmovdqu {d}, [{from} + 96]",
            "vmovdqu [{to}], {a}", "vmovdqu [{to} + 32], {b}",
            "vmovdqu [{to} + 64], {c}", "vmovdqu [{to} + 96], {d}",
            from = in(reg) from.add(offset), to = in(reg) to.add(offset),
            a = out(ymm_reg) _, b = out(ymm_reg) _, c = out(ymm_reg) _, d = out(ymm_reg) _,
            options(nostack, preserves_flags),
        )
    };
    step(0);
    // The stores in between are whole cache lines.
    (STEP - to.addr() % 64..len - STEP).step_by(STEP).for_each(step);
    step(len - STEP);
    std::arch::x86_64::_mm256_zeroupper();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_moves_like_memmove_at_every_alignment_and_overlap() {
        let original: Vec<u8> = (0..8000u32).map(|index| (index * 7 + index / 251) as u8).collect();
        for len in [33, 1023, 1024, 1025, 1151, 1152, 2500] {
            for (from, to) in (0..70).flat_map(|shift| [(3, 4000 + shift), (4000 + shift, 64), (100, 70 + shift)]) {
                let (mut moved, mut expected) = (original.clone(), original.clone());
                expected.copy_within(from..from + len, to);
                let start = moved.as_mut_ptr();
                // SAFETY: both ranges lie in the vector.
                unsafe { move_long(start.add(from), start.add(to), len) };
                assert!(moved == expected, "{len} bytes from {from} to {to}");
            }
        }
    }
}
