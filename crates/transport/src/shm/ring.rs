//! A fastbox: a ring with one writer and one reader.
//!
//! Each frame takes one slot, a cache line that holds its header and, if it fits, its payload.
//! Longer payloads go to a second ring of plain bytes, or in a baton. The reader polls the next slot's stamp, and
//! the writer looks at the reader's position only when it runs short of room.

mod bursts;

use rankwire_sys::memory::{Shareable, View, prefetch, prefetch_for_writing};
use rankwire_sys::sync::{AtomicU32, Ordering, Padded, UnsafeCell};
use rankwire_tuning::fixed::ring::{GROUP, MOST_PREFETCHED, SHORT};

use super::batons::Batons;
use super::lines::{LINE, Line, bytes_in};
use crate::Header;

pub const SLOTS: usize = if cfg!(loom) { 2 } else { 256 };
/// The longest payload that shares the slot's line.
pub const INLINE: usize = 32;
/// [`SHORT`] payloads turn back here, where there has been room for one in every slot.
const SHORT_LAP: u32 = (SLOTS * SHORT) as u32;

#[derive(Default)]
#[repr(C)]
struct Body {
    len: u32,
    header: [u32; 6],
    /// The payload, or where it is.
    inline: [u8; INLINE],
}

impl Body {
    #[inline(always)]
    fn describe(&mut self, header: Header, len: usize) {
        // SAFETY: integers of the same size.
        (self.len, self.header) = (len as u32, unsafe { std::mem::transmute::<Header, [u32; 6]>(header) });
    }

    /// `place` is a baton's number, or else a position in the data ring.
    #[inline(always)]
    fn point_at(&mut self, place: u32, is_baton: bool) {
        self.inline[..8].copy_from_slice([place, is_baton.into()].map(u32::to_ne_bytes).as_flattened());
    }

    #[inline(always)]
    fn place(&self) -> (u32, bool) {
        let [place, is_baton] = [0, 1].map(|word| u32::from_ne_bytes(self.inline.as_chunks().0[word]));
        (place, is_baton != 0)
    }

    #[inline(always)]
    fn header(&self) -> Header {
        // SAFETY: integers of the same size.
        unsafe { std::mem::transmute::<[u32; 6], Header>(self.header) }
    }
}

#[derive(Default)]
#[repr(C, align(64))]
struct Slot {
    /// The number of the frame that is in the slot, counting from 1.
    stamp: AtomicU32,
    body: UnsafeCell<Body>,
}

impl Slot {
    #[inline(always)]
    fn holds(&self, frame: u32) -> bool {
        // Acquires the release in `Writer::publish`.
        self.stamp.load(Ordering::Acquire) == frame
    }
}

#[cfg(not(loom))]
const _: () = assert!(size_of::<Slot>() == LINE);

#[repr(C)]
pub struct Ring {
    slots: [Slot; SLOTS],
    released: Padded<Released>,
}

/// The [`Position`] up to which the reader has finished. Each count holds without the other.
#[derive(Default)]
#[repr(C)]
struct Released {
    frames: AtomicU32,
    bytes: AtomicU32,
}

impl Ring {
    /// The slot of the frame that follows so many.
    #[inline(always)]
    fn slot_after(&self, frames: u32) -> &Slot {
        &self.slots[frames as usize % SLOTS]
    }
}

// SAFETY: `stamp` and `released` pass each slot between the writer and the reader.
unsafe impl Sync for Ring {}
// SAFETY: integers in atomics and cells.
unsafe impl Shareable for Ring {}
/// The lines that a payload would take at that position of a data ring, if they are few enough to prefetch.
#[inline(always)]
fn few_lines(data: &[Line], position: u32, len: usize) -> impl Iterator<Item = *const Line> {
    let (first, count) =
        (position as usize / LINE, if len <= MOST_PREFETCHED { len.div_ceil(LINE) } else { 0 });
    (first..first + count).map(|line| data.as_ptr().wrapping_add(line & (data.len() - 1)))
}

/// A count of frames and of data bytes. Both wrap.
#[derive(Clone, Copy, Default)]
struct Position {
    frames: u32,
    bytes: u32,
}

pub struct Writer {
    ring: View<Ring>,
    data: View<[Line]>,
    written: Position,
    /// One lap ahead of where the reader was when we last looked.
    limit: Position,
    frames_at_last_wait: u32,
}

impl Writer {
    /// The size of `data` must be a power of two, and at least twice the longest payload.
    pub fn new(ring: View<Ring>, data: View<[Line]>) -> Writer {
        let limit = Position { frames: SLOTS as u32, bytes: size_of_val(&*data) as u32 };
        Writer { ring, data, written: Position::default(), limit, frames_at_last_wait: 0 }
    }

    /// Publishes a frame whose payload `fill` writes, unless the ring is full.
    #[inline(always)]
    pub fn push(&mut self, header: Header, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        let Some(frames) = self.next_slot() else { return false };
        let Some(start) = (if len <= INLINE { Some(0) } else { self.reserve(len) }) else { return false };
        self.publish(
            frames,
            #[inline(always)]
            |body, data| {
                if len <= INLINE {
                    body.describe(header, len);
                    fill(&mut body.inline[..len]);
                } else {
                    let payload = bytes_in(data, start as usize & (size_of_val(&**data) - 1), len);
                    // SAFETY: the reader has released these bytes.
                    fill(unsafe { std::slice::from_raw_parts_mut(payload, len) });
                    // The reader is watching this line, and would take it back during the copy.
                    body.describe(header, len);
                    body.point_at(start, false);
                }
            },
        );
        if len > INLINE {
            self.prepare_for(len);
        }
        true
    }

    /// Takes back the lines for another such payload. It skips the very next, which the reader may be watching.
    #[inline(always)]
    fn prepare_for(&self, len: usize) {
        let room = len.next_multiple_of(LINE) as u32;
        if self.limit.bytes.wrapping_sub(self.written.bytes) >= 2 * room {
            few_lines(&self.data, self.written.bytes.wrapping_add(room), len).for_each(prefetch_for_writing);
        }
    }

    /// [`Writer::push`] with the payload in a baton, unless we have none. It is longer than [`INLINE`].
    #[inline(always)]
    pub fn hand_over(
        &mut self,
        batons: &mut Batons,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        let Some(frames) = self.next_slot() else { return false };
        let Some(baton) = batons.take(len) else { return false };
        // SAFETY: it was ours alone, and its next holder does not read it before the new stamp.
        fill(unsafe { std::slice::from_raw_parts_mut(batons.start_of(baton, len), len) });
        self.publish(frames, |body, _| {
            body.describe(header, len);
            body.point_at(baton, true);
        });
        true
    }

    /// The frames so far, if the slot after them is free.
    #[inline(always)]
    fn next_slot(&mut self) -> Option<u32> {
        let frames = self.written.frames;
        if frames == self.limit.frames {
            self.look_for_slots();
            if frames == self.limit.frames {
                return None;
            }
        }
        Some(frames)
    }

    #[inline(always)]
    fn look_for_slots(&mut self) {
        // Acquires the release in `Reader::release_slots`.
        self.limit.frames = self.ring.released.frames.load(Ordering::Acquire).wrapping_add(SLOTS as u32);
    }

    /// `frames` is what [`Writer::next_slot`] has just returned. `write` is also given the data ring.
    #[inline(always)]
    fn publish(&mut self, frames: u32, write: impl FnOnce(&mut Body, &View<[Line]>)) {
        let (slot, stamp) = (self.ring.slot_after(frames), frames.wrapping_add(1));
        slot.body.with_mut(
            #[inline(always)]
            // SAFETY: the reader has released this slot, and does not read it before the new stamp.
            |body| write(unsafe { &mut *body }, &self.data),
        );
        self.written.frames = stamp;
        // Releases the frame to the reader's acquire.
        slot.stamp.store(stamp, Ordering::Release);
        if stamp.is_multiple_of(GROUP) {
            self.take_back_group(1);
        }
    }

    /// Takes room in the data ring, and returns its position.
    #[inline(always)]
    fn reserve(&mut self, len: usize) -> Option<u32> {
        let (capacity, written) = (size_of_val(&*self.data) as u32, self.written.bytes);
        // A longer one might never fit, and would overflow the sums below.
        assert!(len <= capacity as usize / 2, "the frame is too long");
        let (room, offset) = (len.next_multiple_of(LINE) as u32, written & (capacity - 1));
        // A payload never wraps around the end.
        let end = if len <= SHORT && offset <= SHORT_LAP { SHORT_LAP.min(capacity) } else { capacity };
        let skipped = if offset + room > end { capacity - offset } else { 0 };
        if skipped + room > self.limit.bytes.wrapping_sub(written) {
            // Acquires the release in `Reader::pop_within`.
            self.limit.bytes = self.ring.released.bytes.load(Ordering::Acquire).wrapping_add(capacity);
            if skipped + room > self.limit.bytes.wrapping_sub(written) {
                return None;
            }
        }
        self.written.bytes = written.wrapping_add(skipped + room);
        Some(written.wrapping_add(skipped))
    }
}

pub struct Reader {
    ring: View<Ring>,
    data: View<[Line]>,
    /// The frames so far.
    read: u32,
    /// That of the last payload in the data ring.
    last_len: u32,
    /// The frames that [`Reader::pop_run`] took when it last found any.
    #[cfg_attr(loom, expect(dead_code))]
    last_run: u32,
}

impl Reader {
    pub fn new(ring: View<Ring>, data: View<[Line]>) -> Reader {
        Reader { ring, data, read: 0, last_len: 0, last_run: 0 }
    }

    /// Whether the next frame comes within so many turns. If its payload may be too long for the slot, this also
    /// watches the place of another like the last. That then crosses beside its slot, and not after it.
    #[inline(always)]
    pub fn watch(&self, longest: usize, spins: u32) -> bool {
        let (slot, frame) = (self.ring.slot_after(self.read), self.read.wrapping_add(1));
        (0..spins).any(|_| {
            std::hint::spin_loop();
            let has_arrived = slot.holds(frame);
            if longest > INLINE {
                let next = self.ring.released.bytes.load(Ordering::Relaxed);
                few_lines(&self.data, next, self.last_len as usize).for_each(prefetch);
            }
            has_arrived
        })
    }

    #[cfg(not(loom))]
    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        self.ring.slot_after(self.read).stamp.load(Ordering::Relaxed) == self.read.wrapping_add(1)
    }

    /// Shows the next frame to `take`, and consumes it unless `take` returns `None`.
    #[inline(always)]
    pub fn pop<R>(
        &mut self,
        batons: &mut Batons,
        take: impl FnOnce(Header, &[u8]) -> Option<R>,
    ) -> Option<R> {
        self.pop_within(batons, usize::MAX, |_| false, take)
    }

    /// The same for a payload of at most `longest` bytes. If there is no frame yet, it calls `wait`, which returns
    /// the result of [`Reader::watch`] or false.
    #[inline(always)]
    pub(super) fn pop_within<R>(
        &mut self,
        batons: &mut Batons,
        longest: usize,
        wait: impl FnOnce(&Reader) -> bool,
        take: impl FnOnce(Header, &[u8]) -> Option<R>,
    ) -> Option<R> {
        let ring = &*self.ring;
        let (slot, stamp) = (ring.slot_after(self.read), self.read.wrapping_add(1));
        if !(slot.holds(stamp) || wait(self)) {
            return None;
        }
        let taken = slot.body.with(
            #[inline(always)]
            |body| {
                // SAFETY: the writer leaves a stamped slot alone until we release it.
                let body = unsafe { &*body };
                let len = Some(body.len as usize).filter(|&len| len <= longest)?;
                let (place, is_baton) = body.place();
                let payload = if len <= INLINE {
                    &body.inline[..len]
                } else {
                    let offset = place as usize & (size_of_val(&*self.data) - 1);
                    let start = if is_baton {
                        batons.start_of(place, len)
                    } else {
                        bytes_in(&self.data, offset, len)
                    };
                    // SAFETY: the same holds for the bytes that the slot points at.
                    unsafe { std::slice::from_raw_parts(start, len) }
                };
                let taken = take(body.header(), payload)?;
                if len > INLINE && is_baton {
                    batons.keep(place, len);
                } else if len > INLINE {
                    // Releases the bytes to the acquire in `Writer::reserve`.
                    let end = place.wrapping_add(len.next_multiple_of(LINE) as u32);
                    ring.released.bytes.store(end, Ordering::Release);
                    self.last_len = len as u32;
                }
                Some(taken)
            },
        )?;
        Reader::release_slots(ring, &mut self.read, stamp);
        Some(taken)
    }

    /// Consumes frames whose payload is in the slot, for as long as `take` wants them and the lap lasts.
    /// Returns how many. It watches for the first for that many turns.
    #[cfg(not(loom))]
    #[inline(always)]
    pub fn pop_run(&mut self, spins: u32, mut take: impl FnMut(usize, Header, &[u8]) -> Option<()>) -> usize {
        let (ring, first) = (&*self.ring, self.read);
        if !(self.is_ready() || self.watch(INLINE, spins)) {
            return 0;
        }
        ring.prefetch_run(first, self.last_run);
        let mut taken = 0;
        // It ends with the lap, so that finding the next slot is one addition.
        for slot in &ring.slots[first as usize % SLOTS..] {
            let is_taken = slot.holds(first.wrapping_add(taken as u32 + 1))
                && slot
                    .body
                    .with(
                        #[inline(always)]
                        |body| {
                            // SAFETY: the writer leaves a stamped slot alone until we release it.
                            let body = unsafe { &*body };
                            take(taken, body.header(), body.inline.get(..body.len as usize)?)
                        },
                    )
                    .is_some();
            if !is_taken {
                break;
            }
            taken += 1;
        }
        self.last_run = taken as u32;
        Reader::release_slots(ring, &mut self.read, first.wrapping_add(taken as u32));
        taken
    }

    #[inline(always)]
    fn release_slots(ring: &Ring, read: &mut u32, frames: u32) {
        *read = frames;
        // Releases them to the acquire in `Writer::look_for_slots`.
        ring.released.frames.store(frames, Ordering::Release);
    }
}

#[cfg(test)]
mod tests;
