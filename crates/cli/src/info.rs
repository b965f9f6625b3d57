//! `rankwire info`: the version, the settings, the topology and the tuning.

use std::io::{self, Write};

use anyhow::Result;
use rankwire_settings::{Settings, TABLE, warnings_from_env};
use rankwire_sys::topology::{Machine, Topology};
use rankwire_tuning::Tuning;

pub fn print(ranks: Option<usize>) -> Result<()> {
    for warning in warnings_from_env() {
        writeln!(io::stderr(), "rankwire: warning: {warning}")?;
    }
    let (settings, defaults) = (Settings::from_env()?, Settings::default());
    let real = Topology::allowed()?.machine();
    let ranks = ranks.unwrap_or(settings.made_up_topology().map_or(real, Machine::made_up).cores);
    let tuning = Tuning::new(real, ranks, &settings)?;
    let mut out = io::stdout().lock();
    writeln!(out, "Rankwire {}", env!("CARGO_PKG_VERSION"))?;
    for setting in TABLE {
        write!(out, "\n{} = {}", setting.name, setting.show(&settings))?;
        if setting.value(&settings) != setting.value(&defaults) {
            write!(out, " (default: {})", setting.show(&defaults))?;
        }
        write!(out, "\n    {}\n    Takes {}.", setting.help(), setting.kind)?;
        for alias in setting.aliases {
            write!(out, " Also set by {alias}.")?;
        }
        writeln!(out)?;
    }
    Ok(print_tuning(&mut out, &tuning)?)
}

fn print_tuning(out: &mut impl Write, tuning: &Tuning) -> io::Result<()> {
    let (host, machine) = (tuning.host, tuning.host.machine);
    writeln!(out, "\nTopology{}", if host.is_made_up { " (made up)" } else { "" })?;
    writeln!(out, "    sockets: {}, NUMA nodes: {}", machine.sockets, machine.numa_nodes)?;
    writeln!(out, "    L3 caches: {} of {} KiB", machine.l3_caches, machine.l3_bytes >> 10)?;
    writeln!(out, "    usable CPUs: {}, with L2 caches of {} KiB", machine.cores, machine.l2_bytes >> 10)?;
    writeln!(out, "    efficiency cores: {}", machine.efficiency_cores)?;
    writeln!(out, "\nTuning for -n {}, which RANKWIRE_TUNING overrides", host.ranks)?;
    for knob in Tuning::knobs() {
        writeln!(out, "\n{} = {}", knob.name, (knob.show)(tuning))?;
        writeln!(out, "    {}\n    Takes {}.", knob.help, (knob.takes)())?;
    }
    writeln!(
        out,
        "\nCollectives, each by the first rule that applies and whose algorithm has what it needs"
    )?;
    writeln!(out, "{}", tuning.coll.table())
}
