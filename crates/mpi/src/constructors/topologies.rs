//! Making communicators that have a topology.

use std::sync::Arc;

use super::intra::create_with_topology;
use crate::coll::{Call, Team};
use crate::topology::{Cartesian, DistGraph, Edge, Topology};
use crate::{Comm, Result};

/// A communicator of our first `size` ranks.
pub fn with_topology(comm: &Comm, size: usize, topology: Topology) -> Result<Option<Arc<Comm>>> {
    create_with_topology(comm, comm.group().peers().take(size).collect(), Some(topology))
}

/// The part of our grid that goes through this rank along the dimensions to `keep`.
pub fn subgrid(comm: &Comm, keep: &[bool]) -> Result<Option<Arc<Comm>>> {
    let grid = comm.cartesian()?;
    let dropped: Vec<usize> = (0..keep.len()).filter(|&axis| !keep[axis]).collect();
    let is_ours = |&rank: &usize| {
        dropped.iter().all(|&axis| grid.coordinate(rank, axis) == grid.coordinate(comm.rank(), axis))
    };
    let group = (0..comm.size()).filter(is_ours).map(|rank| comm.group().peer(rank)).collect();
    let dimensions =
        grid.dimensions.iter().zip(keep).filter_map(|(&dimension, keep)| keep.then_some(dimension));
    create_with_topology(
        comm,
        group,
        Some(Topology::Cartesian(Cartesian { dimensions: dimensions.collect() })),
    )
}

/// Tells both ends of each edge about it. An edge is given as its source and its destination.
pub fn distribute_graph(comm: &Comm, edges: &[(usize, Edge)], is_weighted: bool) -> Result<DistGraph> {
    const OUTGOING: u64 = 0;
    const INCOMING: u64 = 1;
    let mut lists = vec![Vec::new(); comm.size()];
    for &(source, Edge { rank: destination, weight }) in edges {
        lists[source].extend([OUTGOING, destination as u64, weight as u64]);
        lists[destination].extend([INCOMING, source as u64, weight as u64]);
    }
    let team = Team::new(comm, comm.next_call(Call::Create));
    let news = comm.lane.block_on(team.alltoall_words(lists)).concat();
    team.result()?;
    let ends = |direction| {
        let ours = news.as_chunks().0.iter().filter(|[kind, _, _]| *kind == direction);
        ours.map(|&[_, rank, weight]| Edge { rank: rank as usize, weight: weight as usize }).collect()
    };
    Ok(DistGraph { sources: ends(INCOMING), destinations: ends(OUTGOING), is_weighted })
}
