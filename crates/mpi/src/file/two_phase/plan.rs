//! Deciding whether ranks exchange their data, and who aggregates which bytes.

use std::ops::Range;

use rankwire_tuning::fixed::file::ALIGNMENT;

use crate::coll::Team;
use crate::file::hints::Hints;
use crate::file::storage::Storage;
use crate::file::view::Span;
use crate::file::{Direction, independent};
use crate::{Result, ensure};

// What a rank says about its part.
const WRITES: u64 = 1 << 0;
const HAS_MORE: u64 = 1 << 1;
const WANTS_EXCHANGE: u64 = 1 << 2;
const STAYS_ALONE: u64 = 1 << 3;

pub struct Plan {
    /// `None` if each rank does its own part.
    pub domains: Option<Domains>,
    /// Whether no rank has another piece.
    pub is_last: bool,
}

/// Equal parts of the file, one after another.
pub struct Domains {
    first: u64,
    len: u64,
    pub count: usize,
    pub window: usize,
    ranks: usize,
}

impl Domains {
    fn new(hull: Range<u64>, aggregators: u64, window: u64, ranks: usize) -> Domains {
        let alignment = window.min(ALIGNMENT as u64);
        let first = hull.start - hull.start % alignment;
        let len = (hull.end - first).div_ceil(aggregators).next_multiple_of(alignment);
        let count = (hull.end - first).div_ceil(len) as usize;
        Domains { first, len, count, window: window.min(len) as usize, ranks }
    }

    pub fn start(&self, index: usize) -> u64 {
        self.first + index as u64 * self.len
    }

    /// They are spread evenly over the ranks, and so over the hosts.
    pub fn aggregator(&self, index: usize) -> usize {
        index * self.ranks / self.count
    }

    /// The domain that this rank aggregates.
    pub fn of(&self, rank: usize) -> Option<usize> {
        Some((rank * self.count).div_ceil(self.ranks)).filter(|&index| self.aggregator(index) == rank)
    }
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
        | flag(STAYS_ALONE, !hints.may_exchange || !span.is_ascending());
    // Four words make a tiny message.
    let sizes = (hints.aggregators as u64) << 32 | hints.window as u64;
    let all = team.allgather_words([flags, start, end, sizes]).await;
    team.result()?;

    let any = |flag: u64| all.iter().any(|entry| entry[0] & flag != 0);
    let is_unanimous = all.iter().all(|entry| (entry[0] ^ flags) & WRITES == 0);
    ensure!(is_unanimous, NotSame, "some ranks are in a collective read, and others in a collective write");
    let domains = (any(WANTS_EXCHANGE) && !any(STAYS_ALONE)).then(|| {
        let hull = interleaved(all.iter().map(|entry| entry[1]..entry[2]))?;
        let [.., sizes] = all[0];
        Some(Domains::new(hull, sizes >> 32, sizes & u64::from(u32::MAX), team.size()))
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
