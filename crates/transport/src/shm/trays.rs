//! Room on a table that the members swap in pairs, round by round.
//!
//! Whoever has read a tray fills it again, while its lines are still in that core's cache. Seats would take
//! twice the room, and each line would have to come back from its reader.

use super::ring::{Line, bytes_in};

/// Each member holds the tray that member `(factor * member + offset) % members` began with.
#[derive(Clone, Copy)]
struct Holding {
    factor: usize,
    offset: usize,
}

pub struct Trays<'a> {
    lines: &'a [Line],
    members: usize,
    me: usize,
    bytes: usize,
    /// One for each of a member's trays.
    holdings: Vec<Holding>,
}

impl<'a> Trays<'a> {
    pub(super) fn new(lines: &'a [Line], members: usize, me: usize, each: usize, bytes: usize) -> Trays<'a> {
        Trays { lines, members, me, bytes, holdings: vec![Holding { factor: 1, offset: 0 }; each] }
    }

    /// How many a member holds.
    pub fn each(&self) -> usize {
        self.holdings.len()
    }

    /// Whom we meet in that step. As many steps as there are members pair each with each, and with itself.
    pub fn partner(&self, step: usize) -> usize {
        (step + self.members - self.me) % self.members
    }

    /// Takes that step's partner's tray of that number, and leaves it ours.
    pub fn swap(&mut self, tray: usize, step: usize) {
        let Holding { factor, offset } = self.holdings[tray];
        self.holdings[tray] =
            Holding { factor: self.members - factor, offset: (offset + factor * step) % self.members };
    }

    /// # Safety
    /// The round of our last post is complete. Since posting for it, all members use trays of this size or none,
    /// and make the same swaps before they do. The reference is gone before our next post.
    pub unsafe fn held(&mut self, tray: usize) -> &mut [u8] {
        let Holding { factor, offset } = self.holdings[tray];
        let place = (factor * self.me + offset) % self.members * self.each() + tray;
        // SAFETY: no two members hold the same tray, and its last holder has posted since it used it.
        unsafe {
            std::slice::from_raw_parts_mut(bytes_in(self.lines, place * self.bytes, self.bytes), self.bytes)
        }
    }
}
