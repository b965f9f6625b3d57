//! Lists where a range of the packed stream lies in memory, in the stream's order.
//!
//! Only the item of an array is walked by a recursive call. It is at most half of the array, so the stack holds at
//! most 64 levels however deep the plan is.

use std::ops::{ControlFlow, Range};
use std::slice;

use super::{Cut, Node, Plan, part_at};

/// `count` runs of `len` bytes, `stride` apart from `offset` on. Offsets wrap, because they may be addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Strip {
    pub offset: isize,
    pub len: usize,
    pub count: usize,
    pub stride: isize,
}

impl Strip {
    /// A single run.
    #[inline]
    pub const fn run(offset: isize, len: usize) -> Strip {
        Strip { offset, len, count: 1, stride: 0 }
    }

    /// Where the run of that number starts.
    #[inline]
    pub const fn offset_of(&self, run: usize) -> isize {
        self.offset.wrapping_add(self.stride.wrapping_mul(run as isize))
    }
}

/// Visits those bytes of an endless array of `item`, until the visitor breaks. No strip is empty.
pub(crate) fn walk(
    item: &Plan,
    stride: isize,
    bytes: Range<usize>,
    mut visit: impl FnMut(Strip) -> ControlFlow<()>,
) {
    if item.size > 0 && !bytes.is_empty() {
        let _ = walk_array(item, stride, 0, bytes.start, bytes.len(), &mut visit);
    }
}

fn walk_array<V: FnMut(Strip) -> ControlFlow<()>>(
    item: &Plan,
    stride: isize,
    origin: isize,
    skip: usize,
    len: usize,
    visit: &mut V,
) -> ControlFlow<()> {
    let is_run = item.node.is_none();
    if is_run && stride == item.size as isize {
        return visit(Strip::run(origin.wrapping_add(item.offset).wrapping_add_unsigned(skip), len));
    }
    let place = |index: usize| origin.wrapping_add(stride.wrapping_mul(index as isize));
    walk_items(item, place, skip, len, visit, |mut whole, visit| {
        let strip = |index, len, count, stride| Strip {
            offset: place(index).wrapping_add(item.offset),
            len,
            count,
            stride,
        };
        match item.strided_runs() {
            Some((len, count, inner)) => whole.try_for_each(|index| visit(strip(index, len, count, inner))),
            None if is_run => visit(strip(whole.start, item.size, whole.len(), stride)),
            None => whole.try_for_each(|index| walk_plan(item, place(index), 0, item.size, visit)),
        }
    })
}

/// Splits the range into the end of an item, whole items, and the start of an item.
#[inline(always)]
fn walk_items<V: FnMut(Strip) -> ControlFlow<()>>(
    item: &Plan,
    place: impl Fn(usize) -> isize,
    skip: usize,
    len: usize,
    visit: &mut V,
    walk_whole: impl FnOnce(Range<usize>, &mut V) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let cut = Cut::new(item.size, skip, len);
    if cut.head > 0 {
        walk_plan(item, place(cut.whole.start - 1), cut.within, cut.head, visit)?;
    }
    if !cut.whole.is_empty() {
        walk_whole(cut.whole.clone(), visit)?;
    }
    if cut.tail > 0 {
        walk_plan(item, place(cut.whole.end), 0, cut.tail, visit)?;
    }
    ControlFlow::Continue(())
}

fn walk_plan<V: FnMut(Strip) -> ControlFlow<()>>(
    plan: &Plan,
    origin: isize,
    skip: usize,
    len: usize,
    visit: &mut V,
) -> ControlFlow<()> {
    // What is left of the sequences around the present one.
    let mut later = Vec::new();
    let mut next = Some((slice::from_ref(plan), origin, skip, len));
    while let Some((mut rest, origin, mut skip, mut left)) = next.take().or_else(|| later.pop()) {
        while left > 0
            && let Some(plan) = rest.split_off_first()
        {
            let (at, len) = (origin.wrapping_add(plan.offset), left.min(plan.size - skip));
            left -= len;
            match plan.node.as_deref() {
                None => visit(Strip::run(at.wrapping_add_unsigned(skip), len))?,
                Some(Node::Strided { item, stride, .. }) => walk_array(item, *stride, at, skip, len, visit)?,
                Some(Node::Indexed { item, offsets }) => {
                    let place = |index: usize| at.wrapping_add(offsets[index]);
                    walk_items(item, place, skip, len, visit, |whole, visit| {
                        whole.map(place).try_for_each(|at| match item.node {
                            None => visit(Strip::run(at, item.size)),
                            Some(_) => walk_plan(item, at, 0, item.size, visit),
                        })
                    })?
                }
                Some(Node::Sequence { parts, starts }) => {
                    later.extend((left > 0).then_some((rest, origin, 0, left)));
                    let first = part_at(starts, skip);
                    next = Some((&parts[first..], at, skip - starts[first], len));
                    break;
                }
            }
            skip = 0;
        }
    }
    ControlFlow::Continue(())
}
