//! Copy plans: where a datatype's bytes lie, with everything else forgotten.
//!
//! A plan is simplified as it is built. Offsets wrap, because they may be absolute addresses.

mod copy;
mod cursor;
mod long_move;
mod moves;
mod region;
mod strips;
mod tiles;

use std::ops::Range;
use std::sync::Arc;

use rankwire_tuning::fixed::copy::{FEW_RUNS, WORTH_MERGING};

pub(crate) use copy::copy_array;
pub(crate) use cursor::{Cursor, Direction, Pack, Unpack};
pub use long_move::tune;
pub(crate) use long_move::{fetch_start, move_past_caches, move_through, move_uncached, writes_whole_lines};
pub(crate) use moves::move_bytes;
pub use strips::Strip;
pub(crate) use strips::walk;
pub(crate) use tiles::is_tiled;

/// `size` bytes, placed relative to `offset`.
#[derive(Clone)]
pub(crate) struct Plan {
    offset: isize,
    size: usize,
    /// `None` is one run of bytes.
    node: Option<Arc<Node>>,
}

/// At least two children, none of them empty.
enum Node {
    /// Copies of an item at regular distances. The item's own offset is 0.
    Strided { item: Plan, count: usize, stride: isize },
    /// Copies of an item at any offsets. The item's own offset is 0.
    Indexed { item: Plan, offsets: Vec<isize> },
    /// Unlike parts, and where each starts in the packed stream.
    Sequence { parts: Vec<Plan>, starts: Vec<usize> },
}

/// A range of an array's packed stream.
struct Cut {
    /// It starts with `head` bytes, from `within` bytes into the item before the whole ones.
    within: usize,
    head: usize,
    whole: Range<usize>,
    /// The bytes that it has of the item after them.
    tail: usize,
}

impl Cut {
    /// Divides `len` bytes, from `skip` bytes into an array, among its items of that size.
    #[inline(always)]
    fn new(size: usize, skip: usize, len: usize) -> Cut {
        let (index, within) = if skip == 0 { (0, 0) } else { (skip / size, skip % size) };
        let (first, head) = if within == 0 { (index, 0) } else { (index + 1, len.min(size - within)) };
        let (whole, tail) = ((len - head) / size, (len - head) % size);
        Cut { within, head, whole: first..first + whole, tail }
    }
}

impl Plan {
    #[inline]
    pub fn run(size: usize) -> Plan {
        Plan { offset: 0, size, node: None }
    }

    #[inline]
    pub fn shifted(self, by: isize) -> Plan {
        Plan { offset: self.offset.wrapping_add(by), ..self }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// Where the data starts, if it is one run.
    #[inline]
    pub fn run_offset(&self) -> Option<isize> {
        self.node.is_none().then_some(self.offset)
    }

    /// `count` copies, `stride` apart. The caller has checked that their size fits.
    #[inline(always)]
    pub fn repeated(self, count: usize, stride: isize) -> Plan {
        let size = self.size * count;
        if size == 0 {
            return Plan::run(0);
        }
        if count == 1 || (self.node.is_none() && stride == self.size as isize) {
            return Plan { size, ..self };
        }
        let offset = self.offset;
        let node = match self.continued_at(stride) {
            Some((item, each, stride)) => Node::Strided { item: item.clone(), count: count * each, stride },
            None => Node::Strided { item: Plan { offset: 0, ..self }, count, stride },
        };
        Plan { offset, size, node: Some(Arc::new(node)) }
    }

    /// The item, count and stride of a strided plan whose pattern a copy of it at that distance goes on with.
    fn continued_at(&self, distance: isize) -> Option<(&Plan, usize, isize)> {
        match self.node.as_deref()? {
            Node::Strided { item, count, stride }
                if stride.checked_mul(*count as isize) == Some(distance) =>
            {
                Some((item, *count, *stride))
            }
            _ => None,
        }
    }

    /// The smallest item, and its stride, that repeats to the same as this plan does at `stride`.
    #[inline(always)]
    pub fn tile(&self, stride: isize) -> (Plan, isize) {
        match self.continued_at(stride) {
            Some((item, _, inner)) => (item.clone().shifted(self.offset), inner),
            None => (self.clone(), stride),
        }
    }

    /// The parts one after another. None is empty, and the caller has checked that their size fits.
    pub fn sequence(parts: Vec<Plan>) -> Plan {
        if let Some(regular) = Plan::regular(&parts) {
            return regular;
        }
        if !can_merge(&parts) {
            return if all_alike(&parts) { Plan::indexed(&parts) } else { Plan::unlike(parts) };
        }
        let merged = merge_runs(&parts);
        if let Some(regular) = Plan::regular(&merged) {
            return regular;
        }
        if all_alike(&merged) && merged.len() <= parts.len() {
            Plan::indexed(&merged)
        } else if all_alike(&parts) && parts.len() > FEW_RUNS && merged.len() * WORTH_MERGING > parts.len() {
            Plan::indexed(&parts)
        } else {
            Plan::unlike(merged)
        }
    }

    /// The parts as one strided plan, if they are alike and evenly spaced.
    fn regular(parts: &[Plan]) -> Option<Plan> {
        let gap = |pair: &[Plan]| pair[1].offset.wrapping_sub(pair[0].offset);
        match parts {
            [] => Some(Plan::run(0)),
            [only] => Some(only.clone()),
            [first, ..] => (all_alike(parts) && parts.windows(2).all(|pair| gap(pair) == gap(parts)))
                .then(|| first.clone().repeated(parts.len(), gap(parts))),
        }
    }

    fn indexed(parts: &[Plan]) -> Plan {
        let item = Plan { offset: 0, ..parts[0].clone() };
        let size = item.size * parts.len();
        let offsets = parts.iter().map(|part| part.offset).collect();
        Plan { offset: 0, size, node: Some(Arc::new(Node::Indexed { item, offsets })) }
    }

    fn unlike(mut parts: Vec<Plan>) -> Plan {
        parts.shrink_to_fit();
        let mut size = 0;
        let start_of = |part: &Plan| {
            size += part.size;
            size - part.size
        };
        let starts = parts.iter().map(start_of).collect();
        Plan { offset: 0, size, node: Some(Arc::new(Node::Sequence { parts, starts })) }
    }

    /// The length, number and stride of the runs, if they are alike and evenly spaced.
    fn strided_runs(&self) -> Option<(usize, usize, isize)> {
        match self.node.as_deref()? {
            Node::Strided { item, count, stride } if item.node.is_none() => {
                Some((item.size, *count, *stride))
            }
            _ => None,
        }
    }

    /// Whether it has few runs, of which none is nested deeper than one node.
    #[inline]
    fn has_few_runs(&self) -> bool {
        let is_run = |plan: &Plan| plan.node.is_none();
        match self.node.as_deref() {
            None => true,
            Some(Node::Strided { item, count, .. }) => is_run(item) && *count <= FEW_RUNS,
            Some(Node::Indexed { item, offsets }) => is_run(item) && offsets.len() <= FEW_RUNS,
            Some(Node::Sequence { parts, .. }) => parts.len() <= FEW_RUNS && parts.iter().all(is_run),
        }
    }

    /// Shows the offset and size of each run of a plan that has few.
    #[inline(always)]
    fn for_each_run(&self, mut visit: impl FnMut(isize, usize)) {
        let mut visit = |offset: isize, size| visit(self.offset.wrapping_add(offset), size);
        match self.node.as_deref() {
            None => visit(0, self.size),
            Some(Node::Strided { item, count, stride }) => {
                (0..*count).for_each(|n| visit(stride.wrapping_mul(n as isize), item.size))
            }
            Some(Node::Indexed { item, offsets }) => offsets.iter().for_each(|&at| visit(at, item.size)),
            Some(Node::Sequence { parts, .. }) => parts.iter().for_each(|part| visit(part.offset, part.size)),
        }
    }
}

/// The part of a sequence that holds that byte.
#[inline]
fn part_at(starts: &[usize], position: usize) -> usize {
    if position == 0 { 0 } else { starts.partition_point(|&start| start <= position) - 1 }
}

/// Whether the parts differ only in their offsets.
fn all_alike(parts: &[Plan]) -> bool {
    let shape = |plan: &Plan| (plan.size, plan.node.as_ref().map(Arc::as_ptr));
    parts.windows(2).all(|pair| shape(&pair[0]) == shape(&pair[1]))
}

/// Whether [`merge_runs`] would change anything.
fn can_merge(parts: &[Plan]) -> bool {
    let mut end = None;
    parts.iter().any(|part| match part.node {
        None => end.replace(part.offset.wrapping_add_unsigned(part.size)) == Some(part.offset),
        Some(_) => {
            end = None;
            part.has_few_runs()
        }
    })
}

fn merge_runs(parts: &[Plan]) -> Vec<Plan> {
    let mut merged: Vec<Plan> = Vec::with_capacity(parts.len());
    for part in parts {
        if !part.has_few_runs() {
            merged.push(part.clone());
            continue;
        }
        part.for_each_run(|offset, size| match merged.last_mut() {
            Some(last) if last.node.is_none() && last.offset.wrapping_add_unsigned(last.size) == offset => {
                last.size += size
            }
            _ => merged.push(Plan::run(size).shifted(offset)),
        });
    }
    merged
}

/// Frees nested sequences with a loop, since they can be deeper than the stack. Other nodes are at least twice the
/// size of their item, so fewer than 64 of them are ever nested.
impl Drop for Node {
    fn drop(&mut self) {
        let Node::Sequence { parts, .. } = self else { return };
        parts.retain(|part| part.node.is_some());
        while let Some(part) = parts.pop() {
            if let Some(Node::Sequence { parts: inner, .. }) = &mut part.node.and_then(Arc::into_inner) {
                parts.append(inner);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(list: &[(isize, usize)]) -> Plan {
        Plan::sequence(list.iter().map(|&(offset, size)| Plan::run(size).shifted(offset)).collect())
    }

    #[test]
    fn adjacent_runs_merge() {
        let plan = runs(&[(8, 4), (12, 1), (13, 8)]);
        assert_eq!((plan.run_offset(), plan.size()), (Some(8), 13));
    }

    #[test]
    fn nested_strides_collapse() {
        assert_eq!(Plan::run(8).repeated(100, 24).repeated(7, 2400).strided_runs(), Some((8, 700, 24)));
    }

    #[test]
    fn regular_lists_become_strides() {
        assert_eq!(runs(&[(40, 4), (20, 4), (0, 4)]).strided_runs(), Some((4, 3, -20)));
        assert_eq!(runs(&[(0, 4), (4, 8), (32, 12), (64, 12)]).strided_runs(), Some((12, 3, 32)));
    }

    #[test]
    fn a_few_neighbours_do_not_spoil_a_list_of_like_runs() {
        let list: Vec<_> = (0..50).map(|i| (i * i * 8, 8)).collect();
        assert!(
            matches!(runs(&list).node.as_deref(), Some(Node::Indexed { offsets, .. }) if offsets.len() == 50)
        );
    }
}
