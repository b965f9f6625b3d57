//! Reads lists of transports and of cliques.

use std::ops::RangeInclusive;

const TRANSPORTS: [&str; 3] = ["shm", "tcp", "fabric"];

pub(crate) fn are_transports(text: &str) -> bool {
    text.split(',').all(|name| TRANSPORTS.contains(&name.trim()))
}

/// Ranges of ranks in ascending order, each with the number of its clique.
pub(crate) type Cliques = Vec<(RangeInclusive<usize>, usize)>;

/// Reads `(0..3)(4,5)`, or `*`.
pub(crate) fn parse_cliques(text: &str) -> Option<Cliques> {
    if text == "*" {
        return Some(vec![(0..=usize::MAX, 0)]);
    }
    let mut cliques = Cliques::new();
    for (number, group) in text.strip_suffix(')')?.split(')').enumerate() {
        for item in group.trim_start_matches([' ', ',']).strip_prefix('(')?.split(',') {
            let (first, last) = item.split_once("..").unwrap_or((item, item));
            cliques.push((first.trim().parse().ok()?..=last.trim().parse().ok()?, number));
        }
    }
    cliques.sort_by_key(|(ranks, _)| *ranks.start());
    let are_apart = cliques.windows(2).all(|pair| pair[0].0.end() < pair[1].0.start());
    (are_apart && cliques.iter().all(|(ranks, _)| !ranks.is_empty())).then_some(cliques)
}
