//! Chooses the CPUs that each rank may use.
//!
//! mpiexec gathers a [`Policy`] from its options, a `rank_file` or `intel`'s variables. Each host's agent then
//! applies it to the CPUs that it finds there.

mod assign;
mod drawing;
pub mod intel;
pub mod policy;
pub mod rank_file;

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use rankwire_sys::topology::Topology;

pub use self::assign::{Guest, count_units};
pub use self::policy::Policy;
use crate::error::Error;

/// CPUs by the kernel's numbers.
type CpuList = Vec<usize>;

#[derive(Default)]
pub struct Placement {
    /// One list for each rank, or none at all.
    by_rank: Vec<CpuList>,
    /// Tell other jobs which CPUs are taken, for as long as this one lives.
    _claims: Vec<UnixDatagram>,
}

impl Placement {
    pub fn new(policy: &Policy, topology: &Topology, guests: &[Guest]) -> Result<Self, Error> {
        let mut held = Vec::new();
        let by_rank = assign::assign(policy, topology.cpus(), guests, &mut |cpus| {
            let claims: io::Result<Vec<_>> = cpus.iter().copied().map(claim).collect();
            claims.map(|claims| held.extend(claims)).is_ok()
        });
        Ok(Self { by_rank: by_rank.map_err(Error::Usage)?, _claims: held })
    }

    /// What it would be on a host without other jobs.
    pub fn imagined(policy: &Policy, topology: &Topology, guests: &[Guest]) -> Result<Self, Error> {
        let by_rank = assign::assign(policy, topology.cpus(), guests, &mut |_| true);
        Ok(Self { by_rank: by_rank.map_err(Error::Usage)?, _claims: Vec::new() })
    }

    /// By the rank's place on this host.
    pub fn cpus(&self, place: usize) -> Option<&[usize]> {
        self.by_rank.get(place).map(Vec::as_slice)
    }

    /// A line for each rank.
    pub fn report(&self, host: &str, topology: &Topology, guests: &[Guest]) -> String {
        let line = |(place, guest): (usize, &Guest)| {
            format!("rank {} on {host}: {}\n", guest.rank, drawing::draw(topology.cpus(), self.cpus(place)))
        };
        guests.iter().enumerate().map(line).collect()
    }
}

/// An abstract socket's name is a lock that needs no file and dies with its holder. It is never read.
fn claim(cpu: usize) -> io::Result<UnixDatagram> {
    UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(format!("rankwire-cpu-{cpu}"))?)
}

#[cfg(test)]
mod tests;

/// For a rehearsal, where a made-up machine may stand in for this one.
pub fn imagined_topology(settings: &rankwire_settings::Settings) -> Result<Topology, Error> {
    Ok(settings.made_up_topology().map_or_else(Topology::allowed, |counts| Ok(Topology::made_up(counts)))?)
}
