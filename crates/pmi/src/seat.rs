//! Telling a rank from a program that a rank has started.
//!
//! Both have the launcher's variables, and we may not change the environment. So the process that joins
//! the job listens on a socket named after those variables, and a later one finds the seat taken.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::{env, fs, io, mem};

use rankwire_sys::socket::{Kind, Socket};

use crate::{FD_VARIABLE, RANK_VARIABLE};

/// Those that differ between ranks, and between the jobs on a host.
const NAMING_VARIABLES: [&str; 11] = [
    FD_VARIABLE,
    RANK_VARIABLE,
    "PMI_PORT",
    "PMI_ID",
    "PMIX_NAMESPACE",
    "PMIX_RANK",
    "PMIX_SERVER_URI2",
    "PMIX_SERVER_TMPDIR",
    "SLURM_JOB_ID",
    "SLURM_STEP_ID",
    "SLURM_PROCID",
];

/// Holds the seat until this process ends: it may start programs after it has left the job, too.
pub fn take() {
    // Without it the rank can still run.
    mem::forget(Socket::listen(Kind::Stream, &name()));
}

pub fn is_taken() -> bool {
    // Nobody accepts these connections, so after some thousands the backlog is full.
    Socket::connect(Kind::Stream, &name()).err().is_none_or(|error| error.kind() == io::ErrorKind::WouldBlock)
}

fn name() -> String {
    let mut digest = DefaultHasher::new();
    NAMING_VARIABLES.map(env::var_os).hash(&mut digest);
    // With an inherited socket, no variable of Hydra's names the job. But each rank leads a session.
    env::var_os(FD_VARIABLE).and_then(|_| session()).hash(&mut digest);
    format!("rankwire-seat-{:016x}", digest.finish())
}

fn session() -> Option<u32> {
    let status = fs::read("/proc/self/stat").ok()?;
    // The fields before the last parenthesis hold the program's name, which may be anything.
    let fields = status.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(fields).ok()?.split_whitespace().nth(3)?.parse().ok()
}
