//! Collective reads and writes, for ranks whose data is interleaved in the file.
//!
//! The bytes that the call touches are divided into a domain for each aggregator. In each round, an
//! aggregator handles one window of its domain: the ranks tell it which bytes of that are theirs,
//! the data moves in messages, and it reads or writes the window in as few calls as it can.
//! Patterns and data cross the network once for each clique and aggregator: see [`routes`].

mod coverage;
mod pattern;
mod plan;
mod round;
mod routes;
mod window;

use pattern::Pattern;
use plan::Domains;
pub use plan::plan;
use rankwire_datatype::Buffer;
use round::{Round, Share};
use routes::Routes;
use window::Window;

use super::Direction;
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
    let (routes, mut window) = (Routes::new(team.comm, domains), Window::new(storage, domains.window));

    while let Some(depth) = next_depth(team, domains, &left).await? {
        let share = |(index, left): (usize, &mut Span)| {
            let origin = domains.start(index) + depth;
            let share = left.take_before(origin + domains.window as u64);
            let part = share.stream.start - stream.start..share.stream.end - stream.start;
            Share { pattern: Pattern::describe(share.runs(), origin), part }
        };
        let shares = left.iter_mut().enumerate().map(share).collect();
        let round = Round::announce(team, domains, &routes, shares).await?;
        window.origin = domains.of(team.rank()).map_or(0, |index| domains.start(index) + depth);
        outcome = outcome.and(round.run(team, (domains, &routes), (direction, buffer), &mut window).await);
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
