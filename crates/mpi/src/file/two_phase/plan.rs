//! Deciding whether ranks exchange their data, and who aggregates which bytes.

use std::ops::Range;

use rankwire_tuning::fixed::file::ALIGNMENT;

use crate::coll::Team;
use crate::file::hints::Hints;
use crate::file::storage::Storage;
use crate::file::view::Span;
use crate::file::{Direction, independent};
use crate::{Comm, Result, ensure};

// What a rank says about its part.
const WRITES: u64 = 1 << 0;
const HAS_MORE: u64 = 1 << 1;
const WANTS_EXCHANGE: u64 = 1 << 2;
const STAYS_ALONE: u64 = 1 << 3;
const IS_STRIPED: u64 = 1 << 4;

/// No file system has shorter stripes, and a round for each would crawl.
const LEAST_STRIPE: u64 = 4096;

pub struct Plan {
    /// `None` if each rank does its own part.
    pub domains: Option<Domains>,
    /// Whether no rank has another piece.
    pub is_last: bool,
}

/// Equal parts of the file, one for each aggregator. Each is a run of bytes, or on a striped file every so-manieth stripe.
/// An aggregator then keeps to its own servers, and takes no lock from another.
pub struct Domains {
    first: u64,
    /// From the start of one to that of the next.
    len: u64,
    /// If they take turns: from one stripe of a domain to its next.
    period: Option<u64>,
    pub count: usize,
    pub window: usize,
    aggregators: Vec<u32>,
}

impl Domains {
    fn new(
        comm: &Comm,
        hull: Range<u64>,
        [aggregators, window, unit]: [u64; 3],
        is_striped: bool,
    ) -> Domains {
        let alignment =
            if is_striped || unit > ALIGNMENT as u64 { unit } else { window.min(ALIGNMENT as u64) };
        let first = hull.start - hull.start % alignment;
        // A window must not reach into another's stripe.
        let takes_turns = is_striped && (LEAST_STRIPE..=window).contains(&unit);
        let len = if takes_turns {
            unit
        } else {
            (hull.end - first).div_ceil(aggregators).next_multiple_of(alignment)
        };
        let count = (hull.end - first).div_ceil(len).min(aggregators);
        let (period, count) = (takes_turns.then_some(count * len), count as usize);
        Domains {
            first,
            len,
            period,
            count,
            window: window.min(len) as usize,
            aggregators: spread(comm, count),
        }
    }

    /// Where that domain's window starts in that round.
    pub fn origin(&self, index: usize, round: u64) -> u64 {
        self.first + index as u64 * self.len + round * self.period.unwrap_or(self.window as u64)
    }

    /// The span in parts that each meet the windows in ascending order: one for each domain, or one for all.
    pub fn divide<'a>(&self, mut span: Span<'a>) -> Vec<Span<'a>> {
        match self.period {
            Some(_) => vec![span],
            None => (1..=self.count).map(|next| span.take_before(self.origin(next, 0))).collect(),
        }
    }

    /// The round for that byte of that part.
    pub fn round_of(&self, part: usize, offset: u64) -> u64 {
        (offset - self.origin(part, 0)) / self.period.unwrap_or(self.window as u64)
    }

    pub fn aggregator(&self, index: usize) -> usize {
        self.aggregators[index] as usize
    }

    /// The domain that this rank aggregates.
    pub fn of(&self, rank: usize) -> Option<usize> {
        self.aggregators.iter().position(|&it| it as usize == rank)
    }
}

/// So many ranks, of which no host has two before each has one.
fn spread(comm: &Comm, count: usize) -> Vec<u32> {
    let Some(hierarchy) = comm.hierarchy() else {
        return (0..count).map(|index| (index * comm.size() / count) as u32).collect();
    };
    let turn = |member| hierarchy.cliques.groups().filter_map(move |ranks| ranks.get(member).copied());
    (0..hierarchy.largest).flat_map(turn).take(count).collect()
}

/// All ranks come to the same plan, from the first rank's sizes.
pub async fn plan(
    team: &Team<'_>,
    storage: &Storage,
    direction: Direction,
    span: &Span<'_>,
    has_more: bool,
    hints: Hints,
) -> Result<Plan> {
    let Range { start, end } = span.hull().unwrap_or_default();
    let flag = |flag: u64, is_set: bool| if is_set { flag } else { 0 };
    let has_holes = end.saturating_sub(start) > span.stream.len() as u64;
    let is_slow_alone = |grain| !independent::beats_exchange(storage, direction, grain, start..end);
    let flags = flag(WRITES, direction == Direction::Write)
        | flag(HAS_MORE, has_more)
        | flag(WANTS_EXCHANGE, has_holes && span.view.grain.is_some_and(is_slow_alone))
        | flag(STAYS_ALONE, !hints.may_exchange || !span.is_ascending())
        | flag(IS_STRIPED, hints.servers().is_some());
    // Four words make a tiny message.
    let sizes = (hints.aggregators() as u64) << 32 | hints.window() as u64;
    let all = team.allgather_words([(hints.unit() as u64) << 32 | flags, start, end, sizes]).await;
    team.result()?;

    let any = |flag: u64| all.iter().any(|entry| entry[0] & flag != 0);
    let is_unanimous = all.iter().all(|entry| (entry[0] ^ flags) & WRITES == 0);
    ensure!(is_unanimous, NotSame, "some ranks are in a collective read, and others in a collective write");
    let domains = (any(WANTS_EXCHANGE) && !any(STAYS_ALONE)).then(|| {
        let hull = interleaved(all.iter().map(|entry| entry[1]..entry[2]))?;
        let [flags, .., sizes] = all[0];
        Some(Domains::new(
            team.comm,
            hull,
            [sizes >> 32, sizes & u64::from(u32::MAX), flags >> 32],
            flags & IS_STRIPED != 0,
        ))
    });
    Ok(Plan { domains: domains.flatten(), is_last: !any(HAS_MORE) })
}

/// The hull of all these, if some overlap.
fn interleaved(hulls: impl Iterator<Item = Range<u64>>) -> Option<Range<u64>> {
    let mut hulls = Vec::from_iter(hulls.filter(|hull| !hull.is_empty()));
    hulls.sort_by_key(|hull| hull.start);
    let overlap = hulls.windows(2).any(|pair| pair[1].start < pair[0].end);
    overlap.then(|| hulls[0].start..hulls.iter().map(|hull| hull.end).fold(0, u64::max))
}
