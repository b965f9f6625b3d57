//! Moves the slots' lines between the two caches ahead of a burst, many at a time. None of it changes a frame.
//!
//! A store to a line that the reader has seen holds up all later stores. So the writer takes lines back together, and
//! not one by one between a burst's other stores. It writes to them, for a prefetch would skip a shared copy.

use super::{Ring, Slot, Writer};

/// The slots whose lines the writer takes back at a time. It divides their number.
pub(super) const GROUP: u32 = 16;
/// The groups that it takes back in a pause. More would overfill a core's store queue, and hold up the answer.
pub(super) const MOST_GROUPS_IN_PAUSE: u32 = 4;
/// The slots of a run that the reader fetches at once: about the misses that a core can have in flight.
pub(super) const LOOKAHEAD: u32 = 24;

impl Writer {
    /// We are about to wait for the reader. After a burst, that time goes to taking back the lines for another.
    /// Returns whether there was one, in which case [`Writer::resume`] should follow the wait.
    #[inline(always)]
    pub fn pause(&mut self) -> bool {
        if self.try_pause() {
            return false;
        }
        let groups = 1 + (self.written.frames - self.calm_until) / GROUP;
        let last = 1 + groups.min(MOST_GROUPS_IN_PAUSE);
        if !self.is_free_through(last) {
            self.look_for_slots();
        }
        // The reader, still busy with the burst, would fetch nearer ones again.
        (2..last + 1).for_each(|ahead| self.take_back_group(ahead));
        self.calm_until = self.written.frames.wrapping_add(GROUP);
        true
    }

    /// [`Writer::pause`], unless there has been a burst. Returns whether it paused.
    #[inline(always)]
    pub fn try_pause(&mut self) -> bool {
        // It needs only one register. When the count wraps it may misjudge a burst, which does no harm.
        let is_calm = self.written.frames < self.calm_until;
        if is_calm {
            self.calm_until = self.written.frames.wrapping_add(GROUP);
        }
        is_calm
    }

    /// Takes back the lines that the reader has fetched beyond the end of the burst.
    #[inline(never)]
    pub fn resume(&mut self) {
        for ahead in 0..self.free_slots().min(LOOKAHEAD) {
            // SAFETY: it is one of the free slots.
            unsafe { take_back(self.ring.slot_after(self.written.frames.wrapping_add(ahead))) };
        }
    }

    /// Takes back the group so many after the present one, if it is free. `ahead` is at least one.
    #[inline(always)]
    pub(super) fn take_back_group(&mut self, ahead: u32) {
        if self.is_free_through(ahead) {
            let (groups, _) = self.ring.slots.as_chunks::<{ GROUP as usize }>();
            for slot in &groups[(self.written.frames / GROUP + ahead) as usize % groups.len()] {
                // SAFETY: it is one of the free slots.
                unsafe { take_back(slot) };
            }
        }
    }

    /// As far as we know without a look at the reader.
    #[inline(always)]
    pub(super) fn free_slots(&self) -> u32 {
        self.limit.frames.wrapping_sub(self.written.frames)
    }

    #[inline(always)]
    fn is_free_through(&self, ahead: u32) -> bool {
        self.free_slots() >= (ahead + 1) * GROUP
    }
}

/// # Safety
///
/// The reader must have released the slot, and it must have no new stamp.
#[inline(always)]
unsafe fn take_back(slot: &Slot) {
    // SAFETY: the reader does not read the body of such a slot.
    slot.body.with_mut(|body| unsafe { (&raw mut (*body).len).write_volatile(0) });
}

impl Ring {
    /// Starts to fetch a run like the last, which follows so many frames. After a short one it would mostly take
    /// empty slots from the writer.
    #[cfg(not(loom))]
    #[inline(always)]
    pub(super) fn prefetch_run(&self, frames: u32, last_run: u32) {
        if last_run >= GROUP / 2 {
            for ahead in 1..last_run.min(LOOKAHEAD) {
                rankwire_sys::memory::prefetch(self.slot_after(frames.wrapping_add(ahead)));
            }
        }
    }
}
