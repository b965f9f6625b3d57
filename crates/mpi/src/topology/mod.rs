//! Virtual topologies.

mod cartesian;
mod dims;
mod graph;
pub(crate) mod reorder;

pub use cartesian::{Cartesian, Dimension};
pub use dims::balance_dimensions;
pub use graph::{DistGraph, Edge, Graph};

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

impl Topology {
    pub fn neighbors(&self, rank: usize) -> Neighbors {
        let both = |ranks: Vec<_>, is_cartesian| Neighbors {
            sources: ranks.clone(),
            destinations: ranks,
            is_cartesian,
        };
        let ranks = |edges: &[Edge]| edges.iter().map(|edge| Some(edge.rank)).collect();
        match self {
            Topology::Cartesian(grid) => {
                let sides = |axis| [-1, 1].map(|step| grid.shifted(rank, axis, step));
                both((0..grid.dimensions.len()).flat_map(sides).collect(), true)
            }
            Topology::Graph(graph) => both(graph.neighbors(rank).iter().copied().map(Some).collect(), false),
            Topology::DistGraph(graph) => Neighbors {
                sources: ranks(&graph.sources),
                destinations: ranks(&graph.destinations),
                is_cartesian: false,
            },
        }
    }
}
