//! Room beside a board for data that is too long to post.
//!
//! Each member has a seat in each of two halves, which the rounds use in turn as they do the board's slots.
//! What is written before a post may be read once that round is complete, and until the reader's next post.
//! So a collective costs each rank one turn on its core, however many ranks there are. A third part holds [`Trays`].

use rankwire_sys::memory::Shareable;
use rankwire_sys::sync::{AtomicU64, Ordering};

use super::board::MOST_WHEN_CROWDED;
use super::ring::{LINE, Line, bytes_in};
use super::trays::Trays;

/// The first so many of a rank's boards have one.
pub const TABLES: usize = 4;
pub const TABLE_BYTES: usize = 6 << 20;
/// A longer one saves next to no turns, and has left the core's cache when it is read.
const LARGEST_SEAT: usize = 512 << 10;

/// The nodes of a reduction's tree, each at the first member of its right branch. One holds a round's number and the
/// seat with the result of the branch that was finished first. Node 0 has the seat with the result of all.
#[repr(C)]
pub(super) struct Nodes([AtomicU64; MOST_WHEN_CROWDED]);

// SAFETY: atomic integers only.
unsafe impl Shareable for Nodes {}

const SEAT_BITS: u32 = MOST_WHEN_CROWDED.ilog2();

impl Nodes {
    pub fn clear(&self, members: usize) {
        self.0[..members].iter().for_each(|node| node.store(0, Ordering::Relaxed));
    }
}

/// The half that one round uses.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    lines: &'a [Line],
    trays: &'a [Line],
    nodes: &'a Nodes,
    round: u64,
    members: usize,
    me: usize,
    /// A multiple of [`Table::ALIGNMENT`].
    pub seat_bytes: usize,
}

impl<'a> Table<'a> {
    /// A multiple of the size of every dense named type.
    pub const ALIGNMENT: usize = LINE;

    pub(super) fn new(
        lines: &'a [Line],
        nodes: &'a Nodes,
        round: u64,
        members: usize,
        me: usize,
    ) -> Table<'a> {
        let half = lines.len() / 3;
        let seat_bytes = (half / members * LINE).min(LARGEST_SEAT);
        let (lines, trays) = (&lines[round as usize % 2 * half..][..half], &lines[2 * half..]);
        Table { lines, trays, nodes, round, members, me, seat_bytes }
    }

    /// As many of that size for each member as would fit its seat. All members give the same size.
    pub fn trays(&self, bytes: usize) -> Trays<'a> {
        Trays::new(self.trays, self.members, self.me, self.seat_bytes / bytes, bytes)
    }

    #[inline]
    fn start_of(&self, member: usize, len: usize) -> *mut u8 {
        assert!(len <= self.seat_bytes, "it does not fit the seat");
        bytes_in(self.lines, member * self.seat_bytes, len)
    }

    /// # Safety
    /// This is the only reference to it, and is gone before our post.
    #[inline]
    pub unsafe fn own_seat(&self) -> &'a mut [u8] {
        // SAFETY: the last round is complete, so everyone has finished with this half.
        unsafe { std::slice::from_raw_parts_mut(self.start_of(self.me, self.seat_bytes), self.seat_bytes) }
    }

    /// # Safety
    /// The round is complete, and the reference is gone before our next post.
    #[inline]
    pub unsafe fn seat(&self, member: usize) -> &'a [u8] {
        // SAFETY: nobody writes to this half before the next round is complete.
        unsafe { std::slice::from_raw_parts(self.start_of(member, self.seat_bytes), self.seat_bytes) }
    }

    /// Does our share of a reduction. It follows the binary tree over the members in their order, and
    /// never waits: whoever comes second to a node joins its branches, by `combine(left, right, out)`.
    ///
    /// # Safety
    /// It comes once, before our post, and in place of [`Table::own_seat`]. `own` is readable for `len` bytes.
    pub unsafe fn reduce(&self, own: *const u8, len: usize, combine: impl Fn(*const u8, *const u8, *mut u8)) {
        let seat = |member: usize| self.start_of(member, len);
        let lay_down = || {
            // SAFETY: both have that many bytes, and the table is no part of the caller's memory.
            unsafe { std::ptr::copy_nonoverlapping(own, seat(self.me), len) };
            self.me
        };
        // The seat with the result of our branch, unless that is still `own`.
        let mut held = None;
        for width in (0..SEAT_BITS).map(|level| 1 << level) {
            let (ours, theirs) = (self.me & !(width - 1), (self.me ^ width) & !(width - 1));
            if theirs >= self.members {
                continue;
            }
            // Both acquire the other branch's seat from the swap, which releases ours.
            let node = &self.nodes.0[ours.max(theirs)];
            let found = self.seat_in(node.load(Ordering::Acquire)).or_else(|| {
                self.seat_in(node.swap(self.entry(*held.get_or_insert_with(lay_down)), Ordering::AcqRel))
            });
            let Some(found) = found else { return };
            let operand = held.map_or(own, |held| seat(held));
            let (left, right) = if ours < theirs {
                (operand, seat(found).cast_const())
            } else {
                (seat(found).cast_const(), operand)
            };
            combine(left, right, seat(*held.get_or_insert(found)));
        }
        // Our post releases it.
        self.nodes.0[0].store(self.entry(held.unwrap_or_else(lay_down)), Ordering::Relaxed);
    }

    /// The result, if all members have reduced.
    ///
    /// # Safety
    /// As for [`Table::seat`].
    pub unsafe fn reduced(&self, len: usize) -> &'a [u8] {
        let member = self.seat_in(self.nodes.0[0].load(Ordering::Relaxed)).expect("shared memory is corrupt");
        // SAFETY: passed on from the caller.
        unsafe { &self.seat(member)[..len] }
    }

    fn entry(&self, seat: usize) -> u64 {
        self.round << SEAT_BITS | seat as u64
    }

    fn seat_in(&self, entry: u64) -> Option<usize> {
        (entry >> SEAT_BITS == self.round).then_some(entry as usize % MOST_WHEN_CROWDED)
    }
}
