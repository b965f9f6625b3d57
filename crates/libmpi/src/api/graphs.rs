//! Graph topologies.

use std::ops::Range;

use rankwire_mpi::topology::{DistGraph, Edge, Graph, Topology};
use rankwire_mpi::{Result, constructors, ensure};

use crate::abi;
use crate::roles::*;

fn graph(comm: &Comm, nnodes: Size, indx: Array<Size>, edges: Array<Size>) -> Result<Graph> {
    let index = indx.read(nnodes)?;
    let edges = edges.read(index.last().copied().unwrap_or(0))?;
    Graph::new(index, edges, comm.size())
}

pub fn MPI_Graph_create(
    comm_old: IntraComm,
    nnodes: Size,
    indx: Array<Size>,
    edges: Array<Size>,
    reorder: Flag,
    comm_graph: Out<Comm>,
) -> Result {
    let topology = Topology::Graph(graph(&comm_old, nnodes, indx, edges)?);
    comm_graph.derive(
        constructors::with_topology(&comm_old, nnodes, topology, reorder)?,
        &comm_old,
        &Hints::default(),
    )
}

pub fn MPI_Graph_map(
    comm: IntraComm,
    nnodes: Size,
    indx: Array<Size>,
    edges: Array<Size>,
    newrank: Out<Size>,
) -> Result {
    let topology = Topology::Graph(graph(&comm, nnodes, indx, edges)?);
    newrank.set_or_undefined(constructors::rank_in_topology(&comm, nnodes, &topology))
}

pub fn MPI_Graphdims_get(comm: Comm, nnodes: Out<Size>, nedges: Out<Size>) -> Result {
    nnodes.set(comm.graph()?.index.len())?;
    nedges.set(comm.graph()?.edges.len())
}

pub fn MPI_Graph_get(
    comm: Comm,
    maxindex: Size,
    maxedges: Size,
    indx: OutArray<Size>,
    edges: OutArray<Size>,
) -> Result {
    let graph = comm.graph()?;
    for (name, room, len) in
        [("maxindex", maxindex, graph.index.len()), ("maxedges", maxedges, graph.edges.len())]
    {
        ensure!(room >= len, Arg, "{name} is {room}, but the graph has {len}");
    }
    indx.write(maxindex, graph.index.iter().copied())?;
    edges.write(maxedges, graph.edges.iter().copied())
}

pub fn MPI_Graph_neighbors_count(comm: Comm, rank: Rank, nneighbors: Out<Size>) -> Result {
    nneighbors.set(comm.graph()?.neighbors(rank).len())
}

pub fn MPI_Graph_neighbors(comm: Comm, rank: Rank, maxneighbors: Size, neighbors: OutArray<Size>) -> Result {
    neighbors.write(maxneighbors, comm.graph()?.neighbors(rank).iter().copied())
}

fn is_given(weights: &Array<Size>) -> bool {
    weights.address().addr() != abi::unweighted()
}

fn read_edges(
    comm: &Comm,
    entries: Range<usize>,
    ranks: &Array<Int>,
    weights: &Array<Size>,
) -> Result<Vec<Edge>> {
    let edge = |entry| {
        let weight = if is_given(weights) { weights.get(entry)? } else { 1 };
        Ok(Edge { rank: rank(ranks.raw(entry)?, comm)?, weight })
    };
    entries.map(edge).collect()
}

pub fn MPI_Dist_graph_create_adjacent(
    comm_old: IntraComm,
    indegree: Size,
    sources: Array<Int>,
    sourceweights: Array<Size>,
    outdegree: Size,
    destinations: Array<Int>,
    destweights: Array<Size>,
    info: Hints,
    reorder: Flag,
    comm_dist_graph: Out<Comm>,
) -> Result {
    // A list without edges may come with anything.
    let lacks_weights = |degree, weights| degree > 0 && !is_given(weights);
    ensure!(
        is_given(&sourceweights) == is_given(&destweights)
            || !(lacks_weights(indegree, &sourceweights) || lacks_weights(outdegree, &destweights)),
        Topology,
        "only one of sourceweights and destweights is MPI_UNWEIGHTED"
    );
    let graph = DistGraph {
        sources: read_edges(&comm_old, 0..indegree, &sources, &sourceweights)?,
        destinations: read_edges(&comm_old, 0..outdegree, &destinations, &destweights)?,
        is_weighted: is_given(&sourceweights) && is_given(&destweights),
    };
    comm_dist_graph.derive(
        constructors::with_topology(&comm_old, comm_old.size(), Topology::DistGraph(graph), reorder)?,
        &comm_old,
        &info,
    )
}

pub fn MPI_Dist_graph_create(
    comm_old: IntraComm,
    n: Size,
    sources: Array<Int>,
    degrees: Array<Size>,
    destinations: Array<Int>,
    weights: Array<Size>,
    info: Hints,
    reorder: Flag,
    comm_dist_graph: Out<Comm>,
) -> Result {
    let mut edges = Vec::new();
    for entry in 0..n {
        let source = rank(sources.raw(entry)?, &comm_old)?;
        let its_edges =
            read_edges(&comm_old, edges.len()..edges.len() + degrees.get(entry)?, &destinations, &weights)?;
        edges.extend(its_edges.into_iter().map(|edge| (source, edge)));
    }
    let graph = constructors::distribute_graph(&comm_old, &edges, is_given(&weights))?;
    comm_dist_graph.derive(
        constructors::with_topology(&comm_old, comm_old.size(), Topology::DistGraph(graph), reorder)?,
        &comm_old,
        &info,
    )
}

pub fn MPI_Dist_graph_neighbors_count(
    comm: Comm,
    indegree: Out<Size>,
    outdegree: Out<Size>,
    weighted: Out<Flag>,
) -> Result {
    let graph = comm.dist_graph()?;
    indegree.set(graph.sources.len())?;
    outdegree.set(graph.destinations.len())?;
    weighted.set(graph.is_weighted)
}

pub fn MPI_Dist_graph_neighbors(
    comm: Comm,
    maxindegree: Size,
    sources: OutArray<Size>,
    sourceweights: OutArray<Size>,
    maxoutdegree: Size,
    destinations: OutArray<Size>,
    destweights: OutArray<Size>,
) -> Result {
    let graph = comm.dist_graph()?;
    let write = |edges: &[Edge], room, ranks: OutArray<Size>, weights: OutArray<Size>| {
        ranks.write(room, edges.iter().map(|edge| edge.rank))?;
        let wants_weights = graph.is_weighted && is_given(&weights);
        weights.write(if wants_weights { room } else { 0 }, edges.iter().map(|edge| edge.weight))
    };
    write(&graph.sources, maxindegree, sources, sourceweights)?;
    write(&graph.destinations, maxoutdegree, destinations, destweights)
}
