//! The innermost loops of a copy, specialised by the length of a run.

use std::mem::MaybeUninit;
use std::ptr;

use super::long_move::move_long;

type Word = MaybeUninit<u64>;

/// Moves `N` bytes.
#[inline(always)]
unsafe fn move_exactly<const N: usize>(from: *const u8, to: *mut u8, _len: usize) {
    // SAFETY: the caller vouches for `N` bytes at both ends.
    unsafe { ptr::copy(from, to, N) }
}

/// Moves from `N` to `2 * N` bytes as a head and a tail that may overlap. They are `MaybeUninit`
/// because users send padding too.
#[inline(always)]
unsafe fn move_ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller vouches for `len >= N` bytes at both ends.
    unsafe {
        let head = from.cast::<MaybeUninit<[u8; N]>>().read();
        let tail = from.add(len - N).cast::<MaybeUninit<[u8; N]>>().read();
        to.cast::<MaybeUninit<[u8; N]>>().write(head);
        to.add(len - N).cast::<MaybeUninit<[u8; N]>>().write(tail);
    }
}

/// `memmove`, without the call for up to 32 bytes.
///
/// # Safety
/// `from` is readable and `to` is writable for `len` bytes. Either may be null if `len` is 0.
#[inline(always)]
pub(crate) unsafe fn move_bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm stays within `len` bytes.
    unsafe {
        // One number is the commonest of short messages.
        if len == 8 {
            move_exactly::<8>(from, to, len)
        } else if len > 16 {
            if len > 32 { move_long(from, to, len) } else { move_ends::<16>(from, to, len) }
        } else if len > 8 {
            move_ends::<8>(from, to, len)
        } else if len >= 4 {
            move_ends::<4>(from, to, len)
        } else if len >= 2 {
            move_ends::<2>(from, to, len)
        } else if len == 1 {
            move_exactly::<1>(from, to, len)
        }
    }
}

/// [`move_bytes`] for runs whose lengths vary at random. From one word to four, it does not branch on the length.
///
/// # Safety
/// As for [`move_bytes`].
#[inline(always)]
pub(super) unsafe fn move_varied(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each word starts at least its own length before the end.
    unsafe {
        if !(8..=32).contains(&len) {
            return move_bytes(from, to, len);
        }
        let last = len - 8;
        let words =
            [0, last.min(8), last.min(16), last].map(|at| (at, from.add(at).cast::<Word>().read_unaligned()));
        words.into_iter().for_each(|(at, word)| to.add(at).cast::<Word>().write_unaligned(word));
    }
}

/// Moves `lines` times `count` runs of `len` bytes, where `ends(line, i)` gives the source and destination of one.
/// The choice by length is made once, outside the loops.
///
/// # Safety
/// Each source is readable and each destination is writable for `len` bytes, and `len` is not 0.
#[inline(always)]
pub(super) unsafe fn move_runs(
    len: usize,
    [lines, count]: [usize; 2],
    ends: impl Fn(usize, usize) -> (*const u8, *mut u8),
) {
    macro_rules! each {
        ($mover:expr) => {
            for line in 0..lines {
                for i in 0..count {
                    let (from, to) = ends(line, i);
                    // SAFETY: the caller vouches for the run, and the mover was chosen to suit its length.
                    unsafe { $mover(from, to, len) }
                }
            }
        };
    }
    match len {
        1 => each!(move_exactly::<1>),
        2 => each!(move_exactly::<2>),
        4 => each!(move_exactly::<4>),
        8 => each!(move_exactly::<8>),
        12 => each!(move_exactly::<12>),
        16 => each!(move_exactly::<16>),
        24 => each!(move_exactly::<24>),
        32 => each!(move_exactly::<32>),
        40 => each!(move_exactly::<40>),
        48 => each!(move_exactly::<48>),
        56 => each!(move_exactly::<56>),
        64 => each!(move_exactly::<64>),
        3 => each!(move_ends::<2>),
        5..8 => each!(move_ends::<4>),
        9..16 => each!(move_ends::<8>),
        17..32 => each!(move_ends::<16>),
        33..64 => each!(move_ends::<32>),
        65..=128 => each!(move_ends::<64>),
        129..1024 => each!(ptr::copy),
        _ => each!(move_long),
    }
}

/// Moves `count` runs of `len` bytes between two strided arrays.
///
/// # Safety
/// As for [`move_runs`].
#[inline(never)]
pub(super) unsafe fn move_strided(
    (from, from_stride): (*const u8, isize),
    (to, to_stride): (*mut u8, isize),
    len: usize,
    count: usize,
) {
    let ends = |_, i: usize| {
        let i = i as isize;
        (from.wrapping_offset(from_stride.wrapping_mul(i)), to.wrapping_offset(to_stride.wrapping_mul(i)))
    };
    // SAFETY: passed on from the caller.
    unsafe { move_runs(len, [1, count], ends) }
}

/// The same between two arrays of two dimensions. The second index varies fastest.
///
/// # Safety
/// As for [`move_runs`].
#[inline(never)]
pub(super) unsafe fn move_grid(
    from: (*mut u8, [isize; 2]),
    to: (*mut u8, [isize; 2]),
    len: usize,
    counts: [usize; 2],
) {
    let place = |(start, [outer, inner]): (*mut u8, [isize; 2]), line: usize, i: usize| {
        start
            .wrapping_offset(outer.wrapping_mul(line as isize))
            .wrapping_offset(inner.wrapping_mul(i as isize))
    };
    // SAFETY: passed on from the caller.
    unsafe { move_runs(len, counts, |line, i| (place(from, line, i).cast_const(), place(to, line, i))) }
}
