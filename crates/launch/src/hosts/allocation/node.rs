//! A host of an allocation.

use serde::{Deserialize, Serialize};

use crate::hosts::Entry;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub slots: usize,
    /// Under Flux its broker's rank, and in a heterogeneous Slurm job its component.
    pub number: Option<usize>,
}

impl From<Entry> for Node {
    fn from(Entry { name, slots }: Entry) -> Node {
        Node { name, slots, number: None }
    }
}
