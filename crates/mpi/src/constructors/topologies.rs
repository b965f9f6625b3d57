//! Making communicators that have a topology.

use std::sync::Arc;

use super::intra::create_with_topology;
use crate::coll::{Call, Team};
use crate::topology::{Cartesian, DistGraph, Edge, Topology, reorder};
use crate::{Comm, Result};

/// A communicator of our first `size` ranks. If it `may_reorder`, neighbours come to share a clique where they can.
pub fn with_topology(
    comm: &Comm,
    size: usize,
    topology: Topology,
    may_reorder: bool,
) -> Result<Option<Arc<Comm>>> {
    let may_reorder =
        may_reorder && (comm.coll_tuning.reorder_distributed || !matches!(topology, Topology::DistGraph(_)));
    let (ranks, topology) = match (cliques_to_fill(comm, size).filter(|_| may_reorder), topology) {
        (None, topology) => {
            return create_with_topology(comm, comm.group().peers().take(size).collect(), Some(topology));
        }
        (Some(cliques), Topology::DistGraph(graph)) => reorder_distributed(comm, &cliques, graph)?,
        (Some(cliques), topology) => (ranks_of_nodes(&cliques, &topology), topology),
    };
    create_with_topology(
        comm,
        ranks.into_iter().map(|rank| comm.group().peer(rank)).collect(),
        Some(topology),
    )
}

/// The rank that [`with_topology`] would give us if it may reorder, for a grid or a whole graph.
pub fn rank_in_topology(comm: &Comm, size: usize, topology: &Topology) -> Option<usize> {
    match cliques_to_fill(comm, size) {
        Some(cliques) => ranks_of_nodes(&cliques, topology).into_iter().position(|rank| rank == comm.rank()),
        None => Some(comm.rank()).filter(|&rank| rank < size),
    }
}

/// The first `size` ranks by clique, if their order can matter.
fn cliques_to_fill(comm: &Comm, size: usize) -> Option<Vec<Vec<usize>>> {
    let hierarchy = (comm.spans_cliques() && comm.coll_tuning.reorder).then(|| comm.hierarchy())??;
    let members =
        |ranks: &[u32]| Vec::from_iter(ranks.iter().map(|&rank| rank as usize).filter(|&rank| rank < size));
    Some(hierarchy.cliques.groups().map(members).filter(|members| !members.is_empty()).collect())
}

fn ranks_of_nodes(cliques: &[Vec<usize>], topology: &Topology) -> Vec<usize> {
    match topology {
        Topology::Cartesian(grid) => reorder::of_grid(cliques, grid),
        Topology::Graph(graph) => {
            let links = |from| graph.neighbors(from).iter().map(move |&to| (from, to, 1));
            reorder::of_graph(cliques, &Vec::from_iter((0..graph.index.len()).flat_map(links)))
        }
        Topology::DistGraph(_) => reorder::of_graph(cliques, &[]),
    }
}

/// Only rank 0 sees the whole graph. Each rank then hands its edges to the one that takes its number.
fn reorder_distributed(
    comm: &Comm,
    cliques: &[Vec<usize>],
    graph: DistGraph,
) -> Result<(Vec<usize>, Topology)> {
    let words =
        |edges: &[Edge]| Vec::from_iter(edges.iter().flat_map(|it| [it.rank as u64, it.weight as u64]));
    let edges = |words: &[u64]| {
        Vec::from_iter(
            words
                .as_chunks()
                .0
                .iter()
                .map(|&[rank, weight]| Edge { rank: rank as usize, weight: weight as usize }),
        )
    };
    let team = Team::new(comm, comm.next_call(Call::Topology));
    let send = |to: usize, list: Vec<u64>| {
        let mut lists = vec![Vec::new(); comm.size()];
        lists[to] = list;
        let arrived = comm.lane.block_on(team.alltoall_words(lists));
        team.result().map(|()| arrived)
    };
    let all = send(0, words(&graph.destinations))?;
    let links = all
        .iter()
        .enumerate()
        .flat_map(|(from, list)| edges(list).into_iter().map(move |it| (from, it.rank, it.weight)));
    let ranks =
        if comm.rank() == 0 { reorder::of_graph(cliques, &Vec::from_iter(links)) } else { Vec::new() };
    let ranks = comm.lane.block_on(team.bcast_words(ranks.into_iter().map(|rank| rank as u64).collect(), 0));
    team.result()?;
    let ranks = Vec::from_iter(ranks.into_iter().map(|rank| rank as usize));
    let sources = edges(&send(ranks[comm.rank()], words(&graph.sources))?.concat());
    let destinations = edges(&send(ranks[comm.rank()], words(&graph.destinations))?.concat());
    Ok((ranks, Topology::DistGraph(DistGraph { sources, destinations, ..graph })))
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
