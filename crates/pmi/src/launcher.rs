//! Which launcher started this process. The environment may also hold the variables of outer ones.

use std::os::fd::{IntoRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::path::PathBuf;
use std::str::FromStr;
use std::{env, fs};

use rankwire_job::control;
use rankwire_sys::process;

use crate::error::PmiError;
use crate::{FD_VARIABLE, RANK_VARIABLE, SIZE_VARIABLE, seat};

const NAMESPACE_VARIABLE: &str = "PMIX_NAMESPACE";
/// Our mpiexec sets it too, for scripts.
const OPEN_MPI_SIZE_VARIABLE: &str = "OMPI_COMM_WORLD_SIZE";

/// Variables in which launchers state how many processes they have started.
const SIZE_VARIABLES: [&str; 6] = [
    SIZE_VARIABLE,
    OPEN_MPI_SIZE_VARIABLE,
    "SLURM_STEP_NUM_TASKS",
    "MV2_COMM_WORLD_SIZE",
    "JSM_NAMESPACE_SIZE",
    "PALS_LOCAL_SIZE",
];

/// How to reach the launcher.
pub enum Offer {
    Socket { socket: UnixStream, rank: u32, size: u32 },
    Port { address: String, id: u32 },
    Pmix { library_dir: Option<PathBuf> },
}

/// `None` makes this process a world of one.
pub fn find() -> Result<Option<Offer>, PmiError> {
    let fd = env::var_os(FD_VARIABLE).map(|_| variable(FD_VARIABLE, |_| true)).transpose()?;
    // Launchers do not pass on the descriptors of outer ones, so an open one is from the nearest.
    if let Some(fd) = fd {
        let size = variable(SIZE_VARIABLE, |&size| size > 0)?;
        let rank = variable(RANK_VARIABLE, |&rank| rank < size)?;
        if let Some(socket) = unix_socket(fd) {
            return Ok(Some(Offer::Socket { socket, rank, size }));
        }
    }
    let (port, namespace) = (env::var("PMI_PORT").ok(), pmix_namespace());
    if (fd.is_some() || port.is_some() || namespace.is_some()) && seat::is_taken() {
        return Ok(None);
    }
    // Open MPI 5 says where its libraries are, which the loader may not know.
    let pmix = Offer::Pmix { library_dir: env::var_os("OMPI_LIBDIR_LOC").map(PathBuf::from) };
    match (namespace, port, fd) {
        (Some(_), None, None) => Ok(Some(pmix)),
        (Some(namespace), ..) if is_from_parent(NAMESPACE_VARIABLE, &namespace) => Ok(Some(pmix)),
        (_, Some(address), _) => Ok(Some(Offer::Port { address, id: variable("PMI_ID", |_| true)? })),
        (_, None, Some(_)) if is_under_our_mpiexec() => {
            let is_inner =
                |variable: &str, value: &str| variable != SIZE_VARIABLE && is_from_parent(variable, value);
            refuse_foreign_launchers(is_inner).map(|()| None)
        }
        (_, None, Some(fd)) => Err(PmiError::NotConnected(fd)),
        (None, None, None) => refuse_foreign_launchers(|_, _| true).map(|()| None),
    }
}

/// Whether a launcher has started this process or one of its ancestors. It connects to nothing.
pub fn is_launched() -> bool {
    [FD_VARIABLE, "PMI_PORT"].iter().any(|variable| env::var_os(variable).is_some())
        || pmix_namespace().is_some()
        || refuse_foreign_launchers(|_, _| true).is_err()
}

/// Its ranks take no seat: whoever has its variables without its socket was started by a rank.
pub fn is_under_our_mpiexec() -> bool {
    env::var_os(control::FD_VARIABLE).is_some()
}

/// `libpmix` leaves its TCP socket open in a rank's children, perhaps under an outer launcher's number.
fn unix_socket(fd: RawFd) -> Option<UnixStream> {
    let socket = process::adopt_socket(fd)?;
    if socket.local_addr().is_err() {
        let _not_ours_to_close = socket.into_raw_fd();
        return None;
    }
    Some(socket)
}

/// Leaves out that of an outer step of Slurm's, which `srun` passes on to all tasks of the inner one.
fn pmix_namespace() -> Option<String> {
    let namespace = env::var(NAMESPACE_VARIABLE).ok()?;
    let its_step = namespace.strip_prefix("slurm.pmix.").and_then(|numbers| numbers.rsplit('.').next());
    let is_outer = its_step.zip(env::var("SLURM_STEP_ID").ok()).is_some_and(|(its, ours)| its != ours);
    (!is_outer).then_some(namespace)
}

/// Whether our parent set this variable, and was not started with it. Slurm's daemon hides its own.
fn is_from_parent(variable: &str, value: &str) -> bool {
    let environment = fs::read(format!("/proc/{}/environ", parent_id())).unwrap_or_default();
    let entry = format!("{variable}={value}");
    !environment.split(|&byte| byte == 0).any(|theirs| theirs == entry.as_bytes())
}

/// Running on as many worlds of one would give wrong results in silence.
fn refuse_foreign_launchers(counts: impl Fn(&str, &str) -> bool) -> Result<(), PmiError> {
    for variable in SIZE_VARIABLES {
        let value = env::var(variable).unwrap_or_default();
        if let Ok(size @ 2..) = value.parse()
            && !(variable == OPEN_MPI_SIZE_VARIABLE && is_under_our_mpiexec())
            && counts(variable, &value)
        {
            return Err(PmiError::Foreign { variable, size });
        }
    }
    Ok(())
}

fn variable<T: FromStr>(variable: &'static str, is_valid: impl Fn(&T) -> bool) -> Result<T, PmiError> {
    let value = env::var_os(variable).unwrap_or_default().to_string_lossy().into_owned();
    value.parse().ok().filter(is_valid).ok_or(PmiError::BadVariable { variable, value })
}
