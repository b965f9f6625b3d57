//! Graphs: whole at every rank, or distributed.

use crate::{Result, ensure};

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
