//! A crowd's alltoall of more than a seatful, on trays.

use std::ops::Range;

use rankwire_datatype::Buffer;
use rankwire_engine::{Board, Table};

use super::Blocks;
use super::ticket::Ticket;
use crate::{Comm, Result};

impl Comm {
    /// A round is complete in which all ranks have said that their blocks have that length. Each pair swaps a piece
    /// before either overwrites it, so the two arrays may be one. Our own block is left out.
    pub(super) fn swap_on_trays(
        &self,
        board: &Board,
        ticket: Ticket,
        block: usize,
        send: &Blocks,
        receive: &Blocks,
    ) -> Result {
        let table = board.table();
        let piece = block.div_ceil(block.div_ceil(table.seat_bytes)).next_multiple_of(Table::ALIGNMENT);
        let (mut trays, mut result) = (table.trays(piece), Ok(()));
        let (pieces, at_a_time) = (block.div_ceil(piece), trays.each());
        // Each puts one piece on a tray, and takes the partner's off a round later.
        let loads = self.size() * pieces;
        let past_caches = self.should_bypass_caches(self.size(), self.size() * block);
        let part = |load: usize, len: usize| {
            let start = load % pieces * piece;
            start.min(len)..(start + piece).min(len)
        };
        for round in 0..=loads.div_ceil(at_a_time) {
            if round > 0 {
                self.meet(board, ticket, 0, &[])?;
            }
            for tray in 0..at_a_time {
                let load = round * at_a_time + tray;
                let (mut arriving, mut leaving) = (nothing(), nothing());
                if let Some(load) = load.checked_sub(at_a_time).filter(|&load| load < loads) {
                    trays.swap(tray, load / pieces);
                    let from = trays.partner(load / pieces);
                    if from != self.rank() {
                        let into = receive.get(from);
                        let kept = self.fit(from, block, &into, &mut result);
                        arriving = (into, part(load, kept));
                    }
                }
                let to = trays.partner(load / pieces);
                if load < loads && to != self.rank() {
                    leaving = (send.get(to), part(load, block));
                }
                // SAFETY: the round is complete, and the swaps depend only on what all ranks have agreed on.
                Buffer::unpack_and_pack(unsafe { trays.held(tray) }, arriving, leaving, past_caches);
            }
        }
        result
    }
}

fn nothing() -> (Buffer, Range<usize>) {
    (Buffer::empty(), 0..0)
}
