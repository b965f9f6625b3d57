//! Turning frames and bulk data for one peer into a stream of bytes.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::ops::Range;

use rankwire_datatype::Buffer;
use rankwire_sys::memory::kernel_copies_slowly;
use rankwire_tuning::fixed::socket::{BULK_PIECE, LEAST_GATHERED, STAGING};

use super::log::{Common, Log};
use super::wire::{PREFIX, Prefix};
use crate::Header;
use crate::network::{Token, Words};

struct Bulk {
    theirs: Token,
    data: Buffer,
    rest: Range<usize>,
    token: Token,
}

#[derive(Default)]
pub struct Outbox {
    pub log: Log,
    /// It enters the log a piece at a time, when nothing else waits.
    bulk: VecDeque<Bulk>,
}

impl Outbox {
    /// Whether all has been written.
    pub fn is_empty(&self) -> bool {
        self.log.unwritten() == 0 && self.bulk.is_empty()
    }

    fn push_bytes(&mut self, bytes: &[u8], common: &mut Common) {
        self.log.add(bytes, &Buffer::empty(), 0..0, common);
    }

    fn push(&mut self, prefix: Prefix, data: &Buffer, part: Range<usize>, common: &mut Common) {
        // What has holes must be packed anyway, so it may as well be packed where it is kept.
        let least_lent = if data.host_address().is_some() { LEAST_GATHERED } else { STAGING };
        if part.len() < least_lent {
            return self.log.add(&prefix.encode(), data, part, common);
        }
        // An idle socket fills a page from its start, so the payload lands right behind its prefix. A long
        // buffer from `malloc` starts 16 bytes into a page, which is just below that.
        if data.host_address().is_some_and(|start| kernel_copies_slowly(start.addr() + part.start, PREFIX)) {
            self.push_bytes(&Prefix::Filler.encode(), common);
        }
        self.push_bytes(&prefix.encode(), common);
        self.log.lend(data, part);
    }

    pub fn push_copy(&mut self, header: Header, payload: &[u8], common: &mut Common) {
        self.push_bytes(&Prefix::Frame { header, len: payload.len() }.encode(), common);
        self.push_bytes(payload, common);
    }

    pub fn push_words(&mut self, header: Header, words: Words, common: &mut Common) {
        self.push_copy(header, words.map(u64::to_ne_bytes).as_flattened(), common);
    }

    pub fn push_data(&mut self, header: Header, data: &Buffer, token: Token, common: &mut Common) {
        self.push(Prefix::Frame { header, len: data.len() }, data, 0..data.len(), common);
        self.log.mark(token);
    }

    /// Whether a frame with that payload may take [`Outbox::pass`].
    #[inline]
    pub fn lets_pass(&self, data: &Buffer) -> bool {
        self.is_empty() && data.len() < LEAST_GATHERED
    }

    /// Writes a frame first, and logs it while it travels. Returns whether all of it has gone, and else keeps the token.
    #[inline]
    pub fn pass(
        &mut self,
        header: Header,
        data: &Buffer,
        token: Token,
        common: &mut Common,
        write: impl FnOnce(&[u8]) -> io::Result<usize>,
    ) -> bool {
        let mut staging = std::mem::take(&mut common.staging);
        let (len, frame) = (data.len(), &mut staging[..PREFIX + data.len()]);
        frame[..PREFIX].copy_from_slice(&Prefix::Frame { header, len }.encode());
        data.pack(0, &mut frame[PREFIX..]);
        let taken = write(frame).unwrap_or(0);
        self.push_bytes(frame, common);
        common.staging = staging;
        self.log.count_written(taken, common);
        if taken < PREFIX + len {
            self.log.mark(token);
        }
        taken == PREFIX + len
    }

    pub fn push_bulk(&mut self, theirs: Token, data: &Buffer, len: usize, token: Token) {
        self.bulk.push_back(Bulk { theirs, data: data.clone(), rest: 0..len, token });
    }

    pub fn push_farewell(&mut self, common: &mut Common) {
        self.push_bytes(&Prefix::Farewell.encode(), common);
    }

    /// Drops everything, and finishes the tokens.
    pub fn abandon(self, common: &mut Common) {
        self.log.abandon(common);
        common.finished.extend(self.bulk.iter().map(|bulk| bulk.token));
    }

    /// See [`Log::write`]. It must not be empty.
    pub fn write(
        &mut self,
        common: &mut Common,
        write: impl FnOnce(&[IoSlice]) -> io::Result<usize>,
    ) -> io::Result<bool> {
        if self.log.unwritten() == 0 {
            self.cut_bulk(common);
        }
        self.log.write(common, write)
    }

    fn cut_bulk(&mut self, common: &mut Common) {
        let Some(mut bulk) = self.bulk.pop_front() else { return };
        let piece = bulk.rest.start..bulk.rest.end.min(bulk.rest.start + BULK_PIECE);
        bulk.rest.start = piece.end;
        self.push(Prefix::Bulk { token: bulk.theirs, len: piece.len() }, &bulk.data, piece, common);
        if bulk.rest.is_empty() { self.log.mark(bulk.token) } else { self.bulk.push_front(bulk) }
    }
}
