//! How a machine's CPUs are grouped, and what caches they have.

use std::{fs, io};

use crate::cpu;

const SYSFS: &str = "/sys/devices";

/// The parts of a machine that hold a CPU. Each number means nothing but that those who have it are together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub socket: usize,
    pub numa_node: usize,
    pub l3: usize,
}

/// A hardware thread. The order puts neighbours together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cpu {
    pub place: Place,
    /// The lowest number among the threads of its core.
    pub core: usize,
    /// The kernel's number for it.
    pub number: usize,
}

/// The processors that copy memory in ways of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    Other,
    Intel,
    /// AMD's, from Zen 5 on.
    Zen5,
}

/// What tuning needs to know of a set of CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    /// How many CPUs a job can keep busy, counting its cpuset and its cgroup's quota.
    pub cores: usize,
    /// How many of them are the slower ones of a processor that has two kinds.
    pub efficiency_cores: usize,
    pub l3_caches: usize,
    pub numa_nodes: usize,
    pub sockets: usize,
    /// The size of one such cache.
    pub l2_bytes: usize,
    pub l3_bytes: usize,
    pub processor: Processor,
}

impl Machine {
    pub const WORDS: usize = 8;

    /// One that does not exist, with common sizes of caches and our own kind of processor. See [`Place::in_made_up`].
    pub fn made_up([sockets, nodes_each, caches_each, cores_each]: [usize; 4]) -> Machine {
        Machine {
            cores: sockets * nodes_each * caches_each * cores_each,
            efficiency_cores: 0,
            l3_caches: sockets * nodes_each * caches_each,
            numa_nodes: sockets * nodes_each,
            sockets,
            l2_bytes: 1 << 20,
            l3_bytes: 32 << 20,
            processor: Processor::own(),
        }
    }

    pub fn to_words(self) -> [u64; Machine::WORDS] {
        let Machine { cores, efficiency_cores, l3_caches, numa_nodes, sockets, l2_bytes, l3_bytes, .. } =
            self;
        [cores, efficiency_cores, l3_caches, numa_nodes, sockets, l2_bytes, l3_bytes, self.processor as usize]
            .map(|number| number as u64)
    }

    pub fn from_words(words: [u64; Machine::WORDS]) -> Machine {
        let [cores, efficiency_cores, l3_caches, numa_nodes, sockets, l2_bytes, l3_bytes, kind] =
            words.map(|word| word as usize);
        let processor = [Processor::Intel, Processor::Zen5].into_iter().find(|&it| it as usize == kind);
        let processor = processor.unwrap_or(Processor::Other);
        Machine { cores, efficiency_cores, l3_caches, numa_nodes, sockets, l2_bytes, l3_bytes, processor }
    }
}

impl Place {
    /// That of a core of a machine whose parts of each kind are all alike.
    pub fn in_made_up(machine: &Machine, core: usize) -> Place {
        let part = |parts: usize| core * parts / machine.cores;
        Place {
            socket: part(machine.sockets),
            numa_node: part(machine.numa_nodes),
            l3: part(machine.l3_caches),
        }
    }
}

impl Processor {
    #[cfg(target_arch = "x86_64")]
    fn own() -> Processor {
        use std::arch::x86_64::__cpuid;
        const ZEN_5_FAMILY: u32 = 0x1a;
        #[allow(unused_unsafe, reason = "older compilers need it")]
        // SAFETY: every x86-64 has the instruction, and those leaves.
        let (vendor, version) = unsafe { (__cpuid(0).ebx.to_le_bytes(), __cpuid(1).eax) };
        match &vendor {
            b"Genu" => Processor::Intel,
            b"Auth" if (version >> 8 & 0xf) + (version >> 20 & 0xff) >= ZEN_5_FAMILY => Processor::Zen5,
            _ => Processor::Other,
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn own() -> Processor {
        Processor::Other
    }
}

/// A set of CPUs, which is never empty.
pub struct Topology {
    cpus: Vec<Cpu>,
    machine: Machine,
}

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

    /// So many cores under one cache, without a look at the machine.
    pub fn flat(cores: usize) -> Topology {
        Topology { cpus: (0..cores).map(unplaced).collect(), machine: Machine::made_up([1, 1, 1, cores]) }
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
        let mut cpus: Vec<_> = numbers.iter().copied().map(unplaced).collect();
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
            efficiency_cores: efficiency_cores(root, numbers),
            l3_caches: count(|place| place.l3),
            numa_nodes: count(|place| place.numa_node),
            sockets: count(|place| place.socket),
            l2_bytes: size(l2).unwrap_or(usual.l2_bytes),
            l3_bytes: size(l3).unwrap_or(usual.l3_bytes),
            ..usual
        };
        Topology { cpus, machine }
    }

    /// In their order.
    pub fn cpus(&self) -> &[Cpu] {
        &self.cpus
    }

    pub fn machine(&self) -> Machine {
        self.machine
    }

    pub fn place_of_cpu(&self, number: usize) -> Option<Place> {
        self.cpus.iter().find(|cpu| cpu.number == number).map(|cpu| cpu.place)
    }

    /// Where one of so many ranks is, if they are spread evenly with neighbours together.
    pub fn place_of_rank(&self, rank: usize, ranks: usize) -> Place {
        self.cpus[rank * self.cpus.len() / ranks].place
    }
}

fn unplaced(number: usize) -> Cpu {
    Cpu { place: Place::default(), core: number, number }
}

/// Intel's have a device of their own. Arm's have a smaller capacity than the others.
fn efficiency_cores(root: &str, numbers: &[usize]) -> usize {
    if cfg!(target_arch = "x86_64") {
        return read_list(&format!("{root}/cpu_atom/cpus"))
            .iter()
            .filter(|cpu| numbers.contains(cpu))
            .count();
    }
    let capacity =
        |cpu| read(&format!("{root}/system/cpu/cpu{cpu}/cpu_capacity")).trim().parse::<usize>().ok();
    let capacities: Vec<_> = numbers.iter().filter_map(capacity).collect();
    let greatest = capacities.iter().copied().max().unwrap_or(0);
    capacities.iter().filter(|&&capacity| capacity < greatest * 3 / 4).count()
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
fn read_list(file: &str) -> Vec<usize> {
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
