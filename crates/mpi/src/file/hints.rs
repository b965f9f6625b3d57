//! The hints that a file acts on. A value that makes no sense is ignored.

use std::str::FromStr;

use rankwire_sys::file::Caching;
use rankwire_sys::lustre::Striping;
use rankwire_tuning::fixed::file::{DEFAULT_AGGREGATORS, DEFAULT_WINDOW, LARGEST_DEFAULT_WINDOW};

use crate::{Comm, Info};

/// Offsets in a window travel as 32 bits.
const LARGEST_WINDOW: usize = 1 << 30;

#[derive(Clone, Copy)]
pub struct Hints {
    pub may_exchange: bool,
    /// These two are the program's wishes.
    window: Option<usize>,
    aggregators: Option<usize>,
    pub striping: Striping,
    /// Whether the file system has told us that, so that no hint changes it.
    is_striping_known: bool,
    block: usize,
    ranks: usize,
    hosts: usize,
}

fn value<T: FromStr>(info: &Info, key: &str) -> Option<T> {
    info.get(key)?.to_str()?.trim().parse().ok()
}

/// What a new file's permissions are, before the umask.
pub fn permissions(info: &Info) -> Option<u32> {
    u32::from_str_radix(&value::<String>(info, "file_perm")?, 8).ok().filter(|&bits| bits <= 0o777)
}

/// How the program wants a new file to be spread over the servers, or says that it is.
pub fn striping(info: &Info) -> Striping {
    let is_all = value(info, "striping_factor") == Some(-1);
    Striping {
        unit: value(info, "striping_unit").filter(|&unit| unit > 0 && unit as usize <= LARGEST_WINDOW),
        factor: value(info, "striping_factor").filter(|&factor| factor > 0).or(is_all.then_some(u16::MAX)),
        first_server: value(info, "start_iodevice").or(value(info, "romio_lustre_start_iodevice")),
    }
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
    /// `block` is the size that the file system prefers for a transfer.
    pub fn new(comm: &Comm, striping: Option<Striping>, block: usize) -> Hints {
        let hosts =
            comm.spans_cliques().then(|| comm.hierarchy().map_or(comm.size(), |it| it.cliques.count()));
        Hints {
            may_exchange: true,
            window: None,
            aggregators: None,
            striping: striping.unwrap_or_default(),
            is_striping_known: striping.is_some(),
            block,
            ranks: comm.size(),
            hosts: hosts.unwrap_or(1),
        }
    }

    pub fn update(&mut self, info: &Info) {
        let positive = |key| value::<usize>(info, key).filter(|&number| number > 0);
        self.may_exchange = value(info, "collective_buffering").unwrap_or(self.may_exchange);
        self.window = positive("cb_buffer_size").or(self.window);
        self.aggregators = positive("cb_nodes").or(self.aggregators);
        if !self.is_striping_known {
            let Striping { unit, factor, .. } = striping(info);
            self.striping.unit = unit.or(self.striping.unit);
            self.striping.factor = factor.filter(|&it| it < u16::MAX).or(self.striping.factor);
        }
    }

    /// The bytes of a stripe or block, which two hosts had better not share.
    pub fn unit(&self) -> usize {
        self.striping.unit.map_or(self.block, |unit| unit as usize).clamp(1, LARGEST_WINDOW)
    }

    /// The number of servers, if there are several.
    pub fn servers(&self) -> Option<usize> {
        self.striping.factor.map(usize::from).filter(|&factor| factor > 1)
    }

    /// The bytes of the file that an aggregator handles in one round.
    pub fn window(&self) -> usize {
        let usual = DEFAULT_WINDOW.next_multiple_of(self.unit()).min(LARGEST_DEFAULT_WINDOW);
        self.window.unwrap_or(usual).min(LARGEST_WINDOW)
    }

    pub fn aggregators(&self) -> usize {
        self.aggregators.or(self.servers()).unwrap_or(self.hosts.max(DEFAULT_AGGREGATORS)).min(self.ranks)
    }

    pub fn report(&self) -> Info {
        let Striping { unit, factor, .. } = self.striping;
        let usual = [
            ("collective_buffering", self.may_exchange.to_string()),
            ("cb_buffer_size", self.window().to_string()),
            ("cb_nodes", self.aggregators().to_string()),
        ];
        let unit = unit.map(|it| ("striping_unit", it.to_string()));
        usual.into_iter().chain(unit).chain(factor.map(|it| ("striping_factor", it.to_string()))).collect()
    }
}
