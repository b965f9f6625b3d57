//! The declarations. `docs/settings.md` has a row for each, which a test keeps in step.

use std::ffi::OsString;

use crate::topology;
use crate::value::{Errhandler, Field, GIB, KIB, Kind, MIB, Progress, Value};

/// Who reads a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Each rank, which may have a value of its own.
    Rank,
    /// The ranks of a job, which must all have the same value.
    Job,
    /// Only mpiexec or the compiler wrappers.
    Tools,
}

/// The description of one field of [`Settings`].
#[derive(Debug)]
pub struct Setting {
    /// The environment variable.
    pub name: &'static str,
    /// Other variables that mean the same. The name beats them all.
    pub aliases: &'static [&'static str],
    /// The values it takes.
    pub kind: Kind,
    pub scope: Scope,
    help: &'static str,
    read: fn(&Settings) -> Option<Value>,
    pub(crate) write: fn(&mut Settings, Value),
}

impl Setting {
    /// What it does, on one line.
    pub fn help(&self) -> &'static str {
        self.help.trim_start()
    }

    /// Its value in `settings`, unless it is optional and not set.
    pub fn value(&self, settings: &Settings) -> Option<Value> {
        (self.read)(settings)
    }

    /// Its value in `settings` as a user would type it, or "unset".
    pub fn show(&self, settings: &Settings) -> String {
        self.value(settings).map_or_else(|| "unset".to_owned(), |value| self.kind.show(&value))
    }
}

macro_rules! settings {
    ($(
        $(#[doc = $help:literal])+
        $field:ident: $type:ty = $default:expr, $kind:expr, $name:ident $(| $alias:ident)* $(, $scope:ident)?;
    )+) => {
        /// The value of every setting.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Settings {
            $($(#[doc = $help])+ pub $field: $type,)+
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: $default,)+ }
            }
        }

        /// Every setting, in the order in which the docs list them.
        pub static TABLE: &[Setting] = &[$(
            Setting {
                name: stringify!($name),
                aliases: &[$(stringify!($alias)),*],
                kind: $kind,
                scope: [$(Scope::$scope,)? Scope::Rank][0],
                help: concat!($($help),+),
                read: |settings| settings.$field.to_value(),
                write: |settings, value| settings.$field = Field::from_value(value),
            },
        )+];
    };
}

/// The aliases that are switches for the opposite of their setting.
pub(crate) const OPPOSITES: [&str; 1] = ["MPICH_SHM_SINGLETHREAD"];

const MESSAGE_LIMIT: Kind = Kind::Size { min: 0, max: 16 * MIB - 1 };
const RANK: Kind = Kind::Count { min: 0, max: i32::MAX as usize };
const ANY_SIZE: Kind = Kind::Size { min: 0, max: usize::MAX };

settings! {
    /// The largest message sent at once with its envelope. The transport's frame size caps it.
    short_limit: usize = 16 * KIB, MESSAGE_LIMIT, RANKWIRE_SHORT_LIMIT | MPICH_SHORTLONGTHRESH;

    /// The largest message sent without waiting for the receiver.
    eager_limit: usize = 64 * KIB, MESSAGE_LIMIT, RANKWIRE_EAGER_LIMIT | MPICH_LONGVLONGTHRESH;

    /// Overrides the short limit on shared memory.
    shm_short_limit: Option<usize> = None, MESSAGE_LIMIT, RANKWIRE_SHM_SHORT_LIMIT;

    /// Overrides the eager limit on shared memory.
    shm_eager_limit: Option<usize> = None, MESSAGE_LIMIT,
        RANKWIRE_SHM_EAGER_LIMIT | MPICH_SHMLONGVLONGTHRESH;

    /// The bytes that a rank may have in the shared queues, per lane.
    shm_queue_size: usize = 2 * MIB, Kind::Size { min: 4 * KIB, max: GIB },
        RANKWIRE_SHM_QUEUE_SIZE | MPICH_SHMQSIZE, Job;

    /// The data bytes of the ring between a busy pair of ranks, rounded up to a power of two. If unset, it is 2 MiB for up to 4 ranks, and falls to 256 KiB for more than 16, or where ranks outnumber cores.
    shm_ring_size: Option<usize> = None, Kind::Size { min: 4 * KIB, max: 64 * MIB }, RANKWIRE_SHM_RING_SIZE, Job;

    /// The rings that a receiver offers to its busy senders, per lane. Where ranks outnumber cores, it offers at most 4.
    shm_rings: usize = 32, Kind::Count { min: 0, max: 64 }, RANKWIRE_SHM_RINGS, Job;

    /// Whether messages may be copied directly from process to process.
    shm_direct: bool = true, Kind::Switch, RANKWIRE_SHM_DIRECT;

    /// Contiguous messages above this size are copied directly. If unset, the choice is automatic.
    shm_direct_threshold: Option<usize> = None, ANY_SIZE, RANKWIRE_SHM_DIRECT_THRESHOLD | MPICH_MAXSHMMSG;

    /// Whether windows may use shared memory. If not, all but shared windows work over messages.
    shm_windows: bool = true, Kind::Switch, RANKWIRE_SHM_WINDOWS, Job;

    /// The transports that may be used. If unset, all are, but `fabric` only on RDMA hardware.
    transports: Option<OsString> = None, Kind::Transports, RANKWIRE_TRANSPORTS, Job;

    /// Whether to use the network also between the ranks of one machine.
    nolocal: bool = false, Kind::Switch, RANKWIRE_NOLOCAL | MPIR_CVAR_NOLOCAL, Job;

    /// The ranks that share memory. If unset or `*`, all those of a machine do.
    cliques: Option<OsString> = None, Kind::Cliques, RANKWIRE_CLIQUES | MPICH_SHM_CLIQUES | MPICH_SHM_CLICKS, Job;

    /// The first rank of the only clique, unless cliques are listed.
    clique_low: Option<usize> = None, RANK, RANKWIRE_CLIQUE_LOW | MPICH_SHM_LOW, Job;

    /// The last rank of that clique.
    clique_high: Option<usize> = None, RANK, RANKWIRE_CLIQUE_HIGH | MPICH_SHM_HIGH, Job;

    /// The network interface for TCP, and for libfabric over sockets. If unset, a working one is found.
    iface: Option<OsString> = None, Kind::Text, RANKWIRE_IFACE | HYDRA_IFACE;

    /// The eager limit on TCP. If unset, it is eight times the general one.
    tcp_eager_limit: Option<usize> = None, MESSAGE_LIMIT, RANKWIRE_TCP_EAGER_LIMIT | MPICH_TCPLONGVLONGTHRESH;

    /// The time after which a host that does not answer counts as lost, or 0 for never.
    network_timeout: usize = 20, Kind::Seconds, RANKWIRE_NETWORK_TIMEOUT;

    /// The adapter for libfabric, such as `mlx5_0`, or several with commas. If unset, a host's fastest are dealt to its ranks.
    fabric_adapter: Option<OsString> = None, Kind::Text, RANKWIRE_FABRIC_ADAPTER;

    /// The eager limit on libfabric. If unset, it is TCP's on the providers `tcp` and `net`, and else the general one.
    fabric_eager_limit: Option<usize> = None, MESSAGE_LIMIT, RANKWIRE_FABRIC_EAGER_LIMIT;

    /// The registered descriptors that a rank has for sending over libfabric, and as many for receiving.
    fabric_descriptors: usize = 256, Kind::Count { min: 8, max: 1 << 16 }, RANKWIRE_FABRIC_DESCRIPTORS;

    /// Whether a rank that waits for libfabric keeps polling, or sleeps after a while.
    fabric_blocks: bool = true, Kind::OneOf(&["polled", "blocking"]), RANKWIRE_FABRIC_COMPLETION;

    /// Whether buffers may be in a GPU's memory. If not, no driver is loaded, and none is asked about any buffer.
    gpu: bool = true, Kind::Switch, RANKWIRE_GPU | MPIR_CVAR_ENABLE_GPU;

    /// Whether the ranks of a host copy from device to device. If not, all goes through host memory.
    gpu_ipc: bool = true, Kind::Switch, RANKWIRE_GPU_IPC;

    /// Whether reductions and derived datatypes run as kernels on the GPU.
    gpu_kernels: bool = true, Kind::Switch, RANKWIRE_GPU_KERNELS;

    /// The kinds of memory that the program asks for, such as `cuda:device`. `mpiexec -memory-alloc-kinds` sets it.
    memory_alloc_kinds: Option<OsString> = None, Kind::Text, RANKWIRE_MEMORY_ALLOC_KINDS;

    /// The most unreceived eager messages that a process holds from one peer, per lane.
    credits: usize = 65536, Kind::Count { min: 0, max: 1 << 30 }, RANKWIRE_CREDITS | MPI_BUF_THRESH, Job;

    /// The most bytes that a process spends on unreceived messages, counting 384 for each besides its data.
    memory_cap: usize = 256 * MIB, ANY_SIZE, RANKWIRE_MEMORY_CAP | MPI_MEM_THRESH, Job;

    /// Thresholds and algorithms, as `name=value` with commas between. `rankwire info` lists the names.
    tuning: Option<OsString> = None, Kind::Text, RANKWIRE_TUNING, Job;

    /// A made-up machine to tune for, in place of the real one. Each count is within one of the part before. It binds no rank.
    topology: Option<OsString> = None, Kind::Topology, RANKWIRE_TOPOLOGY, Job;

    /// Who makes progress while the program computes: nobody, a thread that stays in MPI, or a helper thread when a peer waits. `MPICH_SHM_SINGLETHREAD=0` means `thread`.
    progress: Progress = Progress::OnDemand, Kind::OneOf(&["polling", "thread", "on-demand"]),
        RANKWIRE_PROGRESS | MPIR_CVAR_ASYNC_PROGRESS | MPICH_SHM_SINGLETHREAD;

    /// A private directory that several hosts share, for the names of `MPI_Publish_name`. If unset, a name holds for its own job and on its machine.
    names_dir: Option<OsString> = None, Kind::Text, RANKWIRE_NAMES_DIR;

    /// The time after which mpiexec ends a job, or 0 for no limit.
    timeout: usize = 0, Kind::Seconds, RANKWIRE_TIMEOUT | MPIEXEC_TIMEOUT, Tools;

    /// The error handler before `MPI_Init`, and of the predefined communicators. `mpiexec -initial-errhandler` sets it.
    initial_errhandler: Errhandler = Errhandler::Fatal, Kind::OneOf(&Errhandler::NAMES), RANKWIRE_INITIAL_ERRHANDLER;

    /// Whether mpiexec looks for deadlocks.
    deadlock: bool = true, Kind::Switch, RANKWIRE_DEADLOCK, Tools;

    /// Whether mpiexec traces the ranks, to give the backtrace of one that crashes.
    backtrace: bool = true, Kind::Switch, RANKWIRE_BACKTRACE, Tools;

    /// Whether every send is synchronous, and the program's use of MPI is checked. `mpiexec -strict` sets it.
    strict: bool = false, Kind::Switch, RANKWIRE_STRICT, Job;

    /// In a strict run, which sender a wildcard receive takes where it has the choice. With 0 it is the first that came.
    match_seed: usize = 0, Kind::Count { min: 0, max: i32::MAX as usize }, RANKWIRE_MATCH_SEED;

    /// Whether `long double` travels in a form that x86-64 and aarch64 share, even if this job's processors are alike. Unlike jobs need it to meet.
    heterogeneous: bool = false, Kind::Switch, RANKWIRE_HETEROGENEOUS, Job;

    /// The host file that mpiexec reads if it is given no hosts.
    hostfile: Option<OsString> = None, Kind::Text, RANKWIRE_HOSTFILE | HYDRA_HOST_FILE | I_MPI_HYDRA_HOST_FILE | OMPI_MCA_orte_default_hostfile, Tools;

    /// How mpiexec starts its agents: `ssh`, `slurm`, `lsf`, `sge`, `flux` or `fork`. `mpiexec -launcher` sets it.
    launcher: Option<OsString> = None, Kind::Text, RANKWIRE_LAUNCHER, Tools;

    /// The command by which mpiexec reaches other hosts, with any options of its own.
    ssh: OsString = "ssh".into(), Kind::Text, RANKWIRE_SSH | HYDRA_LAUNCHER_EXEC, Tools;

    /// The most hosts that one agent starts. Beyond that, agents start each other.
    fanout: usize = 32, Kind::Count { min: 1, max: 1024 }, RANKWIRE_FANOUT, Tools;

    /// Whether mpiexec puts Rankwire's library under programs that would load MPICH or Open MPI.
    redirect: bool = true, Kind::Switch, RANKWIRE_REDIRECT, Tools;

    /// The CRIU that takes the images for `mpiexec -checkpoint-dir`.
    criu: OsString = "criu".into(), Kind::Text, RANKWIRE_CRIU, Tools;
    /// The wave from which a program that makes its own checkpoints resumes. If unset, it is the last.
    checkpoint_wave: Option<usize> = None, Kind::Count { min: 1, max: i32::MAX as usize }, RANKWIRE_CHECKPOINT_WAVE, Job;
    /// The compiler behind mpicc, with any options of its own.
    cc: OsString = "cc".into(), Kind::Text, RANKWIRE_CC | MPICH_CC, Tools;

    /// The compiler behind mpicxx, with any options of its own.
    cxx: OsString = "c++".into(), Kind::Text, RANKWIRE_CXX | MPICH_CXX, Tools;

    /// The Fortran compiler behind mpifort, with any options of its own.
    fc: OsString = "gfortran".into(), Kind::Text, RANKWIRE_FC | MPICH_FC, Tools;
}

impl Settings {
    /// The sockets, the NUMA nodes of each, the L3 caches of each of those, and the cores of each cache.
    pub fn made_up_topology(&self) -> Option<[usize; 4]> {
        topology::parse(self.topology.as_ref()?.to_str()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_can_be_typed() {
        let defaults = Settings::default();
        for setting in TABLE.iter().filter(|setting| setting.value(&defaults).is_some()) {
            assert_eq!(
                Settings::from_variables([(setting.name, setting.show(&defaults))]),
                Ok(defaults.clone())
            );
        }
    }

    #[test]
    fn every_field_holds_values_of_its_kind() {
        for setting in TABLE {
            let value = match setting.kind {
                Kind::Size { min, .. } | Kind::Count { min, .. } => Value::Number(min),
                Kind::Seconds => Value::Number(1),
                Kind::Switch | Kind::OneOf(_) => Value::Switch(false),
                Kind::Text => Value::Text("x".into()),
                Kind::Transports => Value::Text("tcp".into()),
                Kind::Topology => Value::Text("core:2".into()),
                Kind::Cliques => Value::Text("*".into()),
            };
            let mut settings = Settings::default();
            (setting.write)(&mut settings, value.clone());
            assert_eq!(setting.value(&settings), Some(value), "{}", setting.name);
        }
    }

    #[test]
    fn the_docs_match_the_table() {
        let defaults = Settings::default();
        let row = |setting: &Setting| {
            let aliases: Vec<_> = setting.aliases.iter().map(|alias| format!(" or `{alias}`")).collect();
            let (name, aliases, default) = (setting.name, aliases.concat(), setting.show(&defaults));
            format!("| `{name}`{aliases} | {default} | {} | {} |", setting.kind, setting.help())
        };
        let wanted: Vec<_> = TABLE.iter().map(row).collect();
        let docs = include_str!("../../../docs/settings.md");
        let found: Vec<_> = docs.lines().filter(|line| line.starts_with("| `RANKWIRE_")).collect();
        assert!(found == wanted, "docs/settings.md should have these rows:\n{}", wanted.join("\n"));
    }
}
