//! Making communicators. Each function is collective.

mod inter;
mod intra;
mod topologies;

pub(crate) use inter::{Bridge, link};
pub use inter::{create_inter, inter_from_groups};
pub(crate) use intra::fragile_dup;
pub use intra::{create, create_group, dup, from_group, merge, split, split_within_job, start_dup};
pub use topologies::{distribute_graph, rank_in_topology, subgrid, with_topology};
