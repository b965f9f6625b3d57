//! One round: the patterns go to the aggregators, and then the data moves.
//!
//! Messages between two ranks are matched by their order. So both ends take the hop to a relay apart from
//! the hop to an aggregator, and go through the domains of a hop in ascending order.

use std::iter::empty;
use std::ops::Range;

use rankwire_datatype::Buffer;

use super::pattern::Pattern;
use super::plan::Domains;
use super::routes::Routes;
use super::window::Window;
use crate::Result;
use crate::coll::Team;
use crate::file::Direction;
use crate::file::memory::Parcel;
use crate::scratch::Scratch;

/// Our bytes in one aggregator's window, and the part of our buffer that they are.
pub struct Share {
    pub pattern: Pattern,
    pub part: Range<usize>,
}

/// Our clique's shares of one window, one after another.
struct Relayed {
    aggregator: usize,
    pattern: Pattern,
    data: Scratch,
    /// Each member's part of the data.
    parts: Vec<(usize, Range<usize>)>,
}

impl Relayed {
    fn new(aggregator: usize, shares: &[(usize, Pattern)]) -> Relayed {
        let (mut parts, mut end) = (Vec::new(), 0);
        for (rank, pattern) in shares {
            let start = end;
            end += pattern.bytes();
            parts.push((*rank, start..end));
        }
        let pattern = Pattern::join(shares.iter().map(|(_, pattern)| pattern));
        Relayed { aggregator, pattern, data: Scratch::new(end), parts }
    }

    fn messages(&self) -> impl Iterator<Item = (usize, Buffer)> {
        self.parts.iter().map(|(rank, part)| (*rank, self.data.part(part.clone())))
    }
}

/// Messages that both ends know to be empty are left out.
fn filled(messages: impl Iterator<Item = (usize, Buffer)>) -> std::vec::IntoIter<(usize, Buffer)> {
    messages.filter(|(_, buffer)| !buffer.is_empty()).collect::<Vec<_>>().into_iter()
}

/// Sends each pattern to its rank, and returns one from each of the sources.
async fn trade(
    team: &Team<'_>,
    ours: &[(usize, &Pattern)],
    sources: &[usize],
) -> Result<Vec<(usize, Pattern)>> {
    let our_lengths =
        Scratch::from(Vec::from_iter(ours.iter().map(|(_, pattern)| pattern.words().len() as u64)));
    let lengths = Scratch::from(vec![0u64; sources.len()]);
    let destinations = Vec::from_iter(ours.iter().map(|&(to, _)| to));
    let one_each = |ranks: &[usize], words: &Scratch<u64>| {
        filled(ranks.iter().enumerate().map(|(index, &rank)| (rank, words.part(index..index + 1))))
    };
    team.all_at_once(one_each(&destinations, &our_lengths), one_each(sources, &lengths)).await;
    team.result()?;

    let outgoing = Vec::from_iter(ours.iter().map(|(_, pattern)| Scratch::from(pattern.words().to_vec())));
    let incoming =
        Vec::from_iter(lengths.into_vec().into_iter().map(|len| Scratch::from(vec![0; len as usize])));
    let whole = |ranks: &[usize], lists: &[Scratch<u64>]| {
        filled(ranks.iter().copied().zip(lists.iter().map(Scratch::buffer)))
    };
    team.all_at_once(whole(&destinations, &outgoing), whole(sources, &incoming)).await;
    team.result()?;
    Ok(sources.iter().copied().zip(incoming.into_iter().map(|words| words.into_vec().into())).collect())
}

/// The shares that a rank has, relays and aggregates.
pub struct Round {
    /// Our own, by domain.
    shares: Vec<Share>,
    relayed: Vec<Relayed>,
    /// What our clients have in our window.
    asked: Vec<(usize, Pattern)>,
}

impl Round {
    pub async fn announce(
        team: &Team<'_>,
        domains: &Domains,
        routes: &Routes,
        shares: Vec<Share>,
    ) -> Result<Round> {
        let duties = Vec::from_iter(routes.far.iter().filter(|&&(_, relay)| relay == team.rank()));
        let to_relays =
            Vec::from_iter(routes.far.iter().map(|&(domain, relay)| (relay, &shares[domain].pattern)));
        let heard = trade(team, &to_relays, &routes.mates.repeat(duties.len())).await?;
        let relayed: Vec<_> = (duties.iter().zip(heard.chunks(routes.mates.len())))
            .map(|(&&(domain, _), shares)| Relayed::new(domains.aggregator(domain), shares))
            .collect();

        let to_aggregators: Vec<_> = (routes.near.iter())
            .map(|&domain| (domains.aggregator(domain), &shares[domain].pattern))
            .chain(relayed.iter().map(|it| (it.aggregator, &it.pattern)))
            .collect();
        let mut asked = trade(team, &to_aggregators, &routes.clients).await?;
        asked.retain(|(_, pattern)| !pattern.is_empty());
        Ok(Round { shares, relayed, asked })
    }

    /// Returns our outcome as an aggregator. All our transfers with aggregators start before we aggregate, so no two
    /// of those wait for each other.
    pub async fn run(
        self,
        team: &Team<'_>,
        (domains, routes): (&Domains, &Routes),
        (direction, buffer): (Direction, &Buffer),
        window: &mut Window<'_>,
    ) -> Result {
        let parcels =
            Vec::from_iter(self.shares.into_iter().map(|share| Parcel::new(buffer, share.part, direction)));
        let ours = |domain: usize| parcels[domain].message.clone();
        let with_relays = filled(routes.far.iter().map(|&(domain, relay)| (relay, ours(domain))));
        let with_mates = filled(self.relayed.iter().flat_map(Relayed::messages));
        let with_aggregators = filled(
            (routes.near.iter().map(|&domain| (domains.aggregator(domain), ours(domain))))
                .chain(self.relayed.iter().map(|it| (it.aggregator, it.data.buffer()))),
        );
        if direction == Direction::Write {
            team.all_at_once(with_relays, with_mates).await;
            let sends = team.all_at_once(with_aggregators, empty());
            let outcome = window.collect(team, &self.asked).await;
            sends.await;
            return outcome;
        }
        let receives = team.all_at_once(empty(), with_aggregators);
        let outcome = window.serve(team, &self.asked).await;
        receives.await;
        team.all_at_once(with_mates, with_relays).await;
        parcels.into_iter().for_each(|parcel| parcel.unpack(buffer));
        outcome
    }
}
