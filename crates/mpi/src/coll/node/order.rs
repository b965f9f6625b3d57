//! Reducing several members' operands at once, in the order of every reduction.

use std::ops::Range;

use rankwire_datatype::Kernel;
use rankwire_engine::Posts;

use super::super::Scratch;
use super::super::halving::branches;

/// So much is reduced at a time, so that partial results stay in the first cache.
const STEP: usize = 4 << 10;

/// Reduces the words of a group of posts.
///
/// # Safety
/// The kernel's type is dense, and `count` items of it fit in the words.
#[inline(always)]
pub(super) unsafe fn reduce_posts<const WORDS: usize>(
    posts: &Posts<WORDS>,
    places: Range<usize>,
    kernel: Kernel,
    count: usize,
) -> [u64; WORDS] {
    #[inline(never)]
    unsafe fn recurse<const WORDS: usize>(
        posts: &Posts<WORDS>,
        places: Range<usize>,
        kernel: Kernel,
        count: usize,
    ) -> [u64; WORDS] {
        // SAFETY: passed on from the caller.
        unsafe { reduce_posts(posts, places, kernel, count) }
    }
    if places.len() == 1 {
        return posts.read(places.start);
    }
    let [left, right] = branches(places);
    // SAFETY: passed on from the caller.
    unsafe {
        let mut left =
            if left.len() == 1 { posts.read(left.start) } else { recurse(posts, left, kernel, count) };
        let right =
            if right.len() == 1 { posts.read(right.start) } else { recurse(posts, right, kernel, count) };
        let out = left.as_mut_ptr().cast();
        kernel.apply(out, right.as_ptr().cast(), out, count);
        left
    }
}

/// Reduces operands in memory.
pub(super) struct Reducer {
    kernel: Kernel,
    item: usize,
    /// A step's room for each level of the tree.
    partial_results: Scratch,
}

impl Reducer {
    /// `item` is the size of the kernel's type, which is dense. There are at least two members.
    pub fn new(kernel: Kernel, item: usize, members: usize) -> Reducer {
        Reducer { kernel, item, partial_results: Scratch::new((members.ilog2() as usize - 1) * STEP) }
    }

    /// # Safety
    /// There are two or more operands, and no more than members. Each has `len` bytes of the kernel's items. So has
    /// `out`, which is writable. It is one of the first two, or apart from all.
    pub unsafe fn run(
        &self,
        operands: usize,
        operand: &dyn Fn(usize) -> *const u8,
        out: *mut u8,
        len: usize,
    ) {
        for done in (0..len).step_by(STEP) {
            let (operand, count) =
                (|place| operand(place).wrapping_add(done), STEP.min(len - done) / self.item);
            // SAFETY: passed on from the caller. A right branch has at most half of its parent's operands.
            unsafe {
                self.subtree(0..operands, &operand, out.add(done), self.partial_results.start(), count)
            };
        }
    }

    /// Returns where the result is: in `out`, unless there is only one operand.
    unsafe fn subtree(
        &self,
        places: Range<usize>,
        operand: &impl Fn(usize) -> *const u8,
        out: *mut u8,
        spare: *mut u8,
        count: usize,
    ) -> *const u8 {
        if places.len() == 1 {
            return operand(places.start);
        }
        let [left, right] = branches(places);
        // SAFETY: passed on from `run`.
        unsafe {
            let left = self.subtree(left, operand, out, spare, count);
            let right = self.subtree(right, operand, spare, spare.wrapping_add(STEP), count);
            self.kernel.apply(left, right, out, count);
        }
        out
    }
}
