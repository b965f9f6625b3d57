//! Giving a topology's nodes to ranks so that few of its edges cross between cliques.
//!
//! It is a recursive bisection: the nodes are put in a line along which neighbours stay close, and the line is cut where
//! half of the cliques are full. Every rank that runs it gets the same answer.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::Cartesian;

/// Its two nodes, and its weight.
pub type Link = (usize, usize, usize);

/// The rank for each node. `cliques` are the ranks from zero to the number of nodes, in groups. They keep their order
/// unless another is better.
fn arrange(cliques: &[Vec<usize>], links: &[Link], line_up: &dyn Fn(&mut [usize])) -> Vec<usize> {
    fn bisect(cliques: &[Vec<usize>], nodes: &mut [usize], line_up: &dyn Fn(&mut [usize])) {
        if cliques.len() < 2 {
            return nodes.sort_unstable();
        }
        line_up(nodes);
        let (first, second) = cliques.split_at(cliques.len() / 2);
        let (left, right) = nodes.split_at_mut(first.iter().map(Vec::len).sum());
        bisect(first, left, line_up);
        bisect(second, right, line_up);
    }
    let unchanged = Vec::from_iter(0..cliques.iter().map(Vec::len).sum());
    let (mut nodes, mut ranks) = (unchanged.clone(), unchanged.clone());
    bisect(cliques, &mut nodes, line_up);
    nodes.into_iter().zip(cliques.iter().flatten()).for_each(|(node, &rank)| ranks[node] = rank);
    if crossing(cliques, links, &ranks) < crossing(cliques, links, &unchanged) { ranks } else { unchanged }
}

/// The weight of the links between cliques.
fn crossing(cliques: &[Vec<usize>], links: &[Link], ranks: &[usize]) -> usize {
    let mut clique_of = vec![0; ranks.len()];
    for (clique, members) in cliques.iter().enumerate() {
        members.iter().for_each(|&rank| clique_of[rank] = clique);
    }
    let crosses = |(from, to, _): &&Link| clique_of[ranks[*from]] != clique_of[ranks[*to]];
    links.iter().filter(crosses).map(|&(_, _, weight)| weight).sum()
}

fn links_of(grid: &Cartesian) -> Vec<Link> {
    let along = |axis| (0..grid.size()).filter_map(move |node| Some((node, grid.shifted(node, axis, 1)?, 1)));
    (0..grid.dimensions.len()).flat_map(along).collect()
}

/// A part of a grid is cut across its longest side.
pub fn of_grid(cliques: &[Vec<usize>], grid: &Cartesian) -> Vec<usize> {
    arrange(cliques, &links_of(grid), &|nodes| {
        let extent = |axis: &usize| {
            let places = || nodes.iter().map(|&node| grid.coordinate(node, *axis));
            places().max().zip(places().min()).map(|(last, first)| last - first)
        };
        if let Some(axis) = (0..grid.dimensions.len()).rev().max_by_key(extent) {
            nodes.sort_by_cached_key(|&node| (grid.coordinate(node, axis), node));
        }
    })
}

/// A part of a graph grows from its loosest node, always by the one that is most strongly tied to it.
pub fn of_graph(cliques: &[Vec<usize>], links: &[Link]) -> Vec<usize> {
    let mut neighbors = vec![Vec::new(); cliques.iter().map(Vec::len).sum()];
    for &(from, to, weight) in links.iter().filter(|(from, to, _)| from != to) {
        neighbors[from].push((to, weight as i64));
        neighbors[to].push((from, weight as i64));
    }
    arrange(cliques, links, &|nodes| {
        // For the nodes that are not yet in the line: their ties to it, less their ties to each other.
        let mut gains: HashMap<usize, i64> = nodes.iter().map(|&node| (node, 0)).collect();
        for &node in nodes.iter() {
            let ties = neighbors[node].iter().filter(|(other, _)| gains.contains_key(other));
            gains.insert(node, -ties.map(|(_, weight)| weight).sum::<i64>());
        }
        // Those that the line touches come first.
        let mut candidates =
            BinaryHeap::from_iter(gains.iter().map(|(&node, &gain)| (false, gain, Reverse(node))));
        let mut places = nodes.iter_mut();
        while let Some((_, _, Reverse(node))) = candidates.pop() {
            let Some(place) = gains.remove(&node).and_then(|_| places.next()) else { continue };
            *place = node;
            for &(other, weight) in &neighbors[node] {
                if let Some(gain) = gains.get_mut(&other) {
                    *gain += 2 * weight;
                    candidates.push((true, *gain, Reverse(other)));
                }
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(sizes: &[usize]) -> Vec<Vec<usize>> {
        let mut ranks = 0..;
        sizes.iter().map(|&size| ranks.by_ref().take(size).collect()).collect()
    }

    fn checked_crossing(cliques: &[Vec<usize>], links: &[Link], mut ranks: Vec<usize>) -> usize {
        let weight = crossing(cliques, links, &ranks);
        ranks.sort_unstable();
        assert!(ranks.into_iter().eq(0..cliques.concat().len()));
        weight
    }

    #[test]
    fn a_grid_falls_into_blocks() {
        for (dims, sizes, fewest) in [
            (&[8, 8][..], &[16; 4][..], 16),
            (&[16, 16], &[16; 16], 96),
            (&[4, 4, 6], &[24; 4], 40),
            (&[2, 10], &[8, 8, 4], 4),
            (&[12], &[4; 3], 2),
            (&[], &[1], 0),
        ] {
            let (grid, cliques) = (Cartesian::new(dims, &[false; 3], 256).unwrap(), hosts(sizes));
            assert_eq!(
                checked_crossing(&cliques, &links_of(&grid), of_grid(&cliques, &grid)),
                fewest,
                "{dims:?}"
            );
        }
    }

    #[test]
    fn a_graph_keeps_its_heavy_edges_on_a_host() {
        // A light ring, and heavy ties among every fourth node.
        let links = Vec::from_iter(
            (0..24).flat_map(|node| [(node, (node + 1) % 24, 1), (node, (node + 4) % 24, 50)]),
        );
        assert_eq!(checked_crossing(&hosts(&[6; 4]), &links, of_graph(&hosts(&[6; 4]), &links)), 24);
    }

    #[test]
    fn ranks_that_were_dealt_in_turn_get_their_neighbours_and_good_ones_stay() {
        let ring = Vec::from_iter((0..12).map(|node| (node, (node + 1) % 12, 1)));
        let dealt = Vec::from_iter((0..3).map(|host| Vec::from_iter((host..12).step_by(3))));
        assert_eq!(checked_crossing(&dealt, &ring, of_graph(&dealt, &ring)), 3);
        assert!(of_graph(&hosts(&[4; 3]), &ring).into_iter().eq(0..12));
    }
}
