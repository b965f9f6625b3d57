//! What has gone wrong, as far as a lane must know.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use rankwire_transport::Peer;

use crate::matching::{ANY_TAG, Envelope};
use crate::outcome::Fault;
use crate::slab::Id;

/// A lane has none of this until something goes wrong.
#[derive(Default)]
pub struct Faults {
    pub dead: HashSet<Peer>,
    /// By context and tag. `ANY_TAG` closes the whole context.
    pub closed: HashMap<(u64, i32), Fault>,
    /// The contexts in which receives from any source are held up.
    pub held: HashSet<u64>,
}

impl Faults {
    pub fn closure_of(&self, envelope: &Envelope) -> Option<Fault> {
        [ANY_TAG, envelope.tag].iter().find_map(|&tag| self.closed.get(&(envelope.context, tag)).copied())
    }
}

/// A rank of this job that a network can no longer reach.
pub struct Loss {
    pub peer: Peer,
    /// The text of `Ending::Lost`.
    pub how: String,
    pub deadline: Instant,
    /// The sends that the network has given up on. They must not seem to have succeeded.
    pub sends: Vec<Id>,
}
