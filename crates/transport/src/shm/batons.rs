//! Room for a payload that stays with whoever has read it.
//!
//! The reader's next frame, to any peer, then goes into lines that are in its own cache. In a ring they would
//! first have to come back from the last reader. Nobody returns a baton: a rank that has none uses its rings.

use rankwire_sys::memory::View;

use super::lines::{Line, bytes_in};

/// What each rank begins with, in each lane.
pub const BATONS: usize = 8;

pub struct Batons {
    /// Those of all ranks.
    lines: View<[Line]>,
    bytes_each: usize,
    /// The numbers of ours, with the warmest last, and how much of each we have read.
    held: Vec<(u32, usize)>,
}

impl Batons {
    /// Only one may be made for a rank.
    pub fn new(lines: View<[Line]>, bytes_each: usize, rank: usize) -> Batons {
        let held = (rank * BATONS..(rank + 1) * BATONS).map(|number| (number as u32, 0)).collect();
        Batons { lines, bytes_each, held }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// It prefers a recent one that has held just as much, for the lines beyond may still be in a peer's cache.
    #[inline]
    pub fn take(&mut self, len: usize) -> Option<u32> {
        let last = self.held.len().checked_sub(1)?;
        let alike = self.held.iter().rev().take(BATONS).position(|&(_, read)| read == len);
        Some(self.held.remove(last - alike.unwrap_or(0)).0)
    }

    /// It has come with a frame, which we have finished reading.
    #[inline]
    pub fn keep(&mut self, number: u32, len: usize) {
        self.held.push((number, len))
    }

    /// The address of its first `len` bytes. Both may have come from a peer.
    #[inline]
    pub fn start_of(&self, number: u32, len: usize) -> *mut u8 {
        assert!(len <= self.bytes_each, "the frame is too long");
        bytes_in(&self.lines, number as usize * self.bytes_each, len)
    }
}
