//! A collective buffer: room for data that is too long for a post. The rounds of the flags say who may use what.
//!
//! - A *slot* has one writer and any readers. Each member has one for the even rounds and one for the odd.
//! - A *cell* carries data between two members. A pair has two, which change hands in each round, so whoever has
//!   emptied a cell fills it again while its lines are in that core's cache.

use rankwire_sys::memory::View;
use rankwire_tuning::NodeCollectives;

use super::super::lines::{LINE, Line, bytes_in};

pub fn buffer_bytes(ranks: usize, tuning: &NodeCollectives) -> usize {
    (ranks * tuning.buffer_share).min(tuning.buffer_size)
}

pub struct CollectiveBuffer {
    lines: View<[Line]>,
    members: usize,
    me: usize,
    slot_bytes: usize,
    cell_bytes: usize,
}

impl CollectiveBuffer {
    /// Slots and cells are multiples of this, and so of the size of every dense named type.
    pub const ALIGNMENT: usize = LINE;

    /// `None` if there are too many members for a cell to hold a line.
    pub(super) fn new(
        lines: View<[Line]>,
        members: usize,
        me: usize,
        tuning: &NodeCollectives,
    ) -> Option<CollectiveBuffer> {
        // A member's two slots and its cells take a third of its share each.
        let share = (lines.len() / members).min(tuning.buffer_share / LINE);
        // An odd number of lines spreads the cells' starts over a cache's sets.
        let (slot, cell) = (share / 3, (share / 3 / members).checked_sub(1)? | 1);
        Some(CollectiveBuffer { lines, members, me, slot_bytes: slot * LINE, cell_bytes: cell * LINE })
    }

    #[inline]
    pub fn slot_bytes(&self) -> usize {
        self.slot_bytes
    }

    /// It is at most [`CollectiveBuffer::slot_bytes`].
    #[inline]
    pub fn cell_bytes(&self) -> usize {
        self.cell_bytes
    }

    /// That member writes it before it posts for that round. All may read it from the round's end to their next post.
    #[inline]
    pub fn slot(&self, member: usize, round: u64) -> *mut [u8] {
        assert!(member < self.members);
        self.bytes((round as usize % 2 * self.members + member) * self.slot_bytes, self.slot_bytes)
    }

    /// It is ours from the end of that round to our next post. It holds what the peer had put in its own before.
    #[inline]
    pub fn cell(&self, peer: usize, round: u64) -> *mut [u8] {
        assert!(peer < self.members);
        let (row, column) = if round.is_multiple_of(2) { (self.me, peer) } else { (peer, self.me) };
        let cells = 2 * self.members * self.slot_bytes;
        self.bytes(cells + (row * self.members + column) * self.cell_bytes, self.cell_bytes)
    }

    #[inline]
    fn bytes(&self, offset: usize, len: usize) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(bytes_in(&self.lines, offset, len), len)
    }
}
