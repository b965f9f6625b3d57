//! The CPUs that a process may use, and how they are grouped.

mod mask;

use std::num::NonZero;
use std::{fs, io, thread};

pub(crate) use mask::Mask;

const SYSFS: &str = "/sys/devices/system";

/// How many CPUs this process can keep busy, counting its affinity mask and its cgroup's quota.
pub fn usable_cores() -> usize {
    // The standard library ignores the mask where the kernel's is wider than 1,024 CPUs.
    let within_quota = thread::available_parallelism().map_or(1, NonZero::get);
    allowed().map_or(within_quota, |cpus| within_quota.min(cpus.len()))
}

/// How many CPUs the machine has running, whoever may use them.
pub fn online_cores() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }).map_or(1, |count| count.max(1))
}

/// Gives others a turn on this core. Unlike the standard library's, it calls nothing: after their turns, each
/// page of code on the way would be a miss in the TLB.
#[inline(always)]
pub fn yield_core() {
    rustix::thread::sched_yield();
}

/// A hardware thread and its place in the machine. The order puts neighbours together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cpu {
    pub socket: usize,
    pub numa_node: usize,
    /// The lowest number among the threads of its core.
    pub core: usize,
    /// The kernel's number for it.
    pub number: usize,
}

/// The numbers of the CPUs in this thread's affinity mask.
pub fn allowed() -> io::Result<Vec<usize>> {
    Ok(Mask::of_thread(0)?.cpus())
}

/// Confines a thread of any process to these CPUs.
pub fn bind(thread: i32, cpus: &[usize]) -> io::Result<()> {
    Mask::of_cpus(cpus).apply_to(thread)
}

/// Lets this thread use the CPUs that another process may use.
pub fn adopt_mask_of(process: u32) -> io::Result<()> {
    Mask::of_thread(process as i32)?.apply_to(0)
}

/// Finds the places of these CPUs, and sorts them. Where the kernel hides its topology, as some
/// sandboxes do, each is a core of its own on one socket.
pub fn locate(numbers: &[usize]) -> Vec<Cpu> {
    let mut cpus: Vec<_> =
        numbers.iter().map(|&number| Cpu { socket: 0, numa_node: 0, core: number, number }).collect();
    label(&mut cpus, "core_siblings_list", |cpu, first| cpu.socket = first);
    label(&mut cpus, "thread_siblings_list", |cpu, first| cpu.core = first);
    for node in read_list("node/online") {
        let members = read_list(&format!("node/node{node}/cpulist"));
        cpus.iter_mut().filter(|cpu| members.contains(&cpu.number)).for_each(|cpu| cpu.numa_node = node);
    }
    cpus.sort();
    cpus
}

/// Labels each CPU with the first of its siblings, reading one file per group and not one per CPU.
fn label(cpus: &mut [Cpu], siblings_file: &str, set: fn(&mut Cpu, usize)) {
    let mut labelled = vec![false; cpus.len()];
    for index in 0..cpus.len() {
        if labelled[index] {
            continue;
        }
        let siblings = read_list(&format!("cpu/cpu{}/topology/{siblings_file}", cpus[index].number));
        for (cpu, labelled) in
            cpus.iter_mut().zip(&mut labelled).filter(|(cpu, _)| siblings.contains(&cpu.number))
        {
            set(cpu, siblings[0]);
            *labelled = true;
        }
    }
}

fn read_list(file: &str) -> Vec<usize> {
    parse_list(&fs::read_to_string(format!("{SYSFS}/{file}")).unwrap_or_default())
}

/// Reads the kernel's notation for sets, such as `0-3,8`.
fn parse_list(text: &str) -> Vec<usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_have_ranges_and_single_numbers() {
        assert_eq!(parse_list("0-2,8,10-11\n"), [0, 1, 2, 8, 10, 11]);
        assert_eq!(parse_list("\n"), []);
    }

    #[test]
    fn the_counts_agree() {
        let allowed = allowed().unwrap();
        assert!((usable_cores()..=online_cores()).contains(&allowed.len()));
        let mut located: Vec<_> = locate(&allowed).iter().map(|cpu| cpu.number).collect();
        located.sort();
        assert_eq!(located, allowed);
    }
}
