//! A fastbox: a ring with one writer and one reader.
//!
//! Each frame takes one slot, a cache line that holds its header and, if it fits, its payload.
//! Longer payloads go to a second ring of plain bytes. The reader polls the next slot's stamp, and
//! the writer looks at the reader's position only when it runs short of room.

use rankwire_sys::memory::{Shareable, View};
use rankwire_sys::sync::{AtomicU32, Ordering, Padded, UnsafeCell};

use crate::Header;

pub const SLOTS: usize = if cfg!(loom) { 2 } else { 256 };
/// The longest payload that shares the slot's line.
pub const INLINE: usize = 32;
/// The slots whose lines the writer takes back at a time. It divides their number.
const GROUP: u32 = 16;
pub const LINE: usize = 64;

#[derive(Default)]
#[repr(C)]
struct Body {
    len: u32,
    header: [u32; 6],
    /// The payload, or its position in the data ring.
    inline: [u8; INLINE],
}

impl Body {
    #[inline(always)]
    fn describe(&mut self, header: Header, len: usize) {
        // SAFETY: integers of the same size.
        (self.len, self.header) = (len as u32, unsafe { std::mem::transmute::<Header, [u32; 6]>(header) });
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
    /// Whether that frame is in it, or comes within so many turns.
    #[inline(always)]
    fn arrives(&self, frame: u32, spins: impl FnOnce() -> u32) -> bool {
        // Acquires the release in `Writer::push`.
        let is_ready = || self.stamp.load(Ordering::Acquire) == frame;
        is_ready()
            || (0..spins()).any(|_| {
                std::hint::spin_loop();
                is_ready()
            })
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

/// One line of the data ring.
#[repr(C, align(64))]
pub struct Line(std::cell::UnsafeCell<[u8; LINE]>);

// SAFETY: `stamp` and `released` pass each slot between the writer and the reader.
unsafe impl Sync for Ring {}
// SAFETY: integers in atomics and cells.
unsafe impl Shareable for Ring {}
// SAFETY: a line belongs to whoever holds the slot or cell that points at it.
unsafe impl Sync for Line {}
// SAFETY: bytes in a cell.
unsafe impl Shareable for Line {}

/// The address of `len` bytes at `offset`, which may have come from a peer.
#[inline(always)]
pub fn bytes_in(lines: &[Line], offset: usize, len: usize) -> *mut u8 {
    assert!(offset.saturating_add(len) <= size_of_val(lines), "shared memory is corrupt");
    lines.as_ptr().cast::<u8>().cast_mut().wrapping_add(offset)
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
}

impl Writer {
    /// The size of `data` must be a power of two, and at least twice the longest payload.
    pub fn new(ring: View<Ring>, data: View<[Line]>) -> Writer {
        let limit = Position { frames: SLOTS as u32, bytes: size_of_val(&*data) as u32 };
        Writer { ring, data, written: Position::default(), limit }
    }

    /// Publishes a frame whose payload `fill` writes, unless the ring is full.
    #[inline(always)]
    pub fn push(&mut self, header: Header, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        let frames = self.written.frames;
        if frames == self.limit.frames {
            // Acquires the release in `Reader::release_slots`.
            self.limit.frames = self.ring.released.frames.load(Ordering::Acquire).wrapping_add(SLOTS as u32);
            if frames == self.limit.frames {
                return false;
            }
        }
        let Some(start) = (if len <= INLINE { Some(0) } else { self.reserve(len) }) else { return false };
        let slot = self.ring.slot_after(frames);
        slot.body.with_mut(
            #[inline(always)]
            |body| {
                // SAFETY: the reader has released this slot, and does not read it before the new stamp.
                let body = unsafe { &mut *body };
                if len <= INLINE {
                    body.describe(header, len);
                    fill(&mut body.inline[..len]);
                } else {
                    let payload = bytes_in(&self.data, start as usize & (size_of_val(&*self.data) - 1), len);
                    // SAFETY: the reader has released these bytes too.
                    fill(unsafe { std::slice::from_raw_parts_mut(payload, len) });
                    // The reader is watching this line, and would take it back during the copy.
                    body.describe(header, len);
                    body.inline[..4].copy_from_slice(&start.to_ne_bytes());
                }
            },
        );
        let stamp = frames.wrapping_add(1);
        self.written.frames = stamp;
        // Releases the frame to the reader's acquire.
        slot.stamp.store(stamp, Ordering::Release);
        if stamp.is_multiple_of(GROUP) {
            self.take_back_lines();
        }
        true
    }

    /// Whether that many frames fit, with that many bytes in all, as far as it knows without a look at the reader.
    #[cfg(not(loom))]
    pub fn is_sure_of_room(&self, frames: usize, len: usize) -> bool {
        // Each payload takes whole lines, and one may skip nearly its own length at the end of the ring.
        let most = 2 * (len + frames * LINE);
        self.limit.frames.wrapping_sub(self.written.frames) as usize >= frames
            && self.limit.bytes.wrapping_sub(self.written.bytes) as usize >= most
    }

    /// Takes room in the data ring, and returns its position.
    #[inline(always)]
    fn reserve(&mut self, len: usize) -> Option<u32> {
        let (capacity, written) = (size_of_val(&*self.data) as u32, self.written.bytes);
        // A longer one might never fit, and would overflow the sums below.
        assert!(len <= capacity as usize / 2, "the frame is too long");
        let (room, offset) = (len.next_multiple_of(LINE) as u32, written & (capacity - 1));
        // A payload never wraps around the end.
        let skipped = if offset + room > capacity { capacity - offset } else { 0 };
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

    /// Writes to the group of slots after the next. Their lines then leave the reader's cache together, and not
    /// one by one between a burst's other stores. A prefetch would skip them, for we have a shared copy.
    #[inline(always)]
    fn take_back_lines(&mut self) {
        if self.limit.frames.wrapping_sub(self.written.frames) >= 2 * GROUP {
            let (groups, _) = self.ring.slots.as_chunks::<{ GROUP as usize }>();
            for slot in &groups[(self.written.frames / GROUP + 1) as usize % groups.len()] {
                // SAFETY: the reader has released this slot, and does not read it before the new stamp.
                slot.body.with_mut(|body| unsafe { (&raw mut (*body).len).write_volatile(0) });
            }
        }
    }
}

pub struct Reader {
    ring: View<Ring>,
    data: View<[Line]>,
    /// The frames so far.
    read: u32,
}

impl Reader {
    pub fn new(ring: View<Ring>, data: View<[Line]>) -> Reader {
        Reader { ring, data, read: 0 }
    }

    #[cfg(not(loom))]
    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        self.ring.slot_after(self.read).stamp.load(Ordering::Relaxed) == self.read.wrapping_add(1)
    }

    /// Shows the next frame to `take`, and consumes it unless `take` returns `None`.
    #[inline(always)]
    pub fn pop<R>(&mut self, take: impl FnOnce(Header, &[u8]) -> Option<R>) -> Option<R> {
        self.pop_within(usize::MAX, || 0, take)
    }

    /// The same for a payload of at most `longest` bytes. It watches the slot for that many turns if there is
    /// no frame yet.
    #[inline(always)]
    pub fn pop_within<R>(
        &mut self,
        longest: usize,
        spins: impl FnOnce() -> u32,
        take: impl FnOnce(Header, &[u8]) -> Option<R>,
    ) -> Option<R> {
        let ring = &*self.ring;
        let (slot, stamp) = (ring.slot_after(self.read), self.read.wrapping_add(1));
        if !slot.arrives(stamp, spins) {
            return None;
        }
        let taken = slot.body.with(
            #[inline(always)]
            |body| {
                // SAFETY: the writer leaves a stamped slot alone until we release it.
                let body = unsafe { &*body };
                let len = Some(body.len as usize).filter(|&len| len <= longest)?;
                let start = u32::from_ne_bytes(std::array::from_fn(|byte| body.inline[byte]));
                let payload = if len <= INLINE {
                    &body.inline[..len]
                } else {
                    let offset = start as usize & (size_of_val(&*self.data) - 1);
                    // SAFETY: the same holds for the bytes that the slot points at.
                    unsafe { std::slice::from_raw_parts(bytes_in(&self.data, offset, len), len) }
                };
                let taken = take(body.header(), payload)?;
                if len > INLINE {
                    // Releases the bytes to the acquire in `Writer::reserve`.
                    let end = start.wrapping_add(len.next_multiple_of(LINE) as u32);
                    ring.released.bytes.store(end, Ordering::Release);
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
        if !ring.slot_after(first).arrives(first.wrapping_add(1), || spins) {
            return 0;
        }
        let mut taken = 0;
        // It ends with the lap, so that finding the next slot is one addition.
        for slot in &ring.slots[first as usize % SLOTS..] {
            let is_taken = slot.arrives(first.wrapping_add(taken as u32 + 1), || 0)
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
        Reader::release_slots(ring, &mut self.read, first.wrapping_add(taken as u32));
        taken
    }

    #[inline(always)]
    fn release_slots(ring: &Ring, read: &mut u32, frames: u32) {
        *read = frames;
        // Releases them to the acquire in `Writer::push`.
        ring.released.frames.store(frames, Ordering::Release);
    }
}

#[cfg(test)]
fn pair(lines: usize) -> (Writer, Reader) {
    let ring = Ring { released: Padded::default(), slots: std::array::from_fn(|_| Slot::default()) };
    let ring = View::from(Box::new(ring));
    let data = View::from((0..lines).map(|_| Line([0; LINE].into())).collect::<Box<[Line]>>());
    (Writer::new(ring.clone(), data.clone()), Reader::new(ring, data))
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn frames_of_every_length_survive_the_wrap_of_both_counters() {
        let (mut writer, mut reader) = pair(8);
        let late = Position { frames: u32::MAX - 300, bytes: u32::MAX - 1023 };
        (writer.written, writer.limit, reader.read) = (late, late, late.frames);
        reader.ring.released.frames.store(late.frames, Ordering::Relaxed);
        reader.ring.released.bytes.store(late.bytes, Ordering::Relaxed);
        // Slots that a ring has used hold the stamps of the previous lap.
        reader.ring.slots.iter().for_each(|slot| slot.stamp.store(late.frames, Ordering::Relaxed));
        let (mut sent, mut received) = (0u64, 0u64);
        while received < 5000 {
            while writer.push([sent; 3], sent as usize % 257, |payload| payload.fill(sent as u8)) {
                sent += 1;
            }
            let frame = reader.pop(|header, payload| Some((header, payload.to_vec())));
            assert_eq!(frame, Some(([received; 3], vec![received as u8; received as usize % 257])));
            received += 1;
        }
    }

    #[test]
    fn a_run_ends_at_a_long_frame_a_refusal_or_the_lap_and_frees_its_slots() {
        let (mut writer, mut reader) = pair(8);
        for (number, len) in (0..).zip([0, 32, 33].into_iter().chain([8; SLOTS - 3])) {
            assert!(writer.push([number; 3], len, |_| {}));
        }
        assert!(!writer.push([0; 3], 0, |_| {}));
        assert_eq!(reader.pop_run(0, |_, _, _| Some(())), 2);
        assert!(writer.push([0; 3], 0, |_| {}));
        assert_eq!(reader.pop(|header, payload| Some((header[0], payload.len()))), Some((2, 33)));
        assert_eq!(reader.pop_run(0, |_, header, _| (header[0] < 10).then_some(())), 7);
        assert_eq!([(); 2].map(|()| reader.pop_run(0, |_, _, _| Some(()))), [SLOTS - 10, 1]);
        assert!(!reader.is_ready());
    }

    #[test]
    fn two_frames_fit_whenever_the_writer_is_sure_of_room() {
        let (mut writer, mut reader) = pair(64);
        let mut assurances = [0; 2];
        for turn in 0..20_000 {
            let lengths =
                [turn * 37 % 700, turn * 101 % 900].map(|len| if turn / 2000 % 2 == 0 { len } else { 8 });
            let is_sure = writer.is_sure_of_room(2, lengths[0] + lengths[1]);
            let fit = lengths.map(|len| writer.push([0; 3], len, |_| {}));
            assert!(!is_sure || fit == [true; 2]);
            assurances[usize::from(is_sure)] += 1;
            (0..turn % 4).for_each(|_| _ = reader.pop(|_, _| Some(())));
            if turn % 1000 == 0 {
                while reader.pop(|_, _| Some(())).is_some() {}
            }
        }
        assert!(assurances.iter().all(|&count| count > 100), "{assurances:?}");
    }

    #[test]
    fn the_longest_frame_fits_an_empty_ring_at_every_offset() {
        for lines_used in 0..8 {
            let (mut writer, mut reader) = pair(8);
            for len in std::iter::repeat_n(LINE, lines_used).chain([4 * LINE]) {
                assert!(writer.push([0; 3], len, |_| {}));
                assert_eq!(reader.pop(|_, payload| Some(payload.len())), Some(len));
            }
        }
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use loom::sync::Arc;
    use rankwire_sys::barrier::Barrier;
    use rankwire_sys::doorbell::{Doorbell, Ringer};

    use super::*;

    /// In four lines, the third frame skips the end, and each later one reuses a slot.
    const LENGTHS: [usize; 5] = [128, 64, 128, 128, 8];

    fn push(writer: &mut Writer, number: usize) -> bool {
        writer.push([number as u64; 3], LENGTHS[number], |payload| payload.fill(number as u8))
    }

    fn pop(reader: &mut Reader, number: usize) -> bool {
        let frame = reader.pop(|header, payload| Some((header, payload.to_vec())));
        let wanted = ([number as u64; 3], vec![number as u8; LENGTHS[number]]);
        frame.inspect(|frame| assert_eq!(*frame, wanted)).is_some()
    }

    fn check(model: fn()) {
        let mut checker = loom::model::Builder::new();
        checker.preemption_bound = Some(3);
        checker.check(model);
    }

    /// With no doorbell, whose fences could stand in for the ring's own orderings.
    #[test]
    fn frames_arrive_whole_and_in_order_over_two_laps() {
        check(|| {
            let (mut writer, mut reader) = pair(4);
            let thread = loom::thread::spawn(move || {
                for number in 0..LENGTHS.len() {
                    while !push(&mut writer, number) {
                        loom::thread::yield_now();
                    }
                }
            });
            for number in 0..LENGTHS.len() {
                while !pop(&mut reader, number) {
                    loom::thread::yield_now();
                }
            }
            thread.join().unwrap();
        });
    }

    /// A lost wake-up shows as a deadlock.
    #[test]
    fn both_sides_wake_from_an_empty_and_a_full_ring() {
        check(|| {
            let (mut writer, mut reader) = pair(4);
            let barrier = Barrier::register().unwrap();
            let ringer = Ringer::new(Some(barrier));
            rankwire_sys::barrier::LIGHT_IS_A_FENCE.set(true);
            let bells = Arc::new([Doorbell::default(), Doorbell::default()]);
            bells.iter().for_each(|bell| bell.pay_for_fences(barrier));
            let theirs = bells.clone();
            let thread = loom::thread::spawn(move || {
                for number in 0..=SLOTS {
                    theirs[0].sleep_until(true, || push(&mut writer, number));
                    ringer.ring(&theirs[1]);
                }
            });
            for number in 0..=SLOTS {
                bells[1].sleep_until(false, || pop(&mut reader, number));
                ringer.ring_for_room(&bells[0]);
            }
            thread.join().unwrap();
        });
    }
}
