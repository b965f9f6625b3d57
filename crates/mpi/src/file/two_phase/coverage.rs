//! The bytes of a window that any rank reads or writes.

use std::ops::Range;

const BITS: usize = u64::BITS as usize;

/// A bit for each byte.
pub struct Coverage(Vec<u64>);

impl Coverage {
    pub fn new(len: usize) -> Coverage {
        Coverage(vec![0; len.div_ceil(BITS)])
    }

    /// The run is not empty.
    pub fn add(&mut self, run: Range<usize>) {
        let (first, last) = (run.start / BITS, (run.end - 1) / BITS);
        let (head, tail) = (u64::MAX << (run.start % BITS), u64::MAX >> (BITS - 1 - (run.end - 1) % BITS));
        if first == last {
            self.0[first] |= head & tail;
        } else {
            self.0[first] |= head;
            self.0[first + 1..last].fill(u64::MAX);
            self.0[last] |= tail;
        }
    }

    /// The first byte from `start` on that is covered, or that is not.
    fn find(&self, start: usize, is_covered: bool) -> Option<usize> {
        let flip = if is_covered { 0 } else { u64::MAX };
        let (mut index, mut mask) = (start / BITS, u64::MAX << (start % BITS));
        loop {
            let word = (self.0.get(index)? ^ flip) & mask;
            if word != 0 {
                return Some(index * BITS + word.trailing_zeros() as usize);
            }
            (index, mask) = (index + 1, u64::MAX);
        }
    }

    /// The covered stretches, joined across holes of up to that length.
    pub fn stretches(&self, longest_hole: usize) -> impl Iterator<Item = Range<usize>> {
        let mut next = self.find(0, true);
        std::iter::from_fn(move || {
            let start = next?;
            loop {
                let end = self.find(next?, false).unwrap_or(self.0.len() * BITS);
                next = self.find(end, true);
                if next.is_none_or(|next| next - end > longest_hole) {
                    return Some(start..end);
                }
            }
        })
    }
}
