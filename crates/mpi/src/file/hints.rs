//! The hints that a file acts on. A value that makes no sense is ignored.

use std::str::FromStr;

use rankwire_sys::file::Caching;
use rankwire_tuning::fixed::file::{DEFAULT_AGGREGATORS, DEFAULT_WINDOW};

use crate::Info;

/// Offsets in a window travel as 32 bits.
const LARGEST_WINDOW: usize = 1 << 30;

#[derive(Clone, Copy)]
pub struct Hints {
    pub may_exchange: bool,
    /// The bytes of the file that an aggregator handles in one round.
    pub window: usize,
    pub aggregators: usize,
    ranks: usize,
}

fn value<T: FromStr>(info: &Info, key: &str) -> Option<T> {
    info.get(key)?.to_str()?.trim().parse().ok()
}

/// What a new file's permissions are, before the umask.
pub fn permissions(info: &Info) -> Option<u32> {
    u32::from_str_radix(&value::<String>(info, "file_perm")?, 8).ok().filter(|&bits| bits <= 0o777)
}

/// What the program says of the file system's cache.
pub fn caching(info: &Info) -> Option<Caching> {
    match value::<String>(info, "client_cache")?.as_str() {
        "coherent" => Some(Caching::Coherent),
        "unknown" => Some(Caching::Unknown),
        _ => None,
    }
}

impl Hints {
    pub fn new(ranks: usize) -> Hints {
        Hints {
            may_exchange: true,
            window: DEFAULT_WINDOW,
            aggregators: ranks.min(DEFAULT_AGGREGATORS),
            ranks,
        }
    }

    pub fn update(&mut self, info: &Info) {
        let positive = |key| value::<usize>(info, key).filter(|&number| number > 0);
        self.may_exchange = value(info, "collective_buffering").unwrap_or(self.may_exchange);
        self.window = positive("cb_buffer_size").unwrap_or(self.window).min(LARGEST_WINDOW);
        self.aggregators = positive("cb_nodes").unwrap_or(self.aggregators).min(self.ranks);
    }

    pub fn report(&self) -> Info {
        Info::from_iter([
            ("collective_buffering", self.may_exchange.to_string()),
            ("cb_buffer_size", self.window.to_string()),
            ("cb_nodes", self.aggregators.to_string()),
        ])
    }
}
