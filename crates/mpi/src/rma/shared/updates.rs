//! Accumulates and atomic operations in shared memory.
//!
//! A fetch-and-op is fastest as one atomic instruction, and a long accumulate as vector instructions
//! under a lock, but the two are not atomic against each other. So each part records the range in
//! which atomic instructions have been used, and an accumulate that meets that range uses them too.

use std::ops::Range;

use rankwire_datatype::Buffer;
use rankwire_sys::sync::{AtomicU64, Ordering};

use super::Shared;
use crate::rma::access::Place;
use crate::rma::span::Span;
use crate::rma::update::Update;
use crate::rma::word::Word;

/// The bytes of an accumulate that are done at a time. Its copies stay in the first cache.
const CHUNK: usize = 4096;

/// Offsets in a part. It starts empty, as zeroes, and only grows, under the part's element lock.
#[repr(C)]
pub struct AtomicRange {
    inverted_start: AtomicU64,
    end: AtomicU64,
}

impl AtomicRange {
    #[inline(always)]
    fn get(&self) -> Range<usize> {
        // Acquires the release in `include`, and so the accumulates that held the lock before it.
        !self.inverted_start.load(Ordering::Acquire) as usize..self.end.load(Ordering::Acquire) as usize
    }

    fn include(&self, offsets: Range<usize>) {
        self.inverted_start.fetch_max(!offsets.start as u64, Ordering::Release);
        self.end.fetch_max(offsets.end as u64, Ordering::Release);
    }

    #[inline(always)]
    fn covers(&self, offsets: &Range<usize>) -> bool {
        let own = self.get();
        own.start <= offsets.start && offsets.end <= own.end
    }

    fn meets(&self, offsets: &Range<usize>) -> bool {
        let own = self.get();
        own.start < offsets.end && offsets.start < own.end
    }
}

impl Shared {
    /// One element, ready for atomic instructions, if it is in range and is a word.
    #[inline(always)]
    pub fn word(&self, rank: usize, disp: isize, size: usize) -> Option<Word> {
        let (word, offsets) = self.find_word(rank, disp, size)?;
        if !self.slot(rank).part.atomic_range.covers(&offsets) {
            self.make_atomic(rank, offsets);
        }
        Some(word)
    }

    /// The same, if it is ready already.
    #[inline(always)]
    pub fn ready_word(&self, rank: usize, disp: isize, size: usize) -> Option<Word> {
        let (word, offsets) = self.find_word(rank, disp, size)?;
        self.slot(rank).part.atomic_range.covers(&offsets).then_some(word)
    }

    #[inline(always)]
    fn find_word(&self, rank: usize, disp: isize, size: usize) -> Option<(Word, Range<usize>)> {
        let (span, unit) = self.find_part(rank);
        let offset = (disp as usize).checked_mul(unit)?;
        Some((span?.part(offset, size)?.word()?, offset..offset + size))
    }

    #[cold]
    fn make_atomic(&self, rank: usize, offsets: Range<usize>) {
        let slot = self.slot(rank);
        self.alone(rank, || slot.part.atomic_range.include(offsets));
    }

    pub fn update(
        &self,
        update: Update,
        origin: &Buffer,
        result: Option<&Buffer>,
        place: Place,
        bytes: Range<usize>,
    ) {
        let (target, slot) = (place.target, self.slot(place.target.rank));
        let items = self.part(target.rank).0.items(place.offset, target.count, target.datatype);
        let (items, whole) = (items.expect("the place is in range"), place.reach());
        let chunk = bytes.len().min(CHUNK - CHUNK % update.element.size());
        let mut room = Vec::new();
        for start in bytes.clone().step_by(chunk) {
            let piece = start..bytes.end.min(start + chunk);
            let reach = match items.contiguous() {
                Some(_) => whole.start + piece.start..whole.start + piece.end,
                None => whole.clone(),
            };
            let is_done = self.alone(place.target.rank, || {
                if slot.part.atomic_range.meets(&reach) {
                    return false;
                }
                if result.is_some() || !update.apply_in_place(&items, origin, piece.clone()) {
                    let [operand, values, _] = stage(&mut room, update, origin, &piece);
                    items.pack(start, values);
                    result.inspect(|result| result.unpack(start, values));
                    if !update.only_reads() {
                        update.compute(values, operand);
                        items.unpack(start, values);
                    }
                }
                true
            });
            if !is_done {
                let [operand, values, old] = stage(&mut room, update, origin, &piece);
                self.update_words(update, place, piece, operand, values, old);
                result.inspect(|result| result.unpack(start, old));
            }
        }
    }

    /// The elements that are not words, by their type or their address, still take the lock.
    fn update_words(
        &self,
        update: Update,
        place: Place,
        bytes: Range<usize>,
        operand: &[u8],
        values: &mut [u8],
        old: &mut [u8],
    ) {
        let (part, rank) = (self.part(place.target.rank).0, place.target.rank);
        let spans =
            place.runs(bytes).map(|(offset, len)| part.part(offset, len).expect("the place is in range"));
        if !update.element.is_dense() {
            let spans: Vec<Span> = spans.collect();
            return self.alone(rank, || update.apply_alone(&spans, operand, values, Some(old)));
        }
        let mut done = 0;
        for span in spans {
            let end = done + span.len();
            let operand = &operand[update.operand_len(done)..update.operand_len(end)];
            let (values, old) = (&mut values[done..end], &mut old[done..end]);
            if !update.apply_to_words(span, operand, values, old) {
                self.alone(rank, || update.apply_alone(&[span], operand, values, Some(old)));
            }
            done = end;
        }
    }
}

/// The packed operand for those bytes of the target, and room for two copies of them.
fn stage<'a>(
    room: &'a mut Vec<u8>,
    update: Update,
    origin: &Buffer,
    bytes: &Range<usize>,
) -> [&'a mut [u8]; 3] {
    let operand_len = update.operand_len(bytes.len());
    room.resize(operand_len + 2 * bytes.len(), 0);
    let (operand, copies) = room.split_at_mut(operand_len);
    update.pack_operand(origin, bytes.start, operand);
    let (first, second) = copies.split_at_mut(bytes.len());
    [operand, first, second]
}
