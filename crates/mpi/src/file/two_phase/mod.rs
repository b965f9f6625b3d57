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
    let mut left = domains.divide(span);
    let (routes, mut window) = (Routes::new(team.comm, domains), Window::new(storage, domains.window));

    while let Some(number) = next_round(team, domains, &left).await? {
        let share = |index: usize| {
            let (origin, parts) = (domains.origin(index, number), left.len());
            let share = left[index % parts].take_before(origin + domains.window as u64);
            let part = share.stream.start - stream.start..share.stream.end - stream.start;
            Share { pattern: Pattern::describe(share.runs(), origin), part }
        };
        let shares = (0..domains.count).map(share).collect();
        let round = Round::announce(team, domains, &routes, shares).await?;
        window.origin = domains.of(team.rank()).map_or(0, |index| domains.origin(index, number));
        outcome = outcome.and(round.run(team, (domains, &routes), (direction, buffer), &mut window).await);
    }
    agree_in(team, outcome).await.map(|()| stream.len())
}

/// The number of the next round. Those without data are skipped.
async fn next_round(team: &Team<'_>, domains: &Domains, left: &[Span<'_>]) -> Result<Option<u64>> {
    let round = |(part, span): (usize, &Span)| Some(domains.round_of(part, span.hull()?.start));
    let ours = left.iter().enumerate().filter_map(round).min().unwrap_or(u64::MAX);
    let least = !team.greatest(!ours).await;
    team.result()?;
    Ok((least != u64::MAX).then_some(least))
}
