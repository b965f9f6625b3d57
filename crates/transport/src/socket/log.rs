//! The bytes for one peer, kept until they are acknowledged. A byte's sequence number is its place in the stream.
//!
//! ```text
//!   acknowledged        owned           written            end
//! -------|----------------|----------------|----------------|
//!        |  our own bytes | perhaps lent   | yet to write   |
//! ```
//!
//! A long payload is *lent*: it stays in the program's buffer, and its send is not finished, until it has been
//! acknowledged or copied.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::ops::Range;

use rankwire_datatype::Buffer;
use rankwire_tuning::fixed::socket::{BLOCK, MOST_GATHERED, SPARE_BLOCKS};

use crate::network::Token;

/// What the logs of a process share.
pub struct Common {
    /// Payloads with holes pass through it, and frames are read into it.
    pub staging: Box<[u8]>,
    /// For the next poll to report.
    pub finished: Vec<Token>,
    /// The bytes that all logs own.
    pub kept: usize,
    /// The allocator would give these back to the kernel, and fault them in again.
    spares: Vec<Vec<u8>>,
}

impl Common {
    pub fn new(staging: usize) -> Common {
        Common { staging: vec![0; staging].into(), finished: Vec::new(), kept: 0, spares: Vec::new() }
    }

    fn block(&mut self) -> Vec<u8> {
        self.spares.pop().unwrap_or_else(|| Vec::with_capacity(BLOCK))
    }

    fn room_for(&mut self, len: usize) -> Vec<u8> {
        if len > BLOCK / 2 { self.block() } else { Vec::with_capacity(len) }
    }

    fn recycle(&mut self, run: Run) {
        let Bytes::Own(mut bytes) = run.bytes else { return };
        self.kept -= bytes.len();
        if bytes.capacity() == BLOCK && self.spares.len() < SPARE_BLOCKS {
            bytes.clear();
            self.spares.push(bytes);
        }
    }
}

enum Bytes {
    Own(Vec<u8>),
    Lent(Buffer, Range<usize>),
}

struct Run {
    /// The sequence number that follows it.
    end: u64,
    bytes: Bytes,
}

#[derive(Default)]
pub struct Log {
    /// The first may begin with bytes that are acknowledged.
    runs: VecDeque<Run>,
    /// Each finishes once all before its number is owned.
    tokens: VecDeque<(u64, Token)>,
    acknowledged: u64,
    owned: u64,
    written: u64,
    end: u64,
}

#[inline]
fn pack_onto(bytes: &mut Vec<u8>, data: &Buffer, part: Range<usize>) {
    bytes.reserve(part.len());
    // SAFETY: the vector has room for the part, and packing fills all of that.
    unsafe {
        data.pack_raw(part.start, bytes.as_mut_ptr().add(bytes.len()), part.len());
        bytes.set_len(bytes.len() + part.len());
    }
}

impl Log {
    pub fn written(&self) -> u64 {
        self.written
    }

    pub fn unwritten(&self) -> usize {
        (self.end - self.written) as usize
    }

    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    pub fn unacknowledged(&self) -> usize {
        (self.end - self.acknowledged) as usize
    }

    /// The bytes that have been written, from the first that is still lent.
    pub fn lent(&self) -> usize {
        self.written.saturating_sub(self.owned) as usize
    }

    pub fn has_tokens(&self) -> bool {
        !self.tokens.is_empty()
    }

    /// Adds a copy of `head`, which is no longer than a block, and of that part of `data`.
    #[inline]
    pub fn add(&mut self, head: &[u8], data: &Buffer, mut part: Range<usize>, common: &mut Common) {
        let mut head = Some(head);
        while head.is_some() || !part.is_empty() {
            let head = head.take().unwrap_or_default();
            let len = BLOCK.min(head.len() + part.len());
            let piece = part.start..part.start + len - head.len();
            let mut bytes = self.room_for(len, common);
            part.start = piece.end;
            bytes.extend_from_slice(head);
            pack_onto(&mut bytes, data, piece);
            (self.end, common.kept) = (self.end + len as u64, common.kept + len);
            self.runs.push_back(Run { end: self.end, bytes: Bytes::Own(bytes) });
        }
    }

    /// Takes the last run off if that many bytes can join it, and else makes a new one.
    #[inline]
    fn room_for(&mut self, len: usize, common: &mut Common) -> Vec<u8> {
        match self.runs.back_mut().map(|run| &mut run.bytes) {
            Some(Bytes::Own(last)) if last.len() + len <= BLOCK => {
                let last = std::mem::take(last);
                self.runs.pop_back();
                last
            }
            Some(Bytes::Own(_)) => common.block(),
            _ => common.room_for(len),
        }
    }

    pub fn lend(&mut self, data: &Buffer, part: Range<usize>) {
        self.end += part.len() as u64;
        self.runs.push_back(Run { end: self.end, bytes: Bytes::Lent(data.clone(), part) });
    }

    /// The token finishes when all that has been added is written, and no longer lent.
    pub fn mark(&mut self, token: Token) {
        self.tokens.push_back((self.end, token));
    }

    /// The place of the run that has that byte.
    fn find(&self, number: u64) -> usize {
        self.runs.partition_point(|run| run.end <= number)
    }

    /// Calls `write` once. Returns whether it took all that it was offered.
    pub fn write(
        &mut self,
        common: &mut Common,
        write: impl FnOnce(&[IoSlice]) -> io::Result<usize>,
    ) -> io::Result<bool> {
        let mut pieces = [IoSlice::new(&[]); MOST_GATHERED];
        let (mut count, mut next, mut staging) = (0, self.written, &mut common.staging[..]);
        for run in self.runs.range(self.find(next)..).take(MOST_GATHERED) {
            let left = (run.end - next) as usize;
            let piece = match &run.bytes {
                Bytes::Own(bytes) => &bytes[bytes.len() - left..],
                Bytes::Lent(data, part) => match data.as_slice(part.end - left..part.end) {
                    Some(in_place) => in_place,
                    None => {
                        let staged;
                        (staged, staging) = staging.split_at_mut(left.min(staging.len()));
                        data.pack(part.end - left, staged);
                        staged
                    }
                },
            };
            (pieces[count], count, next) = (IoSlice::new(piece), count + 1, next + piece.len() as u64);
            if next < run.end {
                break;
            }
        }
        let taken = write(&pieces[..count])?;
        self.count_written(taken, common);
        Ok(self.written == next)
    }

    #[inline]
    pub fn count_written(&mut self, len: usize, common: &mut Common) {
        self.written += len as u64;
        self.own(0, common);
    }

    /// Copies up to that many of the lent bytes that have been written, and finishes the sends that need no more.
    pub fn own(&mut self, mut most: usize, common: &mut Common) {
        let mut place = self.find(self.owned);
        while self.owned < self.written {
            let Run { end, ref bytes } = self.runs[place];
            let mut stop = end.min(self.written);
            if let Bytes::Lent(data, part) = bytes {
                let len = ((stop - self.owned) as usize).min(most).min(BLOCK);
                if len == 0 {
                    break;
                }
                let start = part.end - (end - self.owned) as usize;
                let mut copy = common.room_for(len);
                pack_onto(&mut copy, data, start..start + len);
                (stop, most, common.kept) = (self.owned + len as u64, most - len, common.kept + len);
                let copy = Run { end: stop, bytes: Bytes::Own(copy) };
                if stop == end { self.runs[place] = copy } else { self.runs.insert(place, copy) }
            }
            (self.owned, place) = (stop, place + 1);
        }
        while let Some((_, token)) = self.tokens.front().copied().filter(|&(end, _)| end <= self.owned) {
            common.finished.push(token);
            self.tokens.pop_front();
        }
    }

    /// The peer has all bytes before that one, which have been written.
    pub fn acknowledge(&mut self, number: u64, common: &mut Common) {
        self.acknowledged = self.acknowledged.max(number);
        self.owned = self.owned.max(number);
        let count = self.find(self.acknowledged);
        self.runs.drain(..count).for_each(|run| common.recycle(run));
        self.own(0, common);
    }

    /// Writing goes on from that byte, which is the first that the peer lacks. Returns false if that cannot be.
    pub fn rewind(&mut self, number: u64, common: &mut Common) -> bool {
        let is_kept = (self.acknowledged..=self.written).contains(&number);
        if is_kept {
            self.written = number;
            self.acknowledge(number, common);
        }
        is_kept
    }

    /// Drops everything, and finishes the tokens.
    pub fn abandon(self, common: &mut Common) {
        self.runs.into_iter().for_each(|run| common.recycle(run));
        common.finished.extend(self.tokens.iter().map(|&(_, token)| token));
    }
}
