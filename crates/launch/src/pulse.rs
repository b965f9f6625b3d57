//! Tells a host that is lost from one that has nothing to say.
//!
//! Both ends of a link send a beat at each tick. Silence is counted in ticks and not read off the
//! clock, so a process that was itself suspended blames nobody when it wakes.

use std::time::{Duration, Instant};

use serde::Serialize;

use crate::link::{Broken, Link};

const TICKS_PER_TIMEOUT: u32 = 8;

pub struct Pulse {
    timeout: Duration,
    next_tick: Option<Instant>,
}

impl Pulse {
    /// With a timeout of zero it never ticks.
    pub fn new(timeout: Duration) -> Self {
        let mut pulse = Self { timeout, next_tick: None };
        pulse.wind();
        pulse
    }

    /// Until a silent link is given up. Each tick comes a little late.
    pub fn longest_wait(timeout: Duration) -> Duration {
        timeout.saturating_add(timeout / TICKS_PER_TIMEOUT * 2)
    }

    fn wind(&mut self) {
        let next_tick = Instant::now().checked_add(self.timeout / TICKS_PER_TIMEOUT);
        self.next_tick = next_tick.filter(|_| !self.timeout.is_zero());
    }

    pub fn next_tick(&self) -> Option<Instant> {
        self.next_tick
    }

    /// Whether it is time to send beats and to count silence.
    pub fn ticks(&mut self) -> bool {
        let is_due = self.next_tick.is_some_and(|tick| tick <= Instant::now());
        if is_due {
            self.wind();
        }
        is_due
    }

    /// At a tick, sends a beat on a link and counts its silence.
    pub fn beat(&self, link: &mut Link, beat: &impl Serialize) -> Result<(), Broken> {
        link.send(beat);
        self.listen(link)
    }

    /// At a tick, counts the silence of a link.
    pub fn listen(&self, link: &mut Link) -> Result<(), Broken> {
        link.count_silence(self.timeout / TICKS_PER_TIMEOUT, self.timeout)
    }
}
