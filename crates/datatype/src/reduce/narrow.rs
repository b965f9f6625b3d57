//! The 16-bit floating-point formats, computed in binary32. That has enough digits for rounding twice
//! to give the same as rounding once.

use std::mem::transmute;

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

const LANES: usize = 8;

/// For a processor that converts a vector at a time.
#[inline(always)]
unsafe fn by_vectors<O: Operation<f32>>(
    (left, right, out, count): (*const u8, *const u8, *mut u8, usize),
    widen: impl Fn([u16; LANES]) -> [f32; LANES],
    narrow: impl Fn([f32; LANES]) -> [u16; LANES],
) {
    let done = count / LANES * size_of::<[u16; LANES]>();
    for at in (0..done).step_by(size_of::<[u16; LANES]>()) {
        // SAFETY: these lanes are below the count.
        unsafe {
            let mut a = widen(left.add(at).cast::<[u16; LANES]>().read_unaligned());
            let b = widen(right.add(at).cast::<[u16; LANES]>().read_unaligned());
            for (a, b) in a.iter_mut().zip(b) {
                *a = O::apply(*a, b);
            }
            out.add(at).cast::<[u16; LANES]>().write_unaligned(narrow(a));
        }
    }
    // SAFETY: these are the remaining items.
    unsafe { by_items::<f16, Widened<O>>(left.add(done), right.add(done), out.add(done), count % LANES) }
}

#[cfg(target_arch = "x86_64")]
pub(super) const fn binary16<O: Operation<f32>>() -> Forms {
    use std::arch::x86_64::*;

    #[target_feature(enable = "avx2,f16c")]
    unsafe fn f16c<O: Operation<f32>>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        // SAFETY: passed on from the caller, and a vector is an array of its lanes.
        unsafe {
            by_vectors::<O>(
                (left, right, out, count),
                |lanes| transmute(_mm256_cvtph_ps(transmute::<[u16; LANES], __m128i>(lanes))),
                |lanes| {
                    transmute(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(lanes.as_ptr())))
                },
            )
        }
    }

    [by_items::<f16, Widened<O>>, f16c::<O>, f16c::<O>]
}

/// The intrinsics for these instructions need a later Rust.
#[cfg(target_arch = "aarch64")]
pub(super) const fn binary16<O: Operation<f32>>() -> Forms {
    use std::arch::aarch64::{float32x4_t, uint16x8_t};
    use std::arch::asm;

    #[inline(always)]
    fn widen(lanes: [u16; LANES]) -> [f32; LANES] {
        let (low, high): (float32x4_t, float32x4_t);
        // SAFETY: every aarch64 has the instructions, and a vector is an array of its lanes.
        unsafe {
            asm!(
                "fcvtl {low:v}.4s, {all:v}.4h", "fcvtl2 {high:v}.4s, {all:v}.8h",
                all = in(vreg) transmute::<[u16; LANES], uint16x8_t>(lanes), low = out(vreg) low, high = out(vreg) high,
                options(pure, nomem, nostack),
            );
            transmute([low, high])
        }
    }

    #[inline(always)]
    fn narrow(lanes: [f32; LANES]) -> [u16; LANES] {
        let all: uint16x8_t;
        // SAFETY: as above.
        unsafe {
            let [low, high] = transmute::<[f32; LANES], [float32x4_t; 2]>(lanes);
            asm!(
                "fcvtn {all:v}.4h, {low:v}.4s", "fcvtn2 {all:v}.8h, {high:v}.4s",
                all = out(vreg) all, low = in(vreg) low, high = in(vreg) high,
                options(pure, nomem, nostack),
            );
            transmute(all)
        }
    }

    unsafe fn neon<O: Operation<f32>>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        // SAFETY: passed on from the caller.
        unsafe { by_vectors::<O>((left, right, out, count), widen, narrow) }
    }

    [neon::<O>]
}
