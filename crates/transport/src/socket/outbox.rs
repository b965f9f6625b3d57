//! What waits to be written to one peer, and gathering it into few writes.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::ops::Range;

use rankwire_datatype::Buffer;
use rankwire_sys::memory::kernel_copies_slowly;
use rankwire_tuning::fixed::socket::{BULK_PIECE, LEAST_GATHERED, MOST_GATHERED};

use super::wire::{PREFIX, Prefix};
use crate::Header;
use crate::network::{Token, Words};

enum Payload {
    Words(Words),
    Data(Buffer, Range<usize>),
}

impl Payload {
    fn none() -> Payload {
        Payload::Data(Buffer::empty(), 0..0)
    }

    /// An idle socket fills a page from its start, so the payload lands right behind its prefix. A long
    /// buffer from `malloc` starts 16 bytes into a page, which is just below that.
    fn needs_filler(&self) -> bool {
        let Payload::Data(data, part) = self else { return false };
        part.len() >= LEAST_GATHERED
            && data
                .host_address()
                .is_some_and(|start| kernel_copies_slowly(start.addr() + part.start, PREFIX))
    }
}

struct Parcel {
    prefix: Prefix,
    payload: Payload,
    token: Option<Token>,
}

impl Parcel {
    fn len(&self) -> usize {
        match &self.payload {
            Payload::Words(_) => PREFIX + size_of::<Words>(),
            Payload::Data(_, part) => PREFIX + part.len(),
        }
    }
}

struct Bulk {
    theirs: Token,
    data: Buffer,
    rest: Range<usize>,
    token: Token,
}

#[derive(Default)]
pub struct Outbox {
    parcels: VecDeque<Parcel>,
    /// The bytes of the first parcel that have gone.
    written: usize,
    /// Those of all parcels that have not.
    waiting: usize,
    bulk: VecDeque<Bulk>,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.parcels.is_empty() && self.bulk.is_empty()
    }

    /// Whether it has more than control frames.
    pub fn has_messages(&self) -> bool {
        self.parcels.iter().any(|parcel| parcel.token.is_some())
    }

    pub fn waiting_bytes(&self) -> usize {
        self.waiting
    }

    fn push(&mut self, prefix: Prefix, payload: Payload, token: Option<Token>) {
        if payload.needs_filler() {
            self.push(Prefix::Filler, Payload::none(), None);
        }
        let parcel = Parcel { prefix, payload, token };
        self.waiting += parcel.len();
        self.parcels.push_back(parcel);
    }

    pub fn push_words(&mut self, header: Header, words: Words) {
        self.push(Prefix::Frame { header, len: size_of::<Words>() }, Payload::Words(words), None);
    }

    pub fn push_data(&mut self, header: Header, data: &Buffer, token: Token) {
        let len = data.len();
        self.push(Prefix::Frame { header, len }, Payload::Data(data.clone(), 0..len), Some(token));
    }

    /// Whether a frame with that payload may take [`Outbox::pass`].
    #[inline]
    pub fn lets_pass(&self, data: &Buffer) -> bool {
        self.is_empty() && data.len() < LEAST_GATHERED
    }

    /// Writes a frame without queueing it. Returns whether all of it has gone, and else keeps the rest.
    #[inline]
    pub fn pass(
        &mut self,
        header: Header,
        data: &Buffer,
        token: Token,
        staging: &mut [u8],
        write: impl FnOnce(&[u8]) -> io::Result<usize>,
    ) -> bool {
        let (len, frame) = (data.len(), &mut staging[..PREFIX + data.len()]);
        frame[..PREFIX].copy_from_slice(&Prefix::Frame { header, len }.encode());
        data.pack(0, &mut frame[PREFIX..]);
        let taken = write(frame).unwrap_or(0);
        if taken < frame.len() {
            self.push_data(header, data, token);
            (self.written, self.waiting) = (taken, self.waiting - taken);
        }
        taken == frame.len()
    }

    pub fn push_bulk(&mut self, theirs: Token, data: &Buffer, len: usize, token: Token) {
        self.bulk.push_back(Bulk { theirs, data: data.clone(), rest: 0..len, token });
    }

    pub fn push_farewell(&mut self) {
        self.push(Prefix::Farewell, Payload::none(), None);
    }

    /// Drops everything, and adds the tokens to `finished`.
    pub fn abandon(&mut self, finished: &mut Vec<Token>) {
        let Outbox { parcels, bulk, .. } = std::mem::take(self);
        finished.extend(
            parcels.iter().filter_map(|parcel| parcel.token).chain(bulk.iter().map(|bulk| bulk.token)),
        );
    }

    /// Calls `write` once, and adds the tokens of what has gone to `finished`. Returns whether it took
    /// all that it was offered. Prefixes, short payloads and those with holes pass through `staging`.
    pub fn write(
        &mut self,
        staging: &mut [u8],
        finished: &mut Vec<Token>,
        write: impl FnOnce(&[IoSlice]) -> io::Result<usize>,
    ) -> io::Result<bool> {
        if self.parcels.is_empty() {
            self.cut_bulk();
        }
        let mut pieces = [IoSlice::new(&[]); 2 * MOST_GATHERED + 1];
        let count = self.gather(staging, &mut pieces);
        let offered: usize = pieces[..count].iter().map(|piece| piece.len()).sum();
        let taken = write(&pieces[..count])?;
        (self.written, self.waiting) = (self.written + taken, self.waiting - taken);
        while let Some(parcel) = self.parcels.front().filter(|parcel| parcel.len() <= self.written) {
            self.written -= parcel.len();
            finished.extend(parcel.token);
            self.parcels.pop_front();
        }
        Ok(taken == offered)
    }

    fn cut_bulk(&mut self) {
        let Some(Bulk { theirs, data, rest, token }) = self.bulk.front_mut() else { return };
        let piece = rest.start..rest.end.min(rest.start + BULK_PIECE);
        let (prefix, token) =
            (Prefix::Bulk { token: *theirs, len: piece.len() }, (piece.end == rest.end).then_some(*token));
        rest.start = piece.end;
        let payload = Payload::Data(data.clone(), piece);
        if token.is_some() {
            self.bulk.pop_front();
        }
        self.push(prefix, payload, token);
    }

    /// Returns the number of pieces.
    fn gather<'a>(&'a self, mut staging: &'a mut [u8], pieces: &mut [IoSlice<'a>]) -> usize {
        let (mut count, mut staged, mut skip) = (0, 0, self.written);
        for parcel in &self.parcels {
            if staging.len() - staged < PREFIX + size_of::<Words>() || count + 2 >= pieces.len() {
                break;
            }
            let mut stage = |bytes: &[u8]| {
                let rest = &bytes[skip.min(bytes.len())..];
                staging[staged..][..rest.len()].copy_from_slice(rest);
                (staged, skip) = (staged + rest.len(), skip.saturating_sub(bytes.len()));
            };
            stage(&parcel.prefix.encode());
            let (data, rest) = match &parcel.payload {
                Payload::Words(words) => {
                    stage(words.map(u64::to_ne_bytes).as_flattened());
                    continue;
                }
                Payload::Data(data, part) => (data, part.start + std::mem::take(&mut skip)..part.end),
            };
            if let Some(in_place) = data.as_slice(rest.clone()).filter(|bytes| bytes.len() >= LEAST_GATHERED)
            {
                let before;
                (before, staging) = staging.split_at_mut(std::mem::take(&mut staged));
                [pieces[count], pieces[count + 1]] = [IoSlice::new(before), IoSlice::new(in_place)];
                count += 2;
            } else {
                let len = rest.len().min(staging.len() - staged);
                data.pack(rest.start, &mut staging[staged..][..len]);
                staged += len;
            }
        }
        pieces[count] = IoSlice::new(&staging[..staged]);
        count + usize::from(staged > 0)
    }
}
