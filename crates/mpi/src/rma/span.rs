//! Stretches of window memory.
//!
//! A [`Span`] does not borrow. What keeps this sound is that a window's memory stays until the window
//! is freed, which waits for every operation on it.

use std::ptr;

use rankwire_datatype::{Buffer, Datatype, MemoryKind, Named};
use rankwire_sys::region::Region;

use super::word::Word;
use crate::{Result, error};

#[derive(Clone, Copy)]
pub struct Span {
    start: *mut u8,
    len: usize,
    kind: MemoryKind,
}

// SAFETY: as for a `Buffer`: the standard has the program keep conflicting accesses apart.
unsafe impl Send for Span {}
// SAFETY: as above.
unsafe impl Sync for Span {}

impl Span {
    pub const EMPTY: Span = Span { start: ptr::null_mut(), len: 0, kind: MemoryKind::Host };

    pub fn of_buffer(buffer: &Buffer) -> Result<Span> {
        let start = buffer.run_address().ok_or_else(|| error!(Base, "the memory of a window has holes"))?;
        Ok(Span { start, len: buffer.len(), kind: buffer.kind() })
    }

    #[inline(always)]
    pub fn of_region(region: &Region) -> Span {
        Span { start: region.bytes().cast(), len: region.bytes().len(), kind: MemoryKind::Host }
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.start.expose_provenance()
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// `None` unless all of it lies within this span.
    #[inline(always)]
    pub fn part(self, offset: usize, len: usize) -> Option<Span> {
        (len <= self.len.checked_sub(offset)?).then(|| Span {
            start: self.start.wrapping_add(offset),
            len,
            ..self
        })
    }

    /// Both spans as one, if the other starts where this one ends.
    pub fn joined(self, next: Span) -> Option<Span> {
        let kind = self
            .kind
            .device()
            .or(next.kind.device())
            .map_or(MemoryKind::Host, |it| MemoryKind::Device(it.scattered()));
        (next.address() == self.address() + self.len).then(|| Span { len: self.len + next.len, kind, ..self })
    }

    #[inline(always)]
    pub fn buffer(self) -> Buffer {
        // SAFETY: see the module.
        unsafe { Buffer::bytes(self.start, self.len) }.located(self.kind)
    }

    /// Items whose origin is at `offset`, if all their data lies within this span.
    #[inline]
    pub fn items(self, offset: isize, count: usize, datatype: &Datatype) -> Option<Buffer> {
        let (lowest, len) = datatype.span(count);
        self.part(offset.checked_add(lowest)? as usize, len)?;
        count.checked_mul(datatype.size())?;
        // SAFETY: the items' length does not overflow, and they lie in this span.
        let items = unsafe { Buffer::new(self.start.wrapping_offset(offset), count, datatype) };
        Some(items.into_native().located(self.kind))
    }

    /// The span as one word, if it has the length of one and we can load it.
    #[inline(always)]
    pub fn word(self) -> Option<Word> {
        // SAFETY: see the module.
        unsafe { Word::new(self.start, self.len) }.filter(|_| self.is_on_host())
    }

    #[inline(always)]
    pub fn is_on_host(self) -> bool {
        self.kind == MemoryKind::Host
    }
}

/// Several spans on one device as one buffer, since each copy there takes microseconds.
#[cold]
fn as_one_buffer(spans: &[Span]) -> Option<Buffer> {
    let first = spans[0];
    let lengths = Vec::from_iter(spans.iter().map(|span| span.len as i64));
    let offsets =
        Vec::from_iter(spans.iter().map(|span| span.address().wrapping_sub(first.address()) as isize));
    let datatype = Datatype::hindexed(&lengths, &offsets, &Named::Byte.into()).ok()?;
    // In a dynamic window they may lie in different allocations.
    let kind = MemoryKind::of(first.start, 1, &datatype, false).ok()?;
    // SAFETY: see the module.
    Some(unsafe { Buffer::new(first.start, 1, &datatype) }.located(kind))
}

#[inline(always)]
fn together_on_device(spans: &[Span]) -> Option<Buffer> {
    if spans.len() > 1 && !spans[0].is_on_host() { as_one_buffer(spans) } else { None }
}

/// Fills `out` from spans that are as long together.
pub fn gather(spans: &[Span], mut out: &mut [u8]) {
    if let Some(all) = together_on_device(spans) {
        return all.pack(0, out);
    }
    for span in spans {
        let (piece, rest) = out.split_at_mut(span.len);
        span.buffer().pack(0, piece);
        out = rest;
    }
}

/// The reverse of [`gather`].
pub fn scatter(spans: &[Span], mut data: &[u8]) {
    if let Some(all) = together_on_device(spans) {
        return all.unpack(0, data);
    }
    for span in spans {
        let (piece, rest) = data.split_at(span.len);
        span.buffer().unpack(0, piece);
        data = rest;
    }
}
