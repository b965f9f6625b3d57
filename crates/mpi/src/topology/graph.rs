//! Graphs: whole at every rank, or distributed.

use crate::coll::{Call, Team};
use crate::{Comm, Result, ensure};

pub struct Graph {
    /// Where each node's edges end.
    pub index: Vec<usize>,
    pub edges: Vec<usize>,
}

impl Graph {
    /// A graph that fits in that many ranks. `edges` has as many entries as the last of `index` says.
    pub fn new(index: Vec<usize>, edges: Vec<usize>, ranks: usize) -> Result<Graph> {
        let nodes = index.len();
        ensure!(nodes <= ranks, Arg, "nnodes is {nodes}, but the communicator has only {ranks} ranks");
        ensure!(index.is_sorted(), Arg, "index is {index:?}, but must not decrease");
        let farthest = edges.iter().max();
        ensure!(
            farthest < Some(&nodes),
            Arg,
            "edges holds {}, but nnodes is {nodes}",
            farthest.unwrap_or(&0)
        );
        Ok(Graph { index, edges })
    }

    pub fn neighbors(&self, node: usize) -> &[usize] {
        &self.edges[node.checked_sub(1).map_or(0, |previous| self.index[previous])..self.index[node]]
    }
}

#[derive(Clone, Copy)]
pub struct Edge {
    /// The other end.
    pub rank: usize,
    pub weight: usize,
}

pub struct DistGraph {
    pub sources: Vec<Edge>,
    pub destinations: Vec<Edge>,
    pub is_weighted: bool,
}

impl Comm {
    /// Tells both ends of each edge about it. An edge is given as its source and its destination.
    pub fn distribute_graph(&self, edges: &[(usize, Edge)], is_weighted: bool) -> Result<DistGraph> {
        const OUTGOING: u64 = 0;
        const INCOMING: u64 = 1;
        let mut lists = vec![Vec::new(); self.size()];
        for &(source, Edge { rank: destination, weight }) in edges {
            lists[source].extend([OUTGOING, destination as u64, weight as u64]);
            lists[destination].extend([INCOMING, source as u64, weight as u64]);
        }
        let team = Team::new(self, self.ticket(Call::Create));
        let news = self.lane.block_on(team.alltoall_words(lists)).concat();
        team.result()?;
        let ends = |direction| {
            let ours = news.as_chunks().0.iter().filter(|[kind, _, _]| *kind == direction);
            ours.map(|&[_, rank, weight]| Edge { rank: rank as usize, weight: weight as usize }).collect()
        };
        Ok(DistGraph { sources: ends(INCOMING), destinations: ends(OUTGOING), is_weighted })
    }
}
