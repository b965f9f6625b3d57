//! Reading the machine's topology from `/sys`.

use std::{fs, io};

use crate::cpu;
use crate::topology::{Cpu, Machine, Place, Topology};

const SYSFS: &str = "/sys/devices";

impl Topology {
    /// The CPUs that this thread may use.
    pub fn allowed() -> io::Result<Topology> {
        Ok(Topology::read(SYSFS, &cpu::allowed()?, cpu::usable_cores()))
    }

    /// All that the machine has running, whoever may use them.
    pub fn whole() -> Topology {
        let online = read_list(&format!("{SYSFS}/system/cpu/online"));
        match online.len() {
            0 => Topology::flat(cpu::usable_cores()),
            cores => Topology::read(SYSFS, &online, cores),
        }
    }

    /// Where the kernel hides its topology, as some sandboxes do, the result is flat.
    fn read(root: &str, numbers: &[usize], cores: usize) -> Topology {
        let file = |cpu: usize, name: &str| format!("{root}/system/cpu/cpu{cpu}/{name}");
        let cache = |level: &str| {
            let has_level =
                |cache: &String| read(&file(numbers[0], &format!("{cache}/level"))).trim() == level;
            (2..5).map(|index| format!("cache/index{index}")).find(has_level)
        };
        let (l2, l3) = (cache("2"), cache("3"));
        let mut cpus: Vec<_> = numbers.iter().copied().map(Cpu::unplaced).collect();
        let mut group = |name: &str, set| label(&mut cpus, |cpu| read_list(&file(cpu, name)), set);
        group("topology/core_siblings_list", |cpu, first| (cpu.place.socket, cpu.place.l3) = (first, first));
        group("topology/thread_siblings_list", |cpu, first| cpu.core = first);
        if let Some(l3) = &l3 {
            group(&format!("{l3}/shared_cpu_list"), |cpu, first| cpu.place.l3 = first);
        }
        for node in read_list(&format!("{root}/system/node/online")) {
            let members = read_list(&format!("{root}/system/node/node{node}/cpulist"));
            cpus.iter_mut()
                .filter(|cpu| members.contains(&cpu.number))
                .for_each(|cpu| cpu.place.numa_node = node);
        }
        let slow = efficiency_cores(root, numbers);
        cpus.iter_mut().for_each(|cpu| cpu.is_efficiency_core = slow.contains(&cpu.number));
        cpus.sort();

        let size = |cache: Option<String>| {
            let kibibytes = read(&file(numbers[0], &format!("{}/size", cache?)));
            Some(kibibytes.trim().strip_suffix('K')?.parse::<usize>().ok()? << 10)
        };
        let count = |part: fn(&Place) -> usize| {
            cpus.iter().map(|cpu| part(&cpu.place)).collect::<std::collections::BTreeSet<_>>().len()
        };
        let usual = Machine::made_up([1, 1, 1, cores]);
        let machine = Machine {
            efficiency_cores: cpus.iter().filter(|cpu| cpu.is_efficiency_core).count(),
            l3_caches: count(|place| place.l3),
            numa_nodes: count(|place| place.numa_node),
            sockets: count(|place| place.socket),
            l2_bytes: size(l2).unwrap_or(usual.l2_bytes),
            l3_bytes: size(l3).unwrap_or(usual.l3_bytes),
            ..usual
        };
        Topology { cpus, machine }
    }
}

/// Intel's have a device of their own. Arm's have a smaller capacity than the others.
fn efficiency_cores(root: &str, numbers: &[usize]) -> Vec<usize> {
    if cfg!(target_arch = "x86_64") {
        return read_list(&format!("{root}/cpu_atom/cpus"));
    }
    let capacity =
        |cpu| read(&format!("{root}/system/cpu/cpu{cpu}/cpu_capacity")).trim().parse::<usize>().ok();
    let capacities: Vec<_> = numbers.iter().filter_map(|&cpu| Some((cpu, capacity(cpu)?))).collect();
    let greatest = capacities.iter().map(|&(_, capacity)| capacity).max().unwrap_or(0);
    capacities.iter().filter(|&&(_, capacity)| capacity < greatest * 3 / 4).map(|&(cpu, _)| cpu).collect()
}

/// Labels each CPU with the first of its siblings, reading one file per group and not one per CPU.
fn label(cpus: &mut [Cpu], siblings_of: impl Fn(usize) -> Vec<usize>, set: fn(&mut Cpu, usize)) {
    let mut labelled = vec![false; cpus.len()];
    for index in 0..cpus.len() {
        if labelled[index] {
            continue;
        }
        let siblings = siblings_of(cpus[index].number);
        for (cpu, labelled) in
            cpus.iter_mut().zip(&mut labelled).filter(|(cpu, _)| siblings.contains(&cpu.number))
        {
            set(cpu, siblings[0]);
            *labelled = true;
        }
    }
}

fn read(file: &str) -> String {
    fs::read_to_string(file).unwrap_or_default()
}

/// Reads the kernel's notation for sets, such as `0-3,8`.
pub(super) fn read_list(file: &str) -> Vec<usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
    };
    read(file).trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One socket with two NUMA nodes, each an L3 cache over two cores of two threads. CPUs 3 and 7 are slow.
    fn describe_machine(root: &std::path::Path) {
        let write = |file: String, text: String| {
            fs::create_dir_all(root.join(&file).parent().unwrap()).unwrap();
            fs::write(root.join(file), text + "\n").unwrap();
        };
        write("system/node/online".into(), "0-1".into());
        write("cpu_atom/cpus".into(), "3,7".into());
        for cpu in 0..8 {
            let (core, first) = (cpu % 4, cpu % 4 / 2 * 2);
            let cache = format!("{first}-{},{}-{}", first + 1, first + 4, first + 5);
            write(format!("system/node/node{}/cpulist", first / 2), cache.clone());
            for (name, text) in [
                ("cpu_capacity", if core == 3 { "400" } else { "1024" }),
                ("topology/core_siblings_list", "0-7"),
                ("topology/thread_siblings_list", &format!("{core},{}", core + 4)),
                ("cache/index2/level", "2"),
                ("cache/index2/size", "512K"),
                ("cache/index3/level", "3"),
                ("cache/index3/size", "16384K"),
                ("cache/index3/shared_cpu_list", &cache),
            ] {
                write(format!("system/cpu/cpu{cpu}/{name}"), text.into());
            }
        }
    }

    #[test]
    fn a_cpuset_counts_only_the_parts_that_it_touches() {
        let root = std::env::temp_dir().join(format!("rankwire-{:x}", crate::host::random()));
        describe_machine(&root);
        let read = |cpus: &[usize]| Topology::read(root.to_str().unwrap(), cpus, cpus.len());
        let (all, half) = (read(&[0, 1, 2, 3, 4, 5, 6, 7]), read(&[0, 1, 5]));
        fs::remove_dir_all(&root).unwrap();
        assert_eq!(Vec::from_iter(all.cpus().iter().map(|cpu| cpu.number)), [0, 4, 1, 5, 2, 6, 3, 7]);
        assert_eq!(all.place_of_rank(1, 2), Place { socket: 0, numa_node: 1, l3: 2 });
        assert_eq!(all.machine().to_words()[..7], [8, 2, 2, 2, 1, 512 << 10, 16 << 20]);
        assert_eq!(half.machine().to_words()[..5], [3, 0, 1, 1, 1]);
        assert_eq!(Machine::from_words(all.machine().to_words()), all.machine());
    }

    #[test]
    fn a_hidden_topology_is_flat() {
        assert_eq!(Topology::read("/nonexistent", &[0, 1], 2).machine(), Topology::flat(2).machine());
    }

    #[test]
    fn the_real_one_has_the_allowed_cpus() {
        let mut numbers = Vec::from_iter(Topology::allowed().unwrap().cpus().iter().map(|cpu| cpu.number));
        numbers.sort();
        assert_eq!(numbers, cpu::allowed().unwrap());
        assert!(Topology::whole().cpus().len() >= numbers.len());
    }
}
