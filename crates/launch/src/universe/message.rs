//! What is asked of a universe's ledger. A change here needs a new `link::VERSION`.

use rankwire_pmi::NameRequest;
use serde::{Deserialize, Serialize};

use crate::hosts::Entry;
use crate::hosts::layout::Mapping;

/// A random number for a rank or a spawned job, which owns names or slots.
pub type Owner = u64;

#[derive(Serialize, Deserialize)]
pub struct Errand {
    pub owner: Owner,
    pub request: Request,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Name(NameRequest),
    /// For free slots.
    Take {
        ranks: usize,
        mapping: Mapping,
    },
    /// These slots replace those that the owner had.
    Occupy(Vec<Entry>),
    /// The owner has ended. It is the one request with no answer.
    Leave,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub owner: Owner,
    pub response: Response,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Response {
    /// The name's port, or `None` for a refusal.
    Name(Option<String>),
    /// The owner's slots in the order of its ranks, and the number of all.
    Slots { hosts: Vec<Entry>, total: usize },
}
