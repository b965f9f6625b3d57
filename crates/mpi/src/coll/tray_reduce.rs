//! A long allreduce on trays, among a few ranks that have a core each.

use std::ops::Range;

use rankwire_datatype::{Buffer, Kernel};
use rankwire_engine::{Board, Table, Trays};

use super::Items;
use super::halving::branches;
use crate::{Comm, Result};

/// With more ranks, the trays get too short for the processor to fetch ahead in them.
const MOST_RANKS: usize = 8;
/// A shorter vector gains less than the rounds cost.
const SHORTEST: usize = 16 << 10;
/// So much of a result is passed on at a time, while it is in the first cache.
const STEP: usize = 8 << 10;

pub(super) fn suits_trays(ranks: usize, len: usize) -> bool {
    ranks <= MOST_RANKS && len >= SHORTEST
}

impl Comm {
    /// The vector goes in batches, of which each rank reduces one share. The others' operands come to it on trays, and
    /// the result goes back on the same. The items are of the kernel's type, which is dense.
    pub(super) fn reduce_on_trays(
        &self,
        board: &Board,
        kernel: Kernel,
        input: &Items,
        output: &Buffer,
    ) -> Result {
        let (me, size, ticket) = (self.rank(), self.size(), self.allreduce_ticket(kernel));
        let (own, len, item) = (input.buffer(), output.len(), input.datatype().size());
        self.meet_to_reduce(board, ticket, len)?;
        let table = board.table();
        let longest = table.seat_bytes / size / Table::ALIGNMENT * Table::ALIGNMENT;
        let batches = len.div_ceil(size * longest);
        let piece = len.div_ceil(size * batches).next_multiple_of(Table::ALIGNMENT);
        let share = |batch: usize, rank: usize| {
            let start = (batch * size + rank) * piece;
            start.min(len)..(start + piece).min(len)
        };
        // Each tray always goes to the partner of the step with its number.
        let mut trays = table.trays(piece);
        let swap_all = |trays: &mut Trays| {
            self.meet(board, ticket, 0, &[]).map(|_| (0..size).for_each(|tray| trays.swap(tray, tray)))
        };
        for batch in 0..=batches {
            for tray in 0..size {
                let partner = trays.partner(tray);
                if partner == me {
                    continue;
                }
                let arriving = batch.checked_sub(1).map_or(0..0, |before| share(before, partner));
                // SAFETY: the round is complete, and the swaps depend only on what all ranks have agreed on.
                let tray = unsafe { trays.held(tray) };
                Buffer::unpack_and_pack(
                    tray,
                    (output.clone(), arriving),
                    (own.clone(), share(batch, partner)),
                    false,
                );
            }
            if batch == batches {
                break;
            }
            swap_all(&mut trays)?;
            let (ours, mut operands) = (share(batch, me), [std::ptr::null_mut(); MOST_RANKS]);
            for tray in 0..size {
                // SAFETY: as above. The pointers are used only until our next post.
                operands[trays.partner(tray)] = unsafe { trays.held(tray) }.as_mut_ptr();
            }
            operands[me] = input.base().wrapping_add(ours.start);
            for done in (0..ours.len()).step_by(STEP) {
                let (bytes, operands) =
                    (STEP.min(ours.len() - done), operands.map(|it| it.wrapping_add(done)));
                // SAFETY: all operands have that many bytes of the kernel's items, and the trays are ours to write.
                unsafe {
                    let result = reduce_subtree(&operands, me, 0..size, kernel, bytes / item);
                    output.unpack_raw(ours.start + done, operands[result], bytes);
                    for rank in (0..size).filter(|&rank| rank != me && rank != result) {
                        std::ptr::copy_nonoverlapping(operands[result], operands[rank], bytes);
                    }
                }
            }
            swap_all(&mut trays)?;
        }
        Ok(())
    }
}

/// Follows the tree of all other reductions. Returns the rank whose operand it has replaced with the result.
///
/// # Safety
/// Each operand has `count` items of the kernel's type, apart from the others. All but `me`'s are writable.
unsafe fn reduce_subtree(
    operands: &[*mut u8],
    me: usize,
    ranks: Range<usize>,
    kernel: Kernel,
    count: usize,
) -> usize {
    if ranks.len() == 1 {
        return ranks.start;
    }
    // SAFETY: passed on from the caller.
    unsafe {
        let [left, right] = branches(ranks).map(|half| reduce_subtree(operands, me, half, kernel, count));
        let out = if left == me { right } else { left };
        kernel.apply(operands[left], operands[right], operands[out], count);
        out
    }
}
