//! The fences that complete plain copies to and from memory that another process uses.
//!
//! A put or a get in shared memory, and a direct copy, have no atomic access of their own to carry an order. x86-64 keeps
//! theirs anyway, but for a store before a load, so there only [`of_all`] is an instruction.

use crate::sync::{Ordering, fence};

/// What we have read so far was read before all that follows.
#[inline(always)]
pub fn of_loads() {
    fence(Ordering::Acquire);
}

/// Whoever sees a later store of ours, and completes that load, sees the earlier ones too.
#[inline(always)]
pub fn of_stores() {
    fence(Ordering::Release);
}

/// Both, and our later loads come after our stores too.
#[inline(always)]
pub fn of_all() {
    fence(Ordering::SeqCst);
}

/// [`of_all`] just after an atomic read-modify-write, which on x86-64 is such a fence itself.
#[inline(always)]
pub fn of_all_after_atomic() {
    if cfg!(any(loom, not(target_arch = "x86_64"))) {
        fence(Ordering::SeqCst);
    }
}

/// Relaxed accesses stand for the copies.
#[cfg(all(test, loom))]
mod loom_tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::sync::{AtomicU32, race};

    type Window = [AtomicU32; 2];

    fn put_then_put(window: &Window, flush: fn()) {
        window[0].store(1, Relaxed);
        flush();
        window[1].store(1, Relaxed);
    }

    fn get_then_get(window: &Window, flush: fn()) -> [u32; 2] {
        let flag = window[1].load(Relaxed);
        flush();
        [flag, window[0].load(Relaxed)]
    }

    fn put_then_get(window: &Window, own: usize, flush: fn()) -> u32 {
        window[own].store(1, Relaxed);
        flush();
        window[1 - own].load(Relaxed)
    }

    /// Also a direct copy that has seen the sender's buffer change, and must find the frames that were sent before.
    #[test]
    fn a_get_of_the_flag_comes_before_the_get_of_the_data() {
        let is_whole = |(), [flag, data]: [u32; 2]| data >= flag;
        race(|it| put_then_put(it, of_stores), |it| get_then_get(it, of_loads), is_whole);
        race(|it| put_then_put(it, of_all), |it| get_then_get(it, of_loads), is_whole);
    }

    #[test]
    fn one_of_two_ranks_that_put_and_flush_gets_the_others_put() {
        race(
            |it| put_then_get(it, 0, of_all),
            |it| put_then_get(it, 1, of_all_after_atomic),
            |first, second| first + second > 0,
        );
    }
}
