//! The 16-bit floating-point formats, computed in binary32. That has enough digits for rounding twice
//! to give the same as rounding once.

use half::{bf16, f16};

use super::loops::{Forms, by_items};
use super::scalar::Operation;

/// Applies `O` by way of binary32.
pub(super) struct Widened<O>(O);

impl<O: Operation<f32>> Operation<f16> for Widened<O> {
    #[inline(always)]
    fn apply(left: f16, right: f16) -> f16 {
        f16::from_f32(O::apply(left.to_f32(), right.to_f32()))
    }
}

/// Converts by hand, because the branches in `half` defeat vectorising.
impl<O: Operation<f32>> Operation<bf16> for Widened<O> {
    #[inline(always)]
    fn apply(left: bf16, right: bf16) -> bf16 {
        let widen = |x: bf16| f32::from_bits(u32::from(x.to_bits()) << 16);
        let bits = O::apply(widen(left), widen(right)).to_bits();
        // Rounds to even. A NaN from these operands has a low half of zero, so it stays as it is.
        bf16::from_bits((bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16) as u16)
    }
}

#[cfg(target_arch = "x86_64")]
pub(super) const fn binary16<O: Operation<f32>>() -> Forms {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    #[target_feature(enable = "avx2,f16c")]
    unsafe fn f16c<O: Operation<f32>>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        const LANES: usize = 8;
        let done = count / LANES * size_of::<__m128i>();
        for at in (0..done).step_by(size_of::<__m128i>()) {
            // SAFETY: these lanes are below the count, and a vector is an array of its lanes.
            unsafe {
                let mut a: [f32; LANES] = transmute(_mm256_cvtph_ps(_mm_loadu_si128(left.add(at).cast())));
                let b: [f32; LANES] = transmute(_mm256_cvtph_ps(_mm_loadu_si128(right.add(at).cast())));
                for (a, b) in a.iter_mut().zip(b) {
                    *a = O::apply(*a, b);
                }
                let results = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(a.as_ptr()));
                _mm_storeu_si128(out.add(at).cast(), results);
            }
        }
        // SAFETY: these are the remaining items.
        unsafe { by_items::<f16, Widened<O>>(left.add(done), right.add(done), out.add(done), count % LANES) }
    }

    [by_items::<f16, Widened<O>>, f16c::<O>, f16c::<O>]
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) const fn binary16<O: Operation<f32>>() -> Forms {
    [by_items::<f16, Widened<O>>]
}
