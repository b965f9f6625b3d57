//! The plan of each collective, and its algorithms over messages.

pub(super) mod allgather;
pub(super) mod allreduce;
pub(super) mod alltoall;
pub(super) mod barrier;
pub(super) mod bcast;
mod binomial;
mod capsules;
mod columns;
pub(super) mod gather;
mod halving;
pub(super) mod neighbor;
mod partials;
mod phases;
pub(super) mod reduce;
pub(super) mod reduce_scatter;
mod ring;
pub(super) mod scan;
