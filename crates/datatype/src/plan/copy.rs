//! Runs a plan over any range of the packed stream.
//!
//! Every function here has one contract: the cursor's `memory` is the origin of the plan, and is valid
//! wherever the plan puts data in the range; its `packed` is valid for the length of the range; and the
//! range lies within the plan.
//!
//! Each recursive call is for a child of at most half its parent's size, so the stack holds at most 64
//! levels however deep the plan is.

use rankwire_tuning::fixed::copy::{BATCH_BYTES, SMALLEST_BATCH};

use super::cursor::{Cursor, Direction};
use super::moves::{move_bytes, move_grid, move_runs, move_strided, move_varied};
use super::tiles::Matrix;
use super::{Cut, Node, Plan, part_at};

/// Where the copies of an item lie.
trait Placement: Copy {
    fn offset(self, index: usize) -> isize;

    /// Copies `count` whole items, starting with number `first`.
    unsafe fn copy_items<D: Direction>(self, item: &Plan, at: Cursor, first: usize, count: usize);
}

#[derive(Clone, Copy)]
struct Stride(isize);

impl Placement for Stride {
    #[inline(always)]
    fn offset(self, index: usize) -> isize {
        self.0.wrapping_mul(index as isize)
    }

    unsafe fn copy_items<D: Direction>(self, item: &Plan, at: Cursor, first: usize, count: usize) {
        let at = at.step(self.offset(first), 0);
        let copy_field = |at: Cursor, len: usize, items: usize| {
            let ((from, from_stride), to) = D::order((at.memory, self.0), (at.packed, item.size as isize));
            // SAFETY: the module's contract; every use below names runs of the `count` items.
            unsafe { move_strided((from, from_stride), to, len, items) }
        };
        if item.node.is_none() {
            return copy_field(at.step(item.offset, 0), item.size, count);
        }
        if count >= SMALLEST_BATCH && item.has_few_runs() {
            let span = self.0.unsigned_abs().max(item.size);
            // A short message should not pay for a division.
            let batch = match span.saturating_mul(count) {
                ..=BATCH_BYTES => count,
                _ => (BATCH_BYTES / span).max(SMALLEST_BATCH),
            };
            let mut done = 0;
            while done < count {
                let (mut at, items) = (at.step(self.offset(done), done * item.size), batch.min(count - done));
                item.for_each_run(|offset, len| {
                    copy_field(at.step(offset, 0), len, items);
                    at = at.step(0, len);
                });
                done += items;
            }
            return;
        }
        match item.strided_runs() {
            // The rows of a subarray are often too short to pay for a visit to `copy` each.
            Some((len, runs, stride)) => {
                let (from, to) = D::order(
                    (at.step(item.offset, 0).memory, [self.0, stride]),
                    (at.packed, [item.size as isize, len as isize]),
                );
                // SAFETY: the module's contract; these are the runs of the `count` items.
                unsafe { move_grid(from, to, len, [count, runs]) }
            }
            None => {
                for i in 0..count {
                    // SAFETY: the module's contract, for one item.
                    unsafe { copy::<D>(item, at.step(self.offset(i), i * item.size), 0, item.size) }
                }
            }
        }
    }
}

impl Placement for &[isize] {
    #[inline(always)]
    fn offset(self, index: usize) -> isize {
        self[index]
    }

    unsafe fn copy_items<D: Direction>(self, item: &Plan, at: Cursor, first: usize, count: usize) {
        let (offsets, size) = (&self[first..][..count], item.size);
        if item.node.is_none() {
            // SAFETY: the module's contract; each item is one run.
            unsafe { move_runs(size, [1, count], |_, i| at.step(offsets[i], i * size).ends::<D>()) }
        } else {
            for (i, &offset) in offsets.iter().enumerate() {
                // SAFETY: the module's contract, for one item.
                unsafe { copy::<D>(item, at.step(offset, i * size), 0, size) }
            }
        }
    }
}

/// Copies `len` bytes, from `skip` bytes into an array of `item`, which is not empty.
///
/// # Safety
/// The module's contract.
#[inline(never)]
pub(crate) unsafe fn copy_array<D: Direction>(
    item: &Plan,
    stride: isize,
    at: Cursor,
    skip: usize,
    len: usize,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        // Programs mostly send one item of a derived type, and that needs no divisions.
        if (skip, len) == (0, item.size) {
            copy_whole::<D>(item, at)
        } else if let Some(matrix) = Matrix::of(item, stride) {
            copy_matrix::<D>(matrix, item, stride, at, skip, len)
        } else {
            copy_placed::<D>(item, Stride(stride), at, skip, len)
        }
    }
}

#[inline(always)]
unsafe fn copy_whole<D: Direction>(plan: &Plan, at: Cursor) {
    let inside = at.step(plan.offset, 0);
    // SAFETY: the module's contract; a node's children are placed relative to its offset.
    unsafe {
        match plan.node.as_deref() {
            Some(Node::Strided { item, count, stride }) if item.node.is_none() => {
                let ((from, from_stride), to) =
                    D::order((inside.memory, *stride), (inside.packed, item.size as isize));
                move_strided((from, from_stride), to, item.size, *count)
            }
            Some(Node::Strided { item, count, stride }) => copy_all::<D>(item, *stride, inside, *count),
            Some(Node::Indexed { item, offsets }) => {
                (&offsets[..]).copy_items::<D>(item, inside, 0, offsets.len())
            }
            _ => copy::<D>(plan, at, 0, plan.size),
        }
    }
}

/// Copies `count` items from the start of an array, with no division unless they are tiled.
#[inline(always)]
unsafe fn copy_all<D: Direction>(item: &Plan, stride: isize, at: Cursor, count: usize) {
    // SAFETY: the module's contract.
    unsafe {
        match Matrix::of(item, stride) {
            Some(matrix) => matrix.copy::<D>(at, 0..count * item.size / matrix.run_len),
            None => Stride(stride).copy_items::<D>(item, at, 0, count),
        }
    }
}

/// Splits the range into the end of a run, whole runs, and the start of a run.
#[inline(never)]
unsafe fn copy_matrix<D: Direction>(
    matrix: Matrix,
    item: &Plan,
    stride: isize,
    at: Cursor,
    skip: usize,
    len: usize,
) {
    let Cut { head, whole, tail, .. } = Cut::new(matrix.run_len, skip, len);
    // SAFETY: the module's contract, for each of the three parts of the range.
    unsafe {
        for (done, len) in [(0, head), (len - tail, tail)].into_iter().filter(|&(_, len)| len > 0) {
            copy_placed::<D>(item, Stride(stride), at.step(0, done), skip + done, len)
        }
        matrix.copy::<D>(at.step(0, head), whole)
    }
}

/// Splits the range into the end of an item, whole items, and the start of an item.
unsafe fn copy_placed<D: Direction>(
    item: &Plan,
    placement: impl Placement,
    at: Cursor,
    skip: usize,
    len: usize,
) {
    let Cut { within, head, whole, tail } = Cut::new(item.size, skip, len);
    if head > 0 {
        // SAFETY: the module's contract, for the part of the range in this item.
        unsafe { copy::<D>(item, at.step(placement.offset(whole.start - 1), 0), within, head) };
    }
    if !whole.is_empty() {
        // SAFETY: the module's contract; these items lie wholly in the range.
        unsafe { placement.copy_items::<D>(item, at.step(0, head), whole.start, whole.len()) };
    }
    if tail > 0 {
        // SAFETY: the module's contract, for the part of the range in this item.
        unsafe { copy::<D>(item, at.step(placement.offset(whole.end), len - tail), 0, tail) };
    }
}

/// A range of a plan that is still to be copied.
struct Task<'a> {
    plan: &'a Plan,
    at: Cursor,
    skip: usize,
    len: usize,
}

/// Copies `len` bytes, from `skip` bytes into `plan`.
unsafe fn copy<D: Direction>(plan: &Plan, at: Cursor, skip: usize, len: usize) {
    let mut next = Some(Task { plan, at, skip, len });
    while let Some(Task { plan, at, skip, len }) = next.take() {
        let at = at.step(plan.offset, 0);
        // SAFETY: the module's contract; a node's children are placed relative to its offset.
        unsafe {
            match plan.node.as_deref() {
                None => {
                    let (from, to) = at.step(skip as isize, 0).ends::<D>();
                    move_bytes(from, to, len)
                }
                Some(Node::Strided { item, count, stride }) if len == plan.size => {
                    copy_all::<D>(item, *stride, at, *count)
                }
                Some(Node::Strided { item, stride, .. }) => copy_array::<D>(item, *stride, at, skip, len),
                Some(Node::Indexed { item, offsets }) => copy_placed::<D>(item, &offsets[..], at, skip, len),
                Some(Node::Sequence { parts, starts }) => {
                    let first = part_at(starts, skip);
                    next = copy_parts::<D>(&parts[first..], plan.size, at, skip - starts[first], len);
                }
            }
        }
    }
}

/// Copies from the parts of a sequence of `total` bytes. A nested part that is more than half of the
/// total is handed back instead, which is what bounds the recursion.
#[inline(always)]
unsafe fn copy_parts<D: Direction>(
    parts: &[Plan],
    total: usize,
    mut at: Cursor,
    mut skip: usize,
    mut left: usize,
) -> Option<Task<'_>> {
    let mut largest = None;
    for plan in parts {
        let len = left.min(plan.size - skip);
        if plan.node.is_none() {
            let (from, to) = at.step(plan.offset.wrapping_add_unsigned(skip), 0).ends::<D>();
            // SAFETY: the module's contract, for the part of the range in this run.
            unsafe { move_varied(from, to, len) }
        } else if plan.size > total / 2 {
            largest = Some(Task { plan, at, skip, len });
        } else {
            // SAFETY: the module's contract, for the part of the range in this plan.
            unsafe { copy::<D>(plan, at, skip, len) }
        }
        (at, skip, left) = (at.step(0, len), 0, left - len);
        if left == 0 {
            break;
        }
    }
    largest
}
