//! Draws a rank's binding, as `CPUs 0,4 [BB/..][../..]`: a bracket for each socket, a letter for each thread.

use rankwire_sys::topology::Cpu;

use super::assign::parts;
use super::policy::Level;
use crate::numbers::show_list;

pub fn draw(all: &[Cpu], bound: Option<&[usize]>) -> String {
    let Some(bound) = bound else { return "not bound".into() };
    let letter = |cpu: &Cpu| match (bound.contains(&cpu.number), cpu.is_efficiency_core) {
        (false, _) => '.',
        (true, false) => 'B',
        (true, true) => 'e',
    };
    let socket = |cpus| {
        let cores = parts(cpus, Level::Core).map(|core| core.iter().map(letter).collect::<String>());
        format!("[{}]", cores.collect::<Vec<_>>().join("/"))
    };
    format!("CPUs {} {}", show_list(bound), parts(all, Level::Socket).map(socket).collect::<String>())
}
