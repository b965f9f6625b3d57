//! Telling a burst of sends to a far peer, which can share one write, from a send that must leave at once.

use std::time::Instant;

use rankwire_transport::network::Haste;
use rankwire_tuning::Networks;

/// The sends to one peer that have followed closely on each other, with no progress between.
#[derive(Clone, Copy, Default)]
pub struct Burst {
    sends: u32,
    /// The lane's count of polls at the last.
    polls: u32,
    /// The time of the last, unless it followed a poll. That spares a ping-pong the clock.
    last: Option<Instant>,
}

impl Burst {
    /// A send that waits makes progress first, so only nonblocking ones are ever held.
    pub fn haste_of_next(&mut self, tuning: &Networks, polls: u32, clock: impl FnOnce() -> Instant) -> Haste {
        if polls != self.polls {
            *self = Burst { sends: 1, polls, last: None };
            return Haste::Now;
        }
        let now = clock();
        let goes_on = self.last.replace(now).is_none_or(|then| now - then < tuning.longest_gap);
        self.sends = if goes_on { self.sends.saturating_add(1) } else { 1 };
        if self.sends > tuning.sends_before_burst { Haste::Soon } else { Haste::Now }
    }

    /// The time that a send has spent writing is no gap.
    pub fn end_send(&mut self, clock: impl FnOnce() -> Instant) {
        self.last = self.last.map(|_| clock());
    }
}

#[cfg(test)]
mod tests {
    use rankwire_tuning::Tuning;

    use super::*;

    #[test]
    fn a_burst_outlasts_its_own_writes_but_not_a_gap() {
        let tuning = Tuning::of_cores(2, 2).net;
        let (mut burst, mut now) = (Burst::default(), Instant::now());
        let mut is_held_after = |gap| {
            now += gap;
            let haste = burst.haste_of_next(&tuning, 1, || now);
            now += 10 * tuning.longest_gap;
            burst.end_send(|| now);
            haste == Haste::Soon
        };
        assert!((0..tuning.sends_before_burst).all(|_| !is_held_after(tuning.longest_gap / 2)));
        assert!((0..20).all(|_| is_held_after(tuning.longest_gap / 2)));
        assert!(!is_held_after(tuning.longest_gap));
    }
}
