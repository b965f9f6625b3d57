//! A machine and the number of ranks on it, from which all values are derived.

use rankwire_sys::topology::{Machine, Place};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host {
    pub machine: Machine,
    pub ranks: usize,
    /// The machine is `RANKWIRE_TOPOLOGY`'s.
    pub is_made_up: bool,
}

impl Host {
    /// Whether some core has more than one rank. It changes only how ranks wait.
    pub fn shares_any_core(&self) -> bool {
        self.ranks > self.machine.cores
    }

    /// Whether at least half of the ranks share their core. Ranks then take turns more than they overlap.
    pub fn is_oversubscribed(&self) -> bool {
        3 * self.ranks >= 4 * self.machine.cores
    }

    /// Rounded up, but it is 1 unless the host is oversubscribed.
    pub fn ranks_per_core(&self) -> usize {
        if self.is_oversubscribed() { self.ranks.div_ceil(self.machine.cores) } else { 1 }
    }

    /// Whether some ranks must run on the slower kind of core.
    pub fn needs_efficiency_cores(&self) -> bool {
        self.machine.efficiency_cores > 0 && self.ranks + self.machine.efficiency_cores > self.machine.cores
    }

    /// The bytes of L3 cache that each rank has.
    pub fn l3_share(&self) -> usize {
        self.machine.l3_bytes / self.ranks.div_ceil(self.machine.l3_caches).max(1)
    }

    /// The bytes of L2 and L3 cache that each busy core has.
    pub fn caches_of_a_core_in_use(&self) -> usize {
        Host { ranks: self.ranks.min(self.machine.cores), ..*self }.l3_share() + self.machine.l2_bytes
    }

    /// Where a rank would be on a made-up machine, with the ranks spread evenly.
    pub fn made_up_place(&self, rank: usize) -> Option<Place> {
        self.is_made_up.then(|| Place::in_made_up(&self.machine, rank * self.machine.cores / self.ranks))
    }
}
