//! Virtual topologies. Ranks are never reordered.

mod cartesian;
mod dims;
mod graph;

pub use cartesian::{Cartesian, Dimension};
pub use dims::balance_dimensions;
pub use graph::{DistGraph, Edge, Graph};

use crate::{Comm, Result, error};

pub enum Topology {
    Cartesian(Cartesian),
    Graph(Graph),
    DistGraph(DistGraph),
}

/// Whom a neighbourhood collective talks to. `None` lies beyond the edge of a grid.
pub struct Neighbors {
    pub sources: Vec<Option<usize>>,
    pub destinations: Vec<Option<usize>>,
    /// Then they come in pairs: down and up each dimension.
    pub is_cartesian: bool,
}

impl Comm {
    pub fn neighbors(&self) -> Result<Neighbors> {
        let both = |ranks: Vec<_>, is_cartesian| Neighbors {
            sources: ranks.clone(),
            destinations: ranks,
            is_cartesian,
        };
        let ranks = |edges: &[Edge]| edges.iter().map(|edge| Some(edge.rank)).collect();
        Ok(match self.topology.as_deref().ok_or_else(|| error!(Topology, "comm has no topology"))? {
            Topology::Cartesian(grid) => {
                let sides = |axis| [-1, 1].map(|step| grid.shifted(self.rank(), axis, step));
                both((0..grid.dimensions.len()).flat_map(sides).collect(), true)
            }
            Topology::Graph(graph) => {
                both(graph.neighbors(self.rank()).iter().copied().map(Some).collect(), false)
            }
            Topology::DistGraph(graph) => Neighbors {
                sources: ranks(&graph.sources),
                destinations: ranks(&graph.destinations),
                is_cartesian: false,
            },
        })
    }

    pub fn cartesian(&self) -> Result<&Cartesian> {
        match self.topology.as_deref() {
            Some(Topology::Cartesian(grid)) => Ok(grid),
            _ => Err(error!(Topology, "comm has no Cartesian topology")),
        }
    }

    pub fn graph(&self) -> Result<&Graph> {
        match self.topology.as_deref() {
            Some(Topology::Graph(graph)) => Ok(graph),
            _ => Err(error!(Topology, "comm has no graph topology")),
        }
    }

    pub fn dist_graph(&self) -> Result<&DistGraph> {
        match self.topology.as_deref() {
            Some(Topology::DistGraph(graph)) => Ok(graph),
            _ => Err(error!(Topology, "comm has no distributed graph topology")),
        }
    }

    /// A communicator of our first `size` ranks.
    pub fn with_topology(&self, size: usize, topology: Topology) -> Result<Option<std::sync::Arc<Comm>>> {
        self.create_with_topology(self.group().peers().take(size).collect(), Some(topology))
    }
}
