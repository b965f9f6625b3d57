//! Moving long runs of bytes.
//!
//! `rep movsb` writes whole lines without first fetching them, from a reader's cache or from memory. Between
//! chiplets that halves the time. But up to Zen 4, AMD's is up to seven times slower when the destination lies
//! just above the source within a page, as a `malloc` buffer does against a ring. Those get a vector loop.

use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};

use rankwire_sys::memory::{prefetch, prefetch_for_writing};
use rankwire_tuning::fixed::copy::FETCHED_START;
#[cfg(target_arch = "x86_64")]
use rankwire_tuning::fixed::copy::OWN_LOOPS;
use rankwire_tuning::{Copying, NEVER};

static LEAST_FOR_STRINGS: AtomicUsize = AtomicUsize::new(NEVER);

/// Chooses how this process copies from now on.
pub fn tune(tuning: &Copying) {
    LEAST_FOR_STRINGS.store(tuning.least_for_strings, Ordering::Relaxed);
}

/// `memmove`.
///
/// # Safety
/// `from` is readable and `to` is writable for `len` bytes.
#[inline(never)]
pub(super) unsafe fn move_long(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if OWN_LOOPS.contains(&len) && from.addr().abs_diff(to.addr()) >= len {
        if writes_whole_lines(len) {
            // SAFETY: it is long enough and has no overlap. The rest is passed on from the caller.
            return unsafe { strings::copy(from, to, len) };
        } else if std::arch::is_x86_feature_detected!("avx2") {
            // SAFETY: as above, and the processor has the instructions.
            return unsafe { avx::copy(from, to, len) };
        }
    }
    // SAFETY: passed on from the caller.
    unsafe { ptr::copy(from, to, len) }
}

/// Whether [`move_long`] overwrites that many bytes without fetching them.
#[inline]
pub(crate) fn writes_whole_lines(len: usize) -> bool {
    cfg!(target_arch = "x86_64") && len >= LEAST_FOR_STRINGS.load(Ordering::Relaxed)
}

/// `memcpy` with non-temporal stores, where there are any. They are complete when it returns.
///
/// # Safety
/// As for [`move_long`], and the two do not overlap.
pub(crate) unsafe fn move_past_caches(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if len >= avx::STEP && std::arch::is_x86_feature_detected!("avx2") {
        let head = to.addr().wrapping_neg() % 64;
        let tail = len - (len - head) % avx::STEP;
        // SAFETY: the three parts make up `len`, and the middle one starts on a cache line.
        return unsafe {
            ptr::copy(from, to, head);
            avx::stream(from.add(head), to.add(head), tail - head);
            ptr::copy(from.add(tail), to.add(tail), len - tail)
        };
    }
    // SAFETY: passed on from the caller.
    unsafe { move_long(from, to, len) }
}

/// `memcpy` from memory that is in no cache. Where strings are slow it reads four parts in turn, for the
/// processor fetches ahead in each of them.
///
/// # Safety
/// As for [`move_past_caches`].
pub(crate) unsafe fn move_uncached(from: *const u8, to: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if len >= avx::STEP && !writes_whole_lines(len) && std::arch::is_x86_feature_detected!("avx2") {
        let head = to.addr().wrapping_neg() % 64;
        let tail = len - (len - head) % (4 * avx::STEP);
        // SAFETY: the three parts make up `len`, and the middle one has four quarters of whole steps.
        return unsafe {
            ptr::copy(from, to, head);
            avx::copy_quarters(from.add(head), to.add(head), (tail - head) / 4);
            ptr::copy(from.add(tail), to.add(tail), len - tail)
        };
    }
    // SAFETY: passed on from the caller.
    unsafe { move_long(from, to, len) }
}

/// Moves the whole lines of `middle` to `to`, and replaces them from `from`. Returns how many bytes those are.
/// One pass waits for all three places at once, where two copies would wait in turn.
///
/// # Safety
/// `from` is readable and `to` is writable for the length of `middle`.
pub(crate) unsafe fn move_through(
    from: *const u8,
    middle: &mut [u8],
    to: *mut u8,
    _past_caches: bool,
) -> usize {
    let (lines, _) = middle.as_chunks_mut::<64>();
    let (from, to, len) = (from.cast::<[u8; 64]>(), to.cast::<[u8; 64]>(), size_of_val(lines));
    let replaced = lines.iter_mut().enumerate().map(|(index, line)| {
        // SAFETY: both have that line, and bytes need no alignment.
        unsafe { (to.add(index), std::mem::replace(line, from.add(index).read())) }
    });
    #[cfg(target_arch = "x86_64")]
    if _past_caches && to.addr().is_multiple_of(16) {
        use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
        // SAFETY: each place is writable and aligned for four vectors, and the fence comes before any other use.
        unsafe {
            for (place, line) in replaced {
                for (index, vector) in
                    std::mem::transmute::<[u8; 64], [__m128i; 4]>(line).into_iter().enumerate()
                {
                    _mm_stream_si128(place.cast::<__m128i>().add(index), vector);
                }
            }
            _mm_sfence();
        }
        return len;
    }
    // SAFETY: each place is writable.
    replaced.for_each(|(place, line)| unsafe { place.write(line) });
    len
}

/// Asks for the first lines of memory that another core has. A loop over small items keeps too few on their way.
#[inline]
pub(crate) fn fetch_start<const FOR_WRITING: bool>(bytes: &[u8]) {
    for line in bytes[..bytes.len().min(FETCHED_START)].chunks(64).map(<[u8]>::as_ptr) {
        if FOR_WRITING { prefetch_for_writing(line) } else { prefetch(line) }
    }
}

#[cfg(target_arch = "x86_64")]
mod strings {
    use std::arch::asm;

    /// # Safety
    /// `from` is readable and `to` is writable for `len` bytes, at least 64. They do not overlap.
    #[inline]
    pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
        let head = to.addr().wrapping_neg() % 64;
        // SAFETY: both parts lie within `len` bytes, and the direction flag is clear between functions.
        unsafe {
            if head > 0 {
                std::ptr::copy_nonoverlapping(from, to, 64);
            }
            asm!(
                "rep movsb",
                inout("rsi") from.add(head) => _, inout("rdi") to.add(head) => _, inout("rcx") len - head => _,
                options(nostack, preserves_flags),
            );
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx {
    use std::arch::asm;
    use std::arch::x86_64::{_mm_sfence, _mm256_zeroupper};

    pub const STEP: usize = 128;

    /// Moves `STEP` bytes. It is assembly, for the compiler would turn anything else back into `memcpy`.
    macro_rules! step {
        ($store:literal, $from:expr, $to:expr) => {
            asm!(
                "vmovdqu {a}, [{from}]", "vmovdqu {b}, [{from} + 32]",
                "vmovdqu {c}, [{from} + 64]", "vmovdqu {d}, [{from} + 96]",
                concat!($store, " [{to}], {a}"), concat!($store, " [{to} + 32], {b}"),
                concat!($store, " [{to} + 64], {c}"), concat!($store, " [{to} + 96], {d}"),
                from = in(reg) $from, to = in(reg) $to,
                a = out(ymm_reg) _, b = out(ymm_reg) _, c = out(ymm_reg) _, d = out(ymm_reg) _,
                options(nostack, preserves_flags),
            )
        };
    }

    /// # Safety
    /// `from` is readable and `to` is writable for `len` bytes, at least 256. They do not overlap.
    #[target_feature(enable = "avx2")]
    pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: each step below lies within `len` bytes.
        let step = |offset: usize| unsafe { step!("vmovdqu", from.add(offset), to.add(offset)) };
        let last = len - STEP;
        step(0);
        // The stores in between are whole cache lines.
        let mut offset = STEP - to.addr() % 64;
        while offset < last {
            step(offset);
            offset += STEP;
        }
        step(last);
        _mm256_zeroupper();
    }

    /// # Safety
    /// As for [`copy`], for four times `quarter` bytes, which is any multiple of `STEP`.
    #[target_feature(enable = "avx2")]
    pub unsafe fn copy_quarters(from: *const u8, to: *mut u8, quarter: usize) {
        for start in (0..quarter).step_by(STEP) {
            for offset in [0, 1, 2, 3].map(|part| start + part * quarter) {
                // SAFETY: the step lies within its quarter.
                unsafe { step!("vmovdqu", from.add(offset), to.add(offset)) };
            }
        }
        _mm256_zeroupper();
    }

    /// # Safety
    /// As for [`copy`], but `len` is any multiple of `STEP`, and `to` is aligned to 32 bytes.
    #[target_feature(enable = "avx2")]
    pub unsafe fn stream(from: *const u8, to: *mut u8, len: usize) {
        for offset in (0..len).step_by(STEP) {
            // SAFETY: the step lies within `len` bytes.
            unsafe { step!("vmovntdq", from.add(offset), to.add(offset)) };
        }
        _mm_sfence();
        _mm256_zeroupper();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bypassing_the_caches_moves_the_same_bytes() {
        let original: Vec<u8> = (0..3000u32).map(|index| (index * 7 + index / 251) as u8).collect();
        for (start, len) in (0..64).flat_map(|start| [0, 127, 128, 512, 2900].map(|len| (start, len))) {
            for move_bytes in [move_past_caches, move_uncached] {
                let (mut moved, mut expected) = (vec![0; 3000], vec![0; 3000]);
                expected[start..][..len].copy_from_slice(&original[1..][..len]);
                // SAFETY: both ranges lie in their vectors.
                unsafe { move_bytes(original[1..].as_ptr(), moved[start..].as_mut_ptr(), len) };
                assert!(moved == expected, "{len} bytes to {start}");
            }
        }
    }

    #[test]
    fn moving_through_replaces_whole_lines_at_every_alignment() {
        let [source, held] =
            [1, 2].map(|seed| (0..300u32).map(|index| (index * 7 + seed) as u8).collect::<Vec<_>>());
        for (start, len) in (0..64).flat_map(|start| [0, 63, 64, 200].map(|len| (start, len))) {
            for past_caches in [false, true] {
                let (mut middle, mut moved, mut expected) = (held.clone(), vec![0; 300], vec![0; 300]);
                // SAFETY: both ranges lie in their vectors.
                let done = unsafe {
                    move_through(
                        source[1..].as_ptr(),
                        &mut middle[..len],
                        moved[start..].as_mut_ptr(),
                        past_caches,
                    )
                };
                expected[start..][..done].copy_from_slice(&held[..done]);
                assert_eq!(done, len / 64 * 64);
                assert!(moved == expected && middle == [&source[1..][..done], &held[done..]].concat());
            }
        }
    }

    /// Each processor picks only some of them.
    #[cfg(target_arch = "x86_64")]
    #[test]
    fn every_way_to_copy_moves_the_same_bytes() {
        assert!(std::arch::is_x86_feature_detected!("avx2"), "this test needs AVX2");
        let original: Vec<u8> = (0..3000u32).map(|index| (index * 7 + index / 251) as u8).collect();
        // SAFETY: the lengths below are multiples of four steps.
        let in_quarters = |from, to, len: usize| unsafe { avx::copy_quarters(from, to, len / 4) };
        let ways: [unsafe fn(*const u8, *mut u8, usize); 3] = [strings::copy, avx::copy, in_quarters];
        for (start, len) in (0..64).flat_map(|start| [512, 2560].map(|len| (start, len))) {
            for copy in ways {
                let (mut moved, mut expected) = (vec![0; 3000], vec![0; 3000]);
                expected[start..][..len].copy_from_slice(&original[1..][..len]);
                // SAFETY: both ranges lie in their vectors.
                unsafe { copy(original[1..].as_ptr(), moved[start..].as_mut_ptr(), len) };
                assert!(moved == expected, "{len} bytes to {start}");
            }
        }
    }

    #[test]
    fn it_moves_like_memmove_at_every_alignment_and_overlap() {
        let original: Vec<u8> = (0..9500u32).map(|index| (index * 7 + index / 251) as u8).collect();
        for len in [33, 1023, 1024, 1025, 1151, 1152, 2500, 4096, 4163] {
            for (from, to) in
                (0..70).flat_map(|shift| [(3, 5000 + shift), (5000 + shift, 64), (100, 70 + shift)])
            {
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
