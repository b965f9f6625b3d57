//! Which of mpiexec's variables travel to other hosts, and which belong to a host.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};

use rankwire_pmi::{PARENT_VARIABLE, SPAWNER_VARIABLE};

pub type Environment = BTreeMap<OsString, OsString>;

/// Variables that describe a host or a login. A rank gets those of its own host. `*` is any ending.
const HOST_SPECIFIC: [&str; 29] = [
    "HOST",
    "HOSTNAME",
    "DISPLAY",
    "XAUTHORITY",
    "KRB5CCNAME",
    "DBUS_SESSION_BUS_ADDRESS",
    "SSH_*",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_*",
    "SLURMD_NODENAME",
    "SLURM_CPUS_ON_NODE",
    "SLURM_CPU_BIND*",
    "SLURM_GPUS_ON_NODE",
    "SLURM_GTIDS",
    "SLURM_JOB_GPUS",
    "SLURM_LOCALID",
    "SLURM_NODEID",
    "SLURM_PROCID",
    "SLURM_STEP*",
    "SLURM_TASK_PID",
    "SLURM_TOPOLOGY_*",
    "SLINGSHOT_*",
    "FLUX_URI",
    "LSB_BIND_*",
    "SGE_BINDING",
    "SGE_JOB_SPOOL_DIR",
    "PBS_NODENUM",
    "PBS_TASKNUM",
    "PBS_VNODENUM",
];

const GPU_CHOICES: [&str; 4] =
    ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"];

/// Variables that travel, but that a scheduler knows better. Each list follows the sign that one has set them.
const SCHEDULERS_CHOICES: [(&str, &[&str]); 3] = [
    ("SLURM_STEP_GPUS", &GPU_CHOICES),
    // Where LSF has made no choice, blaunch passes on mpiexec's.
    ("LSB_JOBID", &GPU_CHOICES),
    // The folder is named for the queue, which may differ between hosts.
    ("SGE_JOB_SPOOL_DIR", &["TMPDIR", "TMP"]),
];

/// Those of this process's variables that every host gets.
pub fn travelling() -> Environment {
    let is_spawned = env::var_os(SPAWNER_VARIABLE).is_some();
    env::vars_os()
        .filter(|(name, _)| !is_host_specific(name) && (is_spawned || name != PARENT_VARIABLE))
        .collect()
}

/// Those that this host adds.
pub fn resident() -> impl Iterator<Item = (OsString, OsString)> {
    let made = SCHEDULERS_CHOICES.into_iter().filter(|(sign, _)| env::var_os(sign).is_some());
    let chosen: Vec<_> = made.flat_map(|(_, names)| names).collect();
    env::vars_os().filter(move |(name, _)| is_host_specific(name) || chosen.iter().any(|it| name == **it))
}

/// One of this process's own, unless it is blank.
pub fn variable(name: &str) -> Option<String> {
    env::var_os(name).map(|text| text.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
}

fn is_host_specific(variable: &OsStr) -> bool {
    let name = variable.as_encoded_bytes();
    HOST_SPECIFIC.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start.as_bytes()),
        None => name == pattern.as_bytes(),
    })
}

/// `OMP_NUM_THREADS` has a number for each level of nesting.
pub fn openmp_threads(environment: &Environment) -> Option<usize> {
    let levels = environment.get(OsStr::new("OMP_NUM_THREADS"))?.to_str()?.split(',');
    levels
        .map(|level| level.trim().parse().ok())
        .try_fold(1, |all: usize, level| Some(all.saturating_mul(level?)))
}
