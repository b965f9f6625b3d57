//! The parts of the machine that a process is confined to.

use std::ffi::OsStr;

use rankwire_sys::topology::{Cpu, Topology};

use crate::coll::{Call, Team};
use crate::comm_core::Route;
use crate::{Comm, Result};

/// The number of the part that a CPU is in.
type Locator = fn(&Cpu) -> usize;

/// From the largest to the smallest. The first name is hwloc's, and the others are those of other libraries.
const PARTS: [(&[&str], Locator); 8] = [
    (&["Machine", "host", "board"], |_| 0),
    (&["Package", "socket"], |cpu| cpu.place.socket),
    (&["NUMANode", "numa"], |cpu| cpu.place.numa_node),
    (&["L3Cache"], |cpu| cpu.place.l3),
    (&["L2Cache"], |cpu| cpu.core),
    (&["L1Cache"], |cpu| cpu.core),
    (&["Core"], |cpu| cpu.core),
    (&["PU", "hwthread"], |cpu| cpu.number),
];

/// For each kind of part, the number of the one that holds all of this thread's CPUs, if one does.
fn parts() -> [Option<u32>; PARTS.len()] {
    let cpus = Topology::allowed().map(|topology| topology.cpus().to_vec()).unwrap_or_default();
    PARTS.map(|(_, part)| {
        let only = cpus.first().map(part).filter(|&first| cpus.iter().all(|cpu| part(cpu) == first));
        only.map(|number| number as u32)
    })
}

/// Those numbers, by the names of their kinds.
pub fn confinement() -> impl Iterator<Item = (String, Option<u32>)> {
    (0..PARTS.len()).map(name_of).zip(parts())
}

fn name_of(kind: usize) -> String {
    format!("hwloc://{}", PARTS[kind].0[0])
}

/// The same for one kind, which may be named with or without `hwloc://`, in any case.
pub fn confinement_to(kind: &OsStr) -> Option<u32> {
    let is_it =
        |name: &&str| kind.eq_ignore_ascii_case(name) || kind.eq_ignore_ascii_case(format!("hwloc://{name}"));
    parts()[PARTS.iter().position(|(names, _)| names.iter().any(is_it))?]
}

/// The name of the largest kind that divides the ranks, and this rank's part of it. All of them call it.
pub fn dividing_part(comm: &Comm) -> Result<Option<(String, u64)>> {
    const UNCONFINED: u64 = u64::MAX;
    if comm.is_inter() {
        return Ok(None);
    }
    let (engine, me) = (comm.runtime.engine, comm.runtime.me);
    let host = (engine.world.card.id, engine.whereabouts().hosts.part_of(me));
    let own = parts().map(|part| part.map_or(UNCONFINED, |part| Route::derived((host, part)).0 & !1));
    let team = Team::new(comm, comm.next_call(Call::Allgather));
    let all = comm.lane.block_on(team.allgather_words(own));
    team.result()?;
    let dividing = (0..own.len()).find(|&kind| all.iter().any(|other| other[kind] != own[kind]));
    Ok(dividing.filter(|&kind| own[kind] != UNCONFINED).map(|kind| (name_of(kind), own[kind])))
}
