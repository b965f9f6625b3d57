//! The ways in which a running job fails.

use std::time::Duration;
use std::{fmt, io};

use rankwire_pmi::ProtocolError;
use rankwire_sys::process::{Signal, signal_name};

use crate::front::ENDING_SIGNALS;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("rank {rank} was killed by {}", Named(*signal))]
    Killed { rank: usize, signal: i32 },
    #[error("rank {rank} exited with status {status}")]
    Exited { rank: usize, status: u8, finalized: bool },
    #[error("rank {rank} aborted the job with code {code}")]
    Aborted { rank: usize, code: i32 },
    #[error("rank {rank} exited without calling MPI_Finalize")]
    SkippedFinalize { rank: usize },
    #[error("rank {rank} exited without calling MPI_Init, which other ranks have called")]
    SkippedInit { rank: usize },
    #[error("rank {rank} sent a bad PMI request: {cause}")]
    Protocol { rank: usize, cause: ProtocolError },
    #[error("rank {rank} does not read the replies to its PMI requests")]
    Deaf { rank: usize },
    #[error("the job timed out after {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("the job was ended by {}", Named(.0.as_raw()))]
    Interrupted(Signal),
    #[error("the job lost its mpiexec")]
    Abandoned,
    #[error("cannot write the job's output: {0}")]
    Output(io::Error),
}

impl Failure {
    /// Whether the other ranks have to go too. After `MPI_Finalize`, none waits for this one.
    pub fn is_fatal(&self) -> bool {
        !matches!(self, Failure::Exited { finalized: true, .. })
    }

    /// Whether this is how a rank dies when a signal is sent to mpiexec's whole process group.
    pub fn may_echo_an_interrupt(&self) -> bool {
        matches!(self, Failure::Killed { signal, .. } if ENDING_SIGNALS.map(Signal::as_raw).contains(signal))
    }

    /// A reader such as `head` that has had enough is no news, and neither is `kill -9`.
    pub fn needs_telling(&self) -> bool {
        !self.is_broken_pipe() && !matches!(self, Failure::Abandoned)
    }

    /// mpiexec's exit status.
    pub fn status(&self) -> u8 {
        let by_signal = |number: i32| 128 + number as u8;
        match *self {
            Failure::Killed { signal, .. } => by_signal(signal),
            Failure::Interrupted(signal) => by_signal(signal.as_raw()),
            Failure::Output(_) if self.is_broken_pipe() => by_signal(Signal::PIPE.as_raw()),
            Failure::Exited { status, .. } => status,
            // A status has eight bits, and a code such as 256 must not pass for success.
            Failure::Aborted { code, .. } if code == 0 || code as u8 != 0 => code as u8,
            // As timeout(1) has it.
            Failure::TimedOut(_) => 124,
            _ => 1,
        }
    }

    fn is_broken_pipe(&self) -> bool {
        matches!(self, Failure::Output(error) if error.kind() == io::ErrorKind::BrokenPipe)
    }
}

struct Named(i32);

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "signal {}", self.0)?;
        signal_name(self.0).map_or(Ok(()), |name| write!(f, " ({name})"))
    }
}
