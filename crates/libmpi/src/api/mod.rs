//! The declarations, a file for each topic. `rankwire_bindings` reads them, and says how.

// The names and the parameters are the standard's.
#![allow(non_snake_case, clippy::too_many_arguments)]

pub mod abi_queries;
pub mod attributes;
pub mod buffered;
pub mod collectives;
pub mod communicators;
pub mod completion;
pub mod environment;
pub mod errors;
pub mod extensions;
pub mod files;
pub mod graphs;
pub mod grids;
pub mod groups;
pub mod info;
pub mod neighbors;
pub mod packing;
pub mod partitioned;
pub mod point_to_point;
pub mod probes;
pub mod processes;
pub mod reductions;
pub mod requests;
pub mod sessions;
pub mod startup;
pub mod statuses;
pub mod tools;
pub mod type_constructors;
pub mod type_kinds;
pub mod types;
pub mod windows;
