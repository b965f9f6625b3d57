//! Failures to talk to the launcher.

use std::io;
use std::os::fd::RawFd;

use crate::FD_VARIABLE;
use crate::message::ProtocolError;

/// A failure to talk to the launcher.
#[derive(Debug, thiserror::Error)]
pub enum PmiError {
    #[error(
        "{variable} is {size}, but the launcher that set it offers neither PMI-1 nor PMIx, so the ranks cannot \
         find each other; use `srun --mpi=pmi2`, `srun --mpi=pmix` or Rankwire's mpiexec, or put \
         `mpiexec -n 1` before the program to run each copy alone"
    )]
    Foreign { variable: &'static str, size: u32 },
    #[error(
        "{FD_VARIABLE}={0} is not a connection to a launcher; a script that starts this program must leave \
         that descriptor open, or put `mpiexec -n 1` before the program to run it alone"
    )]
    NotConnected(RawFd),
    #[error("the launcher's {variable}={value:?} is not valid")]
    BadVariable { variable: &'static str, value: String },
    #[error("cannot reach the launcher at {address}: {cause}")]
    Unreachable { address: String, cause: io::Error },
    #[error("lost the connection to the launcher: {0}")]
    Io(#[from] io::Error),
    #[error(
        "the launcher has hung up ({0}); each process that it starts can run only one MPI program, so put \
         `mpiexec -n 1` before any further one"
    )]
    HungUp(io::Error),
    #[error("bad reply from the launcher: {0}")]
    Protocol(#[from] ProtocolError),
    #[error("the launcher refused `{command}`: {reason}")]
    Refused { command: String, reason: String },
    #[error("{0:?} cannot be sent by PMI-1, which takes short words of visible ASCII without `=`")]
    Unsendable(String),
    #[error(
        "the launcher offers PMIx, but its library cannot be loaded ({0}); install it (libpmix2 on Debian), \
         add its directory to LD_LIBRARY_PATH, or use `srun --mpi=pmi2` or Rankwire's mpiexec"
    )]
    NoPmixLibrary(io::Error),
    #[error(
        "cannot join the job by PMIx: {0}; put the launcher's own libpmix.so.2 first on LD_LIBRARY_PATH, \
         or use `srun --mpi=pmi2` or Rankwire's mpiexec"
    )]
    PmixRefused(io::Error),
    #[error("cannot talk to the launcher: {0}")]
    Pmix(io::Error),
}
