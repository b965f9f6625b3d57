//! Loops that apply an operation to arrays, and their forms for each instruction set.
//!
//! Every function has the contract of [`Kernel::apply`](super::Kernel::apply).

use std::mem::MaybeUninit;

use super::cpu::Cpu;
use super::scalar::{Located, Operation};
use crate::plan::move_bytes;

pub(super) type Loop = unsafe fn(left: *const u8, right: *const u8, out: *mut u8, count: usize);

/// One loop, compiled for each [`Cpu`].
pub(super) type Forms = [Loop; Cpu::ALL.len()];

/// The same loop for every processor, where wider instructions would gain little.
pub(super) const fn everywhere(only: Loop) -> Forms {
    [only; Cpu::ALL.len()]
}

#[cfg(target_arch = "x86_64")]
pub(super) const fn vectorised<T: Copy, O: Operation<T>>() -> Forms {
    #[target_feature(enable = "avx2")]
    unsafe fn avx2<T: Copy, O: Operation<T>>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        // SAFETY: passed on from the caller.
        unsafe { by_blocks::<T, O>(left, right, out, count) }
    }

    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
    unsafe fn avx512<T: Copy, O: Operation<T>>(
        left: *const u8,
        right: *const u8,
        out: *mut u8,
        count: usize,
    ) {
        // SAFETY: passed on from the caller.
        unsafe { by_blocks::<T, O>(left, right, out, count) }
    }

    [by_blocks::<T, O>, avx2::<T, O>, avx512::<T, O>]
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) const fn vectorised<T: Copy, O: Operation<T>>() -> Forms {
    everywhere(by_blocks::<T, O>)
}

#[inline(always)]
unsafe fn operands<T>(left: *const u8, right: *const u8, i: usize) -> (T, T) {
    // SAFETY: the caller vouches for item `i` of both arrays.
    unsafe { (left.cast::<T>().add(i).read_unaligned(), right.cast::<T>().add(i).read_unaligned()) }
}

#[inline(always)]
unsafe fn combine<T, O: Operation<T>>(left: *const u8, right: *const u8, i: usize) -> T {
    // SAFETY: passed on from the caller.
    let (left, right) = unsafe { operands(left, right, i) };
    O::apply(left, right)
}

/// For types without padding.
#[inline(always)]
pub(super) unsafe fn by_items<T, O: Operation<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    count: usize,
) {
    for i in 0..count {
        // SAFETY: `i` is below the count.
        unsafe { out.cast::<T>().add(i).write_unaligned(combine::<T, O>(left, right, i)) }
    }
}

/// Computes a whole block before it stores any. The compiler then needs no check for overlap, which
/// would send a reduction in place down the scalar path.
#[inline(always)]
unsafe fn by_blocks<T: Copy, O: Operation<T>>(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
    type Block = [u128; 4];
    let lanes = size_of::<Block>() / size_of::<T>();
    const { assert!(size_of::<Block>().is_multiple_of(2 * size_of::<T>())) };
    if count == 1 {
        // SAFETY: passed on from the caller. It is the commonest count, and needs none of the set-up below.
        return unsafe { by_items::<T, O>(left, right, out, 1) };
    }
    let blocks = count / lanes;
    for block in 0..blocks {
        // Without this the compiler vectorises across blocks, with gathers that take several times as long.
        std::hint::black_box(());
        let mut results = MaybeUninit::<Block>::uninit();
        let places = results.as_mut_ptr().cast::<T>();
        // SAFETY: the lanes fill the block exactly, and are below the count.
        unsafe {
            for lane in 0..lanes {
                let (left, right) = operands(left, right, block * lanes + lane);
                places.add(lane).write(O::guess(left, right));
            }
            let doubts = |lane| O::doubts(places.add(lane).read(), places.add(lane + lanes / 2).read());
            if (0..lanes / 2).fold(false, |any, lane| any | doubts(lane)) {
                // It keeps this a branch.
                std::hint::black_box(());
                for lane in 0..lanes {
                    places.add(lane).write(combine::<T, O>(left, right, block * lanes + lane));
                }
            }
            out.cast::<Block>().add(block).write_unaligned(results.assume_init());
        }
    }
    let done = blocks * size_of::<Block>();
    // SAFETY: these are the remaining items.
    unsafe { by_items::<T, O>(left.add(done), right.add(done), out.add(done), count % lanes) }
}

/// For pairs. Their padding is neither read nor written: after the last item it may not exist.
pub(super) unsafe fn by_fields<V, I, O>(left: *const u8, right: *const u8, out: *mut u8, count: usize)
where
    O: Operation<Located<V, I>>,
{
    for i in 0..count {
        // SAFETY: only the two fields of item `i` are touched.
        unsafe {
            let read = |array: *const u8| {
                let item = array.cast::<Located<V, I>>().add(i);
                Located {
                    value: (&raw const (*item).value).read_unaligned(),
                    index: (&raw const (*item).index).read_unaligned(),
                }
            };
            let (result, item) = (O::apply(read(left), read(right)), out.cast::<Located<V, I>>().add(i));
            (&raw mut (*item).value).write_unaligned(result.value);
            (&raw mut (*item).index).write_unaligned(result.index);
        }
    }
}

/// `MPI_REPLACE` and `MPI_NO_OP` for items of `SIZE` bytes without padding.
pub(super) unsafe fn by_copying<const SIZE: usize, O>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    count: usize,
) where
    O: Operation<*const u8>,
{
    let kept = O::apply(left, right);
    if kept != out.cast_const() {
        // SAFETY: both arrays hold `count` items.
        unsafe { move_bytes(kept, out, count * SIZE) }
    }
}
