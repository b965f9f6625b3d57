//! What lets a rank's peers see that it is outside MPI, and get its helper thread to work for them.

use std::time::Duration;

use rankwire_sys::doorbell::Doorbell;
use rankwire_sys::sync::{AtomicU32, Ordering, Padded};

/// The lanes of a rank's engine.
pub const LANES: usize = 4;

#[cfg_attr(loom, derive(Default))]
#[repr(C)]
pub struct Presence {
    /// Each changes whenever a thread of the program makes progress in that lane.
    pulses: [Padded<AtomicU32>; LANES],
    /// Whether the lane has work under way that peers may wait for, though they have asked for nothing.
    has_work: [AtomicU32; LANES],
    /// In microseconds.
    patience: AtomicU32,
    /// The helper sleeps on it.
    pub bell: Doorbell,
}

impl Presence {
    #[inline(always)]
    pub fn beat(&self, lane: usize, polls: u32) {
        self.pulses[lane % LANES].store(polls, Ordering::Relaxed);
    }

    pub fn pulse(&self, lane: usize) -> u32 {
        self.pulses[lane].load(Ordering::Relaxed)
    }

    pub fn pulses(&self) -> [u32; LANES] {
        std::array::from_fn(|lane| self.pulse(lane))
    }

    /// This and [`Presence::has_work`] are in one order with the count of [`crate::bulletin::Bulletin::sleeper`]: the
    /// rank sees a sleeper, or that sees the work.
    pub fn begin_work(&self, lane: usize) {
        self.has_work[lane].store(1, Ordering::SeqCst);
    }

    pub fn end_work(&self, lane: usize) {
        self.has_work[lane].store(0, Ordering::Relaxed);
    }

    pub fn has_work(&self, lane: usize) -> bool {
        self.has_work[lane].load(Ordering::SeqCst) != 0
    }

    /// How long the pulse must have stood still before a peer rings the bell.
    pub fn patience(&self) -> Duration {
        Duration::from_micros(self.patience.load(Ordering::Relaxed).into())
    }

    pub fn set_patience(&self, patience: Duration) {
        self.patience.store(patience.as_micros().try_into().unwrap_or(u32::MAX), Ordering::Relaxed);
    }
}
