//! Finds the part of each long wait that passed before the last peer had come, and that peer.

use std::collections::{BTreeMap, HashMap};
use std::mem;

use rankwire_job::logbook::MeetingKey;

use super::note::{Arrival, Meetings, SiteKey, Wait};

/// Ranks are read in turns, so a wait is compared with a generation of records before it, and one after it.
const RECORDS_PER_RANK: usize = 512;
const LEAST_GENERATION: usize = 1 << 15;
const MOST_GENERATION: usize = 1 << 19;
/// How far two hosts' clocks may be off, in nanoseconds.
const CLOCK_ERROR: u64 = 200_000;
/// A site remembers at least so many of the ranks that it has waited longest for.
const PEERS: usize = 32;

/// The time spent waiting for late ranks.
#[derive(Clone, Default)]
pub struct Late {
    pub time: u64,
    by_rank: BTreeMap<u32, u64>,
}

impl Late {
    fn add(&mut self, rank: u32, time: u64) {
        self.time = self.time.saturating_add(time);
        let sum = self.by_rank.entry(rank).or_default();
        *sum = sum.saturating_add(time);
        if self.by_rank.len() > 2 * PEERS {
            let mut all = Vec::from_iter(mem::take(&mut self.by_rank));
            all.sort_by_key(|&(_, time)| u64::MAX - time);
            self.by_rank.extend(all.into_iter().take(PEERS));
        }
    }

    pub fn merge(&mut self, other: &Late) {
        let time = self.time.saturating_add(other.time);
        other.by_rank.iter().for_each(|(&rank, &time)| self.add(rank, time));
        self.time = time;
    }

    /// The rank that was waited for longest, and for how long.
    pub fn worst(&self) -> Option<(u32, u64)> {
        self.by_rank.iter().map(|(&rank, &time)| (rank, time)).max_by_key(|&(_, time)| time)
    }
}

#[derive(Clone, Copy)]
struct Who {
    rank: u32,
    host: u64,
}

#[derive(Default)]
struct Generation {
    arrivals: BTreeMap<(MeetingKey, u64), Who>,
    waits: Vec<(Who, Wait)>,
    len: usize,
}

#[derive(Default)]
pub struct Lateness {
    generation_len: usize,
    /// The newest is last.
    generations: [Generation; 3],
    pub by_site: HashMap<SiteKey, Late>,
    /// How long each rank has kept others waiting.
    pub by_rank: BTreeMap<u32, u64>,
}

impl Lateness {
    pub fn new(ranks: usize) -> Lateness {
        let generation_len = (ranks * RECORDS_PER_RANK).clamp(LEAST_GENERATION, MOST_GENERATION);
        Lateness { generation_len, ..Lateness::default() }
    }

    pub fn add(&mut self, Meetings { rank, host, arrivals, waits }: Meetings) {
        let ([.., newest], who) = (&mut self.generations, Who { rank, host });
        newest.len += arrivals.len() + waits.iter().map(|wait| wait.meetings.len()).sum::<usize>();
        newest.arrivals.extend(arrivals.into_iter().map(|Arrival { meeting, time }| ((meeting, time), who)));
        newest.waits.extend(waits.into_iter().map(|wait| (who, wait)));
        if newest.len >= self.generation_len {
            self.age();
        }
    }

    /// Call it once all records have come.
    pub fn finish(&mut self) {
        (0..2).for_each(|_| self.age());
    }

    fn age(&mut self) {
        for (waiter, wait) in mem::take(&mut self.generations[1].waits) {
            if let Some((time, rank)) = self.last_to_come(waiter, &wait) {
                let late = time.min(wait.end) - wait.start;
                self.by_site.entry(wait.site).or_default().add(rank, late);
                let sum = self.by_rank.entry(rank).or_default();
                *sum = sum.saturating_add(late);
            }
        }
        self.generations[0] = Generation::default();
        self.generations.rotate_left(1);
    }

    /// Whoever came after the wait's end was not waited for, as by a broadcast or a short send.
    fn last_to_come(&self, waiter: Who, Wait { start, end, meetings, .. }: &Wait) -> Option<(u64, u32)> {
        let error = CLOCK_ERROR.min(end.checked_sub(*start)? / 4);
        let latest = |generation: &Generation, meeting: MeetingKey| {
            let during = generation.arrivals.range((meeting, *start)..=(meeting, end.saturating_add(error)));
            let is_in_time = |time, who: &Who| time <= *end || meeting.is_needed() && who.host != waiter.host;
            let mut others = during.rev().filter(|(_, who)| who.rank != waiter.rank);
            others.find(|((_, time), who)| is_in_time(*time, who)).map(|((_, time), who)| (*time, who.rank))
        };
        let all = self.generations.iter().flat_map(|it| meetings.iter().map(move |&meeting| (it, meeting)));
        all.filter_map(|(generation, meeting)| latest(generation, meeting)).max()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arrival(rank: u32, host: u64, number: u64, time: u64) -> Meetings {
        let arrivals = vec![Arrival { meeting: MeetingKey::new(number, true), time }];
        Meetings { rank, host, arrivals, waits: Vec::new() }
    }

    fn wait(number: u64, start: u64, end: u64) -> Meetings {
        let waits = vec![Wait { site: 7, start, end, meetings: vec![MeetingKey::new(number, true)] }];
        Meetings { waits, ..Meetings::default() }
    }

    fn blame(records: impl IntoIterator<Item = Meetings>) -> Vec<(u32, u64)> {
        let mut lateness = Lateness::new(5);
        for meetings in records {
            lateness.add(meetings);
            assert!(
                lateness.generations.iter().all(|it| it.arrivals.len() + it.waits.len() <= LEAST_GENERATION)
            );
        }
        lateness.finish();
        lateness.by_rank.into_iter().collect()
    }

    #[test]
    fn the_last_rank_to_come_before_the_end_is_to_blame() {
        let arrivals = [(1, 50), (2, 300), (3, 700), (4, 1001)].map(|(rank, time)| arrival(rank, 0, 1, time));
        assert_eq!(blame(arrivals.into_iter().chain([wait(1, 100, 1000)])), [(3, 600)]);
        assert_eq!(blame([arrival(1, 0, 1, 50), wait(1, 100, 1000)]), []);
        // Another host's clock may be a little ahead.
        assert_eq!(blame([wait(1, 100, 1000), arrival(4, 9, 1, 1001)]), [(4, 900)]);
    }

    #[test]
    fn a_long_job_loses_no_wait_whichever_side_is_heard_first() {
        let (count, lead) = (4 * LEAST_GENERATION as u64, 5000);
        let early = (0..lead).map(|number| wait(number, 10, 20));
        let rest = (0..count).flat_map(|number| [arrival(1, 0, number, 13), wait(number + lead, 10, 20)]);
        assert_eq!(blame(early.chain(rest)), [(1, 3 * count)]);
    }
}
