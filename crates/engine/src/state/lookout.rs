//! What a lane has seen of whether its near peers are in MPI. See `protocol/summons.rs`.

use std::time::Instant;

use rankwire_job::control::Page;
use rankwire_sys::memory::View;
use rankwire_transport::{Members, Peer};

/// The control pages of a host's ranks.
#[derive(Clone)]
pub struct Pages {
    pub ranks: Members,
    pub all: View<[Page]>,
}

impl Pages {
    pub fn of(&self, peer: Peer) -> &Page {
        &self.all[self.ranks.place_of(peer).expect("the peer is on this host") as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Sighting {
    pub pulse: u32,
    pub since: Instant,
    /// We have waited for the peer for long while that was its pulse.
    pub is_away: bool,
}

#[derive(Default)]
pub struct Lookout {
    pub next: Option<Instant>,
    /// By the peers' places in the clique.
    pub sightings: Vec<Option<Sighting>>,
}
