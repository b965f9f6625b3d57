//! Copies arrays whose items interleave in memory, as the columns of a matrix do.
//!
//! A cache line holds parts of several columns. If it has left the cache by the end of one, the next must fetch it
//! again. Such columns are copied in tiles of a few, row by row.

use std::ops::Range;

use rankwire_tuning::fixed::copy::{CACHED_COLUMN, LEAST_TILED_STRIDE, RUN_FOOTPRINT, TILE_COLUMNS};

use super::cursor::{Cursor, Direction};
use super::moves::{move_grid, move_strided};
use super::{Node, Plan};

/// An array in which each item is a column of runs.
#[derive(Clone, Copy)]
pub(super) struct Matrix {
    offset: isize,
    pub run_len: usize,
    rows: usize,
    row_stride: isize,
    column_stride: isize,
}

impl Matrix {
    /// `None` unless the items of the array lie nearer to each other than the runs of one item do, and tiles pay.
    #[inline(always)]
    pub fn of(item: &Plan, stride: isize) -> Option<Matrix> {
        let (run_len, rows, row_stride) = item.strided_runs()?;
        let apart = row_stride.unsigned_abs();
        if apart <= stride.unsigned_abs() || apart < LEAST_TILED_STRIDE {
            return None;
        }
        let footprint =
            (1usize << apart.trailing_zeros()).clamp(*RUN_FOOTPRINT.start(), *RUN_FOOTPRINT.end());
        let matrix = Matrix { offset: item.offset, run_len, rows, row_stride, column_stride: stride };
        (rows.saturating_mul(footprint) > CACHED_COLUMN).then_some(matrix)
    }

    /// Copies the runs with these numbers, which count down each column in turn.
    ///
    /// # Safety
    /// The cursor's `memory` is the origin of the array, and its `packed` is where the first of the runs is packed.
    /// Both are valid for all of them.
    #[inline(never)]
    pub unsafe fn copy<D: Direction>(self, at: Cursor, runs: Range<usize>) {
        let Matrix { offset, run_len, rows, row_stride, column_stride } = self;
        let (mut column, mut top) = (runs.start / rows, runs.start % rows);
        let (last, bottom) = (runs.end / rows, runs.end % rows);
        let copy_block = |block_rows: Range<usize>, columns: Range<usize>| {
            if block_rows.is_empty() || columns.is_empty() {
                return;
            }
            let (row, column) = (block_rows.start, columns.start);
            let corner = at.step(offset, (column * rows + row - runs.start) * run_len);
            let corner = corner.step(row_stride.wrapping_mul(row as isize), 0);
            let corner = corner.step(column_stride.wrapping_mul(column as isize), 0);
            let (from, to) = D::order(
                (corner.memory, [row_stride, column_stride]),
                (corner.packed, [run_len as isize, (rows * run_len) as isize]),
            );
            // SAFETY: passed on from the caller; every block below lies within the runs.
            unsafe {
                match columns.len() {
                    1 => move_strided((from.0, from.1[0]), (to.0, to.1[0]), run_len, block_rows.len()),
                    width => move_grid(from, to, run_len, [block_rows.len(), width]),
                }
            }
        };
        // A tile goes from row `top` of its first column to just before row `end` of the column `next`. So the parts
        // of columns at both ends of the range share their lines with the whole ones.
        loop {
            let next = last.min(column + TILE_COLUMNS);
            let end = if next == last { bottom } else { 0 };
            let (upper, lower) = (top.min(end), top.max(end));
            for band in [0..upper, upper..lower, lower..rows] {
                let columns = column + usize::from(band.start < top)..next + usize::from(band.start < end);
                copy_block(band, columns);
            }
            if next == last {
                return;
            }
            (column, top) = (next, 0);
        }
    }
}

/// Whether an array of the item is a [`Matrix`], or an array of them.
pub(crate) fn is_tiled(mut item: &Plan, mut stride: isize) -> bool {
    while Matrix::of(item, stride).is_none() {
        let Some(Node::Strided { item: inner, stride: apart, .. }) = item.node.as_deref() else {
            return false;
        };
        (item, stride) = (inner, *apart);
    }
    true
}
