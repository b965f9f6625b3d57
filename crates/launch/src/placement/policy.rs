//! What the user has asked of the placement within a host.

use serde::{Deserialize, Serialize};

use super::CpuList;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// The parts that the ranks are dealt to, if not the host as a whole.
    pub domain: Option<Unit>,
    /// How many ranks each of those takes.
    pub per_domain: Option<usize>,
    /// Whether neighbouring ranks share a domain. Unless the user says, they do only with `per_domain`.
    pub fills: Option<bool>,
    /// The cores for each rank.
    pub width: Option<usize>,
    pub binding: Binding,
    /// Whether a hardware thread counts as a core.
    pub counts_threads: bool,
    pub uses_efficiency_cores: bool,
    /// The only cores to use, counted in the order of the topology.
    pub cores: Option<Vec<usize>>,
    pub excluded: CpuList,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Binding {
    /// An equal share of the domain's cores. The kernel can still spread a rank's threads, or two jobs.
    #[default]
    Share,
    None,
    To(Unit),
    /// For each rank of a host in turn.
    Cpus(Vec<CpuList>),
    /// For each rank of the world.
    Slots(Vec<Vec<Slot>>),
}

/// Cores as a rank file names them: counted within a socket, or within the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    pub socket: Option<usize>,
    /// All, if there is no list.
    pub cores: Option<Vec<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    Thread,
    Core,
    L3,
    Numa,
    Socket,
    Host,
}

/// So many neighbouring parts of one level.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    pub level: Level,
    pub count: usize,
}

impl Policy {
    /// What counts as a core.
    pub fn cell(&self) -> Level {
        if self.counts_threads { Level::Thread } else { Level::Core }
    }
}

impl Level {
    /// Has the names of all three launchers. The two small caches are taken to be a core's own.
    pub fn named(name: &str) -> Option<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "hwthread" | "thread" => Some(Self::Thread),
            "core" | "l1cache" | "l2cache" | "cache1" | "cache2" => Some(Self::Core),
            "l3cache" | "l3" | "cache3" | "cache" => Some(Self::L3),
            "numa" => Some(Self::Numa),
            "socket" | "package" | "sock" => Some(Self::Socket),
            "node" | "machine" | "board" => Some(Self::Host),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Thread => "hwthread",
            Self::Core => "core",
            Self::L3 => "l3cache",
            Self::Numa => "numa",
            Self::Socket => "socket",
            Self::Host => "node",
        }
    }

    pub fn times(self, count: usize) -> Unit {
        Unit { level: self, count }
    }
}
