//! Moving the slots' lines between the two caches many at a time, for streams of tiny messages. None of it changes a frame.
//!
//! A store to a line that the reader has seen holds up all later stores. So the writer takes the lines of free slots
//! back together, and not one by one. It writes to them, for a prefetch would skip a shared copy. Between chiplets
//! this doubles the rate of messages.

use rankwire_tuning::fixed::ring::{GROUP, LOOKAHEAD, MOST_GROUPS_IN_WAIT};

use super::{Ring, Slot, Writer};

impl Writer {
    /// For a writer that is about to wait for the reader's answer: whether it has sent many frames since it last did.
    #[inline(always)]
    pub fn has_had_burst(&mut self) -> bool {
        let is_burst = self.written.frames.wrapping_sub(self.frames_at_last_wait) >= GROUP;
        if !is_burst {
            self.frames_at_last_wait = self.written.frames;
        }
        is_burst
    }

    /// Runs such a wait. After a burst, it uses that time to prepare for another.
    #[inline(always)]
    pub fn during(&mut self, wait: impl FnOnce() -> bool) -> bool {
        let is_burst = self.has_had_burst();
        if is_burst {
            self.take_back_far_groups();
        }
        let has_answer = wait();
        if is_burst {
            self.take_back_near_slots();
        }
        has_answer
    }

    /// The reader, still busy with the burst, would fetch nearer ones again.
    #[cold]
    fn take_back_far_groups(&mut self) {
        let before = std::mem::replace(&mut self.frames_at_last_wait, self.written.frames);
        let last = 1 + (self.written.frames.wrapping_sub(before) / GROUP).min(MOST_GROUPS_IN_WAIT);
        if !self.is_free_through(last) {
            self.look_for_slots();
        }
        (2..=last).for_each(|ahead| self.take_back_group(ahead));
    }

    /// Those that the reader has fetched beyond the end of the burst.
    #[cold]
    fn take_back_near_slots(&mut self) {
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
    fn free_slots(&self) -> u32 {
        self.limit.frames.wrapping_sub(self.written.frames)
    }

    #[inline(always)]
    fn is_free_through(&self, ahead: u32) -> bool {
        self.free_slots() >= (ahead + 1) * GROUP
    }
}

/// # Safety
/// The reader must have released the slot, and it must have no new stamp.
#[inline(always)]
unsafe fn take_back(slot: &Slot) {
    // SAFETY: the reader does not read the body of such a slot.
    slot.body.with_mut(|body| unsafe { (&raw mut (*body).len).write_volatile(0) });
}

impl Ring {
    /// Starts to fetch the slots of a run as long as the last. After a short one it would mostly take empty slots
    /// from the writer.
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
