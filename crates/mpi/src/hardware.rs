//! The parts of the machine that a process is confined to.

use std::ffi::OsStr;

use rankwire_sys::topology::{Cpu, Topology};

/// The number of the part that a CPU is in.
type Locator = fn(&Cpu) -> usize;

/// From the largest to the smallest. The names are hwloc's, which programs know from other libraries.
const PARTS: [(&str, Locator); 5] = [
    ("Machine", |_| 0),
    ("Package", |cpu| cpu.place.socket),
    ("NUMANode", |cpu| cpu.place.numa_node),
    ("Core", |cpu| cpu.core),
    ("PU", |cpu| cpu.number),
];

/// Each kind of part, with the number of the one that holds all of this thread's CPUs, if one does.
pub fn confinement() -> impl Iterator<Item = (String, Option<u32>)> {
    let cpus = Topology::allowed().map(|topology| topology.cpus().to_vec()).unwrap_or_default();
    PARTS.into_iter().map(move |(name, part)| {
        let only = cpus.first().map(part).filter(|&first| cpus.iter().all(|cpu| part(cpu) == first));
        (format!("hwloc://{name}"), only.map(|number| number as u32))
    })
}

/// The same for one kind, which may be named with or without `hwloc://`, in any case.
pub fn confinement_to(kind: &OsStr) -> Option<u32> {
    let is_it = |name: &str| {
        kind.eq_ignore_ascii_case(name) || kind.eq_ignore_ascii_case(name.trim_start_matches("hwloc://"))
    };
    confinement().find(|(name, _)| is_it(name))?.1
}
