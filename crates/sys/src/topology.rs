//! How a machine's CPUs are grouped, and what caches they have.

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
    /// Whether its core is one of the slower ones of a processor that has two kinds.
    pub is_efficiency_core: bool,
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

impl Cpu {
    pub(crate) fn unplaced(number: usize) -> Cpu {
        Cpu { place: Place::default(), core: number, number, is_efficiency_core: false }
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
    pub(crate) cpus: Vec<Cpu>,
    pub(crate) machine: Machine,
}

impl Topology {
    /// So many cores under one cache, without a look at the machine.
    pub fn flat(cores: usize) -> Topology {
        Topology::made_up([1, 1, 1, cores])
    }

    /// A machine that does not exist, with one thread in each core. The counts are those of [`Machine::made_up`].
    pub fn made_up(counts: [usize; 4]) -> Topology {
        let machine = Machine::made_up(counts);
        let cpu = |core| Cpu { place: Place::in_made_up(&machine, core), ..Cpu::unplaced(core) };
        Topology { cpus: (0..machine.cores).map(cpu).collect(), machine }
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
