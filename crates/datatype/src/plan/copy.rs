//! Runs a plan over any range of the packed stream.
//!
//! Every function here has one contract: the cursor's `memory` is the origin of the plan, and is valid
//! wherever the plan puts data in the range; its `packed` is valid for the length of the range; and the
//! range lies within the plan.
//!
//! Each recursive call is for a child of at most half its parent's size, so the stack holds at most 64
//! levels however deep the plan is.

use rankwire_tuning::fixed::copy::{BATCH_BYTES, SMALLEST_BATCH};

use super::moves::{move_bytes, move_runs, move_strided};
use super::{Cut, Node, Plan, part_at};

/// Which way the bytes go.
pub(crate) trait Direction {
    /// Orders the two sides as source and destination.
    fn order<T>(memory: T, packed: T) -> (T, T);
}

/// From the user's memory to the packed stream.
pub(crate) struct Pack;

/// From the packed stream to the user's memory.
pub(crate) struct Unpack;

impl Direction for Pack {
    #[inline(always)]
    fn order<T>(memory: T, packed: T) -> (T, T) {
        (memory, packed)
    }
}

impl Direction for Unpack {
    #[inline(always)]
    fn order<T>(memory: T, packed: T) -> (T, T) {
        (packed, memory)
    }
}

/// A position on each side of a copy.
#[derive(Clone, Copy)]
pub(crate) struct Cursor {
    pub memory: *mut u8,
    pub packed: *mut u8,
}

impl Cursor {
    #[inline(always)]
    fn step(self, memory: isize, packed: usize) -> Cursor {
        Cursor { memory: self.memory.wrapping_offset(memory), packed: self.packed.wrapping_add(packed) }
    }

    #[inline(always)]
    fn ends<D: Direction>(self) -> (*const u8, *mut u8) {
        let (from, to) = D::order(self.memory, self.packed);
        (from, to)
    }
}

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
        let copy_strided = |at: Cursor, stride: isize, packed_stride: usize, len: usize, runs: usize| {
            let ((from, from_stride), to) =
                D::order((at.memory, stride), (at.packed, packed_stride as isize));
            // SAFETY: the module's contract; every use below names runs of the `count` items.
            unsafe { move_strided((from, from_stride), to, len, runs) }
        };
        let copy_field = |at, len, items| copy_strided(at, self.0, item.size, len, items);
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
                for i in 0..count {
                    let row = at.step(self.offset(i).wrapping_add(item.offset), i * item.size);
                    copy_strided(row, stride, len, len, runs);
                }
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
            unsafe { move_runs(size, count, |i| at.step(offsets[i], i * size).ends::<D>()) }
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
            Some(Node::Strided { item, count, stride }) => {
                Stride(*stride).copy_items::<D>(item, inside, 0, *count)
            }
            Some(Node::Indexed { item, offsets }) => {
                (&offsets[..]).copy_items::<D>(item, inside, 0, offsets.len())
            }
            _ => copy::<D>(plan, at, 0, plan.size),
        }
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
    let Cut { within, head, whole, tail } = item.cut(skip, len);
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
                    Stride(*stride).copy_items::<D>(item, at, 0, *count)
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
            unsafe { move_bytes(from, to, len) }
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
