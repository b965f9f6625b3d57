//! A cut through a running job, for checkpoints that the program makes itself.

use rankwire_transport::{LANES, Peer};

use crate::engine::{Engine, Lane};
use crate::frame::Label;
use crate::protocol::Inventory;

impl Engine {
    /// All ranks call it, and then [`Engine::advance_cut`] until that has been true on all of them.
    pub fn begin_cut(&'static self) {
        self.announce_parked();
        (0..LANES).for_each(|number| self.lane(number).state.lock().begin_cut());
    }

    pub fn advance_cut(&self) -> bool {
        self.open_lanes().fold(true, |is_clear, lane| lane.state.lock().advance_cut() & is_clear)
    }

    /// `wanted` picks contexts, and must not call the engine.
    pub fn inventory(&self, wanted: impl Fn(u64) -> bool) -> Inventory {
        let mut inventory = Inventory::default();
        self.open_lanes().for_each(|lane| lane.state.lock().add_inventory(&mut inventory, &wanted));
        inventory
    }
}

impl Lane {
    /// Takes a message of an earlier run as if it had just arrived.
    pub fn replay(&self, peer: Peer, label: Label, data: &[u8]) {
        self.state.lock().matching.hear_eager(peer, label, data.len(), data);
    }
}
