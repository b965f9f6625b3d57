//! Chooses the CPUs that each rank may use.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use rankwire_sys::topology::{Cpu, Topology};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Binding {
    /// An equal share of all the cores. The kernel can still spread a rank's threads, or two jobs.
    #[default]
    Share,
    None,
    HardwareThread,
    Core,
    Numa,
    Socket,
}

impl Binding {
    pub fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "none" => Some(Self::None),
            "hwthread" => Some(Self::HardwareThread),
            "core" => Some(Self::Core),
            "numa" => Some(Self::Numa),
            "socket" | "package" => Some(Self::Socket),
            _ => None,
        }
    }
}

/// CPUs by the kernel's numbers.
type CpuList = Vec<usize>;

#[derive(Default)]
pub struct Placement {
    /// One list for each rank, or none at all.
    by_rank: Vec<CpuList>,
    /// Tell other jobs which CPUs are taken, for as long as this one lives.
    claims: Vec<UnixDatagram>,
}

impl Placement {
    /// `threads` has, for each rank, the number of threads that it is expected to run.
    pub fn new(binding: Binding, topology: &Topology, threads: &[usize]) -> Self {
        let mut placement = Self::default();
        // A lone rank's share would be the whole.
        if binding == Binding::Share && threads.len() < 2 {
            return placement;
        }
        placement.by_rank = assign(binding, topology.cpus(), threads, |cpus| {
            let claims: io::Result<Vec<_>> = cpus.iter().copied().map(claim).collect();
            claims.map(|claims| placement.claims.extend(claims)).is_ok()
        });
        placement
    }

    pub fn cpus(&self, rank: usize) -> Option<&[usize]> {
        self.by_rank.get(rank).map(Vec::as_slice)
    }
}

/// An abstract socket's name is a lock that needs no file and dies with its holder. It is never read.
fn claim(cpu: usize) -> io::Result<UnixDatagram> {
    UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(format!("rankwire-cpu-{cpu}"))?)
}

/// `cpus` are sorted, and `claim` takes a unit unless another job has it.
fn assign(
    binding: Binding,
    cpus: &[Cpu],
    threads: &[usize],
    claim: impl FnMut(&[usize]) -> bool,
) -> Vec<CpuList> {
    let units = |key: fn(&Cpu) -> usize| -> Vec<CpuList> {
        cpus.chunk_by(|a, b| key(a) == key(b))
            .map(|unit| unit.iter().map(|cpu| cpu.number).collect())
            .collect()
    };
    match binding {
        Binding::None => Vec::new(),
        Binding::Share => shares(&units(|cpu| cpu.core), threads),
        Binding::HardwareThread => one_each(units(|cpu| cpu.number), threads.len(), claim),
        Binding::Core => one_each(units(|cpu| cpu.core), threads.len(), claim),
        Binding::Numa => blocks(&units(|cpu| cpu.place.numa_node), threads.len()),
        Binding::Socket => blocks(&units(|cpu| cpu.place.socket), threads.len()),
    }
}

/// Divides the cores among the ranks, unless a rank would have fewer CPUs than threads.
fn shares(cores: &[CpuList], threads: &[usize]) -> Vec<CpuList> {
    let start = |rank| rank * cores.len() / threads.len();
    let shares: Vec<_> =
        (0..threads.len()).map(|rank| cores[start(rank)..start(rank + 1)].concat()).collect();
    let roomy = shares.iter().zip(threads).all(|(share, &threads)| share.len() >= threads.max(1));
    if roomy { shares } else { Vec::new() }
}

/// Gives each rank a unit: first the free ones, then those of other jobs, then round again.
fn one_each(units: Vec<CpuList>, ranks: usize, mut claim: impl FnMut(&[usize]) -> bool) -> Vec<CpuList> {
    let (mut free, mut others) = (Vec::new(), Vec::new());
    for unit in units {
        if free.len() < ranks && claim(&unit) { free.push(unit) } else { others.push(unit) }
    }
    free.iter().chain(&others).cycle().take(ranks).cloned().collect()
}

/// Spreads the ranks evenly over the units, with neighbours together.
fn blocks(units: &[CpuList], ranks: usize) -> Vec<CpuList> {
    (0..ranks).map(|rank| units[rank * units.len() / ranks].clone()).collect()
}

#[cfg(test)]
mod tests {
    use rankwire_sys::topology::Place;

    use super::*;

    /// Two sockets of two nodes of one core of two threads, numbered as Linux does.
    fn place(binding: Binding, threads: &[usize], taken: &[usize]) -> Vec<CpuList> {
        let place = |core| Place { socket: core / 2, numa_node: core, l3: core };
        let cpu = |number| Cpu { place: place(number % 4), core: number % 4, number };
        let cpus = [0, 4, 1, 5, 2, 6, 3, 7].map(cpu);
        assign(binding, &cpus, threads, |unit| !unit.iter().any(|cpu| taken.contains(cpu)))
    }

    #[test]
    fn shares_are_whole_neighbouring_cores_and_leave_none_idle() {
        assert_eq!(place(Binding::Share, &[1; 2], &[]), [[0, 4, 1, 5], [2, 6, 3, 7]]);
        assert_eq!(place(Binding::Share, &[1; 3], &[]), [vec![0, 4], vec![1, 5], vec![2, 6, 3, 7]]);
    }

    #[test]
    fn oversubscribed_ranks_and_threads_are_not_bound() {
        assert!(place(Binding::Share, &[1; 5], &[]).is_empty());
        assert!(place(Binding::Share, &[5, 1], &[]).is_empty());
        assert!(!place(Binding::Share, &[4, 4], &[]).is_empty());
    }

    #[test]
    fn small_units_avoid_other_jobs_while_they_can() {
        assert_eq!(place(Binding::Core, &[1; 2], &[4]), [[1, 5], [2, 6]]);
        assert_eq!(place(Binding::Core, &[1; 5], &[0, 1]), [[2, 6], [3, 7], [0, 4], [1, 5], [2, 6]]);
        assert_eq!(place(Binding::HardwareThread, &[1; 3], &[4]), [[0], [1], [5]]);
    }

    #[test]
    fn large_units_get_blocks_of_ranks() {
        assert_eq!(place(Binding::Socket, &[1; 3], &[]), [[0, 4, 1, 5], [0, 4, 1, 5], [2, 6, 3, 7]]);
        assert_eq!(place(Binding::Numa, &[1; 2], &[]), [[0, 4], [2, 6]]);
    }
}
