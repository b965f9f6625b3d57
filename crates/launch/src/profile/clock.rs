//! Turns this host's times into mpiexec's, which start with the job.
//!
//! An answer from the parent was given between our question and its arrival, which bounds the offset from
//! both sides. A round of questions narrows that. Clocks drift, so rounds are repeated.

const QUESTIONS: u32 = 16;
const SECOND: u64 = 1_000_000_000;
/// The most that one round corrects. It is spread over a second, so time never runs backwards.
const MAX_STEP: i64 = SECOND as i64 / 10;

#[derive(Default)]
pub struct Clock {
    /// Our times, with the offsets at them. New ones change only the future, so that calls which were
    /// converted at different moments cannot overlap.
    knots: Vec<(u64, i64)>,
    /// `None` for mpiexec's own clock.
    next_round: Option<u64>,
    asked_at: Option<u64>,
    answers: u32,
    /// The least and the greatest offset that this round's answers allow.
    bounds: Option<(i64, i64)>,
    narrowest: Option<i64>,
}

impl Clock {
    pub fn starting_at(origin: u64) -> Self {
        Self { knots: vec![(origin, -(origin as i64))], ..Self::default() }
    }

    pub fn unset() -> Self {
        Self { next_round: Some(0), ..Self::default() }
    }

    pub fn is_set(&self) -> bool {
        !self.knots.is_empty()
    }

    /// Whether a question has to be sent now.
    pub fn asks(&mut self, now: u64) -> bool {
        let is_due = self.asked_at.is_none() && self.next_round.is_some_and(|time| time <= now);
        if is_due {
            self.asked_at = Some(now);
        }
        is_due
    }

    pub fn hear(&mut self, answer: u64, now: u64) {
        let Some(asked_at) = self.asked_at.take() else { return };
        let (low, high) = self.bounds.unwrap_or((i64::MIN, i64::MAX));
        let (low, high) = (low.max(answer as i64 - now as i64), high.min(answer as i64 - asked_at as i64));
        self.answers += 1;
        self.bounds = (!self.answers.is_multiple_of(QUESTIONS)).then_some((low, high));
        if self.bounds.is_none() {
            self.adjust(low, high, now);
        }
    }

    fn adjust(&mut self, low: i64, high: i64, now: u64) {
        let (middle, width) = (low + (high - low) / 2, (high - low).max(0));
        let narrowest = *self.narrowest.insert(self.narrowest.map_or(width, |known| known.min(width)));
        if self.is_set() {
            let present = self.offset(now);
            // On a busy link the middle means little, but the bounds still hold.
            let wanted = if width <= 2 * narrowest { middle } else { present.max(low).min(high) };
            let step = (wanted - present).clamp(-MAX_STEP, MAX_STEP);
            self.knots.extend([(now, present), (now + SECOND, present + step)]);
        } else {
            self.knots.push((now, middle));
        }
        // Rounds grow rarer, so that the knots stay few in a job of any length.
        self.next_round = Some(now + SECOND.max((now - self.knots[0].0) / 64));
    }

    fn offset(&self, time: u64) -> i64 {
        match self.knots.split_at(self.knots.partition_point(|knot| knot.0 <= time)) {
            ([.., (start, from)], [(end, to), ..]) => {
                from + (i128::from(to - from) * i128::from(time - start) / i128::from(end - start)) as i64
            }
            ([.., (_, offset)], []) | ([], [(_, offset), ..]) => *offset,
            ([], []) => 0,
        }
    }

    pub fn convert(&self, time: u64) -> u64 {
        time.saturating_add_signed(self.offset(time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_a_drifting_clock_over_an_uneven_link_and_never_changes_the_past() {
        // mpiexec's clock is days behind, and gains 50 µs a second.
        let start = 400_000 * SECOND;
        let truth = |time: u64| (time - start) + (time - start) / 20_000;
        let (mut clock, mut now, mut seen) = (Clock::unset(), start, Vec::new());
        for step in 0..30_000 {
            now += 1_000_000;
            if clock.asks(now) {
                let (up, down) = (30_000 + step % 5 * 900_000, 30_000 + step % 3 * 7_000);
                clock.hear(truth(now + up), now + up + down);
                now += up + down;
            }
            seen.extend(clock.is_set().then(|| (now, clock.convert(now))));
        }
        assert!(seen.len() > 29_000 && seen.is_sorted_by_key(|&(_, converted)| converted));
        for (time, converted) in seen {
            assert!(converted.abs_diff(truth(time)) < 150_000, "{converted} for {}", truth(time));
            assert_eq!(clock.convert(time), converted);
        }
    }
}
