//! Forwarding the blocks of a `v` call, whose lengths the ranks on the way do not know.
//!
//! Each block has a *capsule* of a fixed size, which an algorithm for even blocks can carry. It holds the block's length,
//! and its data if that fits. A longer block follows in a message of its own.

use std::iter::repeat_n;

use rankwire_datatype::Buffer;

use crate::coll::{Blocks, Team};
use crate::scratch::Scratch;

const HEADER: usize = size_of::<u64>();

pub(super) struct Capsules<'a> {
    team: &'a Team<'a>,
    bytes: Scratch<u8>,
    size: usize,
    count: usize,
}

impl<'a> Capsules<'a> {
    pub fn new(team: &'a Team<'a>, count: usize) -> Capsules<'a> {
        let size = team.comm.coll_tuning.capsule;
        Capsules { team, bytes: Scratch::zeroed(count * size), size, count }
    }

    pub fn blocks(&self) -> Blocks {
        Blocks::cut(&self.bytes, repeat_n(self.size, self.count))
    }

    pub fn get(&self, number: usize) -> Buffer {
        self.part(number, 0, self.size)
    }

    fn part(&self, number: usize, offset: usize, len: usize) -> Buffer {
        self.bytes.part(number * self.size + offset..number * self.size + offset + len)
    }

    /// Whether a block of that length needs a message of its own.
    pub fn is_too_long(&self, len: usize) -> bool {
        len > self.size - HEADER
    }

    pub fn fill(&self, number: usize, block: &Buffer) {
        self.get(number).unpack(0, &(block.len() as u64).to_ne_bytes());
        if !self.is_too_long(block.len()) {
            self.part(number, HEADER, block.len()).copy_from(block, block.len());
        }
    }

    /// Stores the data of capsules that have come from those ranks. Says of each whether its block is yet to come.
    pub fn open(&self, arrivals: impl Iterator<Item = Option<(usize, Buffer)>>) -> Vec<bool> {
        // They may then hold anything, but those who have long blocks will still send them.
        let have_failed = self.team.has_failed();
        let open = |(number, arrival): (usize, Option<(usize, Buffer)>)| {
            let Some((source, into)) = arrival else { return false };
            let mut header = [0; HEADER];
            self.get(number).pack(0, &mut header);
            let len = if have_failed { into.len() } else { u64::from_ne_bytes(header) as usize };
            if !(have_failed || self.is_too_long(len)) {
                self.team.take(source, &self.part(number, HEADER, len), &into);
            }
            self.is_too_long(len)
        };
        arrivals.enumerate().map(open).collect()
    }
}
