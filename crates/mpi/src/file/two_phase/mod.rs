//! Collective reads and writes, for ranks whose data is interleaved in the file.
//!
//! The bytes that the call touches are divided into a domain for each aggregator. In each round, an
//! aggregator handles one window of its domain: the ranks tell it which bytes of that are theirs,
//! the data moves in messages, and it reads or writes the window in as few calls as it can.

mod coverage;
mod pattern;
mod plan;
mod window;

use std::ops::Range;

use pattern::Pattern;
use plan::Domains;
pub use plan::plan;
use rankwire_datatype::Buffer;
use window::Window;

use super::Direction;
use super::memory::Parcel;
use super::storage::Storage;
use super::view::Span;
use crate::Result;
use crate::coll::{Team, agree_in};

/// Moves the span to or from the start of the buffer. Returns its length, unless a read meets the end.
/// All ranks get an error if any aggregator has one.
pub async fn transfer(
    team: &Team<'_>,
    storage: &Storage,
    domains: &Domains,
    direction: Direction,
    mut span: Span<'_>,
    buffer: &Buffer,
) -> Result<usize> {
    let mut outcome = Ok(());
    if direction == Direction::Read {
        // Each rank has seen its own writes, so the greatest size takes in all of them.
        let size = storage.size().inspect_err(|error| outcome = Err(error.clone()));
        span = span.take_before(team.greatest(size.unwrap_or(0)).await);
    }
    let stream = span.stream.clone();
    let mut left: Vec<Span> =
        (0..domains.count).map(|index| span.take_before(domains.start(index + 1))).collect();
    let mut window = Window::new(storage, domains.window);

    while let Some(depth) = next_depth(team, domains, &left).await? {
        let (mut patterns, mut shares) = (vec![Vec::new(); team.size()], Vec::new());
        for (index, left) in left.iter_mut().enumerate() {
            let (aggregator, origin) = (domains.aggregator(index), domains.start(index) + depth);
            let share = left.take_before(origin + domains.window as u64);
            if !share.stream.is_empty() {
                patterns[aggregator] = Pattern::describe(share.runs(), origin).into();
                shares.push((aggregator, share.stream.start - stream.start..share.stream.end - stream.start));
            }
        }
        let asked = team.alltoall_words(patterns).await;
        team.result()?;
        let asked: Vec<(usize, Pattern)> = asked
            .into_iter()
            .map(Pattern::from)
            .enumerate()
            .filter(|(_, pattern)| !pattern.is_empty())
            .collect();
        let origin = domains.start_for(team.rank()) + depth;
        let done = match direction {
            Direction::Read => read_round(team, buffer, shares, window.serve(team, origin, &asked)).await,
            Direction::Write => write_round(team, buffer, shares, window.collect(team, origin, &asked)).await,
        };
        outcome = outcome.and(done);
    }
    agree_in(team, outcome).await.map(|()| stream.len())
}

/// How far into its domain each window of the next round starts. Rounds without data are skipped.
async fn next_depth(team: &Team<'_>, domains: &Domains, left: &[Span<'_>]) -> Result<Option<u64>> {
    let depth = |(index, span): (usize, &Span)| Some(span.hull()?.start - domains.start(index));
    let ours = left.iter().enumerate().filter_map(depth).min().unwrap_or(u64::MAX);
    let least = !team.greatest(!ours).await;
    team.result()?;
    Ok((least != u64::MAX).then(|| least - least % domains.window as u64))
}

/// An aggregator, and the part of our buffer that lies in its window.
type Share = (usize, Range<usize>);

// In both rounds, all our transfers start before we aggregate. So no two aggregators wait for each other.

async fn write_round(
    team: &Team<'_>,
    buffer: &Buffer,
    shares: Vec<Share>,
    aggregate: impl Future<Output = Result>,
) -> Result {
    let parcels: Vec<_> = shares.into_iter().map(|(to, part)| (to, Parcel::to_send(buffer, part))).collect();
    let sends = team.all_at_once(parcels.iter().map(message), std::iter::empty());
    let result = aggregate.await;
    sends.await;
    result
}

async fn read_round(
    team: &Team<'_>,
    buffer: &Buffer,
    shares: Vec<Share>,
    aggregate: impl Future<Output = Result>,
) -> Result {
    let parcels: Vec<_> =
        shares.into_iter().map(|(from, part)| (from, Parcel::to_receive(buffer, part))).collect();
    let receives = team.all_at_once(std::iter::empty(), parcels.iter().map(message));
    let result = aggregate.await;
    receives.await;
    parcels.into_iter().for_each(|(_, parcel)| parcel.unpack(buffer));
    result
}

fn message((peer, parcel): &(usize, Parcel)) -> (usize, Buffer) {
    (*peer, parcel.message.clone())
}
