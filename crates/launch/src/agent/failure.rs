//! The ways in which a running job fails.

use std::time::Duration;
use std::{fmt, io};

use rankwire_sys::process::{Signal, signal_name};
use serde::{Deserialize, Serialize};

use crate::front::ENDING_SIGNALS;

/// A rank of the world, with its host if the job has other hosts than mpiexec's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rank {
    pub number: usize,
    pub host: Option<String>,
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {}", self.number)?;
        self.host.as_ref().map_or(Ok(()), |host| write!(f, " on {host}"))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Failure {
    #[error("{rank} was killed by {}", Named(*signal))]
    Killed { rank: Rank, signal: i32 },
    #[error("{rank} exited with status {status}")]
    Exited { rank: Rank, status: u8, finalized: bool },
    #[error("{rank} aborted the job with code {code}")]
    Aborted { rank: Rank, code: i32 },
    #[error("{rank} exited without calling MPI_Finalize")]
    SkippedFinalize { rank: Rank },
    #[error("{rank} exited without calling MPI_Init, which other ranks have called")]
    SkippedInit { rank: Rank },
    #[error("{rank} has exited, but other ranks have started another MPI program")]
    SkippedSequel { rank: Rank },
    #[error("cannot clear the shared memory for the ranks' next program: {0}")]
    NoSequel(String),
    #[error("{rank} sent a bad PMI request: {cause}")]
    Protocol { rank: Rank, cause: String },
    #[error("{rank} does not read the replies to its PMI requests")]
    Deaf { rank: Rank },
    #[error("a rank has died while others are in MPI_Init, which no job survives")]
    DiedInInit,
    #[error(
        "the ranks use different builds of Rankwire, or different MPIs: some wait in MPI_Init for others that are past it"
    )]
    Strangers,
    /// These two have a table of the ranks.
    #[error("deadlock: every rank waits, and no message is on its way\n{0}")]
    Deadlock(String),
    #[error("the job timed out after {} s{}", .0.as_secs(), .1.iter().map(|table| format!("\n{table}")).collect::<String>())]
    TimedOut(Duration, Option<String>),
    #[error("the job was ended by {}", Named(*.0))]
    Interrupted(i32),
    #[error("the job lost its mpiexec")]
    Abandoned,
    #[error("cannot write the job's output: {0}")]
    Output(String),
    #[error("the job's output has no reader")]
    ReaderLeft,
    #[error("cannot start the job on {host}: {cause}")]
    Unreachable { host: String, cause: String },
    #[error("lost host {host}: {cause}")]
    Lost { host: String, cause: String },
    /// It is no failure, but ends the job like one.
    #[error("{0}")]
    Saved(String),
    #[error("{0}")]
    Checkpoint(String),
    /// Another host's error, as that would have told it.
    #[error("{message}")]
    NotStarted { message: String, status: u8 },
}

impl Failure {
    pub fn of_output(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe {
            Failure::ReaderLeft
        } else {
            Failure::Output(error.to_string())
        }
    }

    /// What mpiexec is told of a failure on another host, where a signal is not the user's word to the job.
    pub fn as_seen_from_afar(&self, host: &str) -> Self {
        let cause = match self {
            Failure::Interrupted(signal) => format!("its agent got {}", Named(*signal)),
            Failure::Abandoned => "its agent was killed".into(),
            other => return other.clone(),
        };
        Failure::Lost { host: host.into(), cause }
    }

    /// Someone wants the job gone, so a reader who takes no output must not keep it.
    pub fn is_urgent(&self) -> bool {
        matches!(self, Failure::TimedOut(..) | Failure::Interrupted(_) | Failure::Abandoned)
    }

    /// Whether the other ranks have to go too. After `MPI_Finalize`, none waits for this one.
    pub fn is_fatal(&self) -> bool {
        !matches!(self, Failure::Exited { finalized: true, .. })
    }

    /// Whether it is only the end of one rank, which the others may survive.
    pub fn is_only_a_death(&self) -> bool {
        matches!(self, Failure::Killed { .. } | Failure::Exited { .. } | Failure::SkippedFinalize { .. })
    }

    /// Whether this is how a rank dies when a signal is sent to mpiexec's whole process group.
    pub fn may_echo_an_interrupt(&self) -> bool {
        matches!(self, Failure::Killed { signal, .. } if ENDING_SIGNALS.map(Signal::as_raw).contains(signal))
    }

    /// A reader such as `head` that has had enough is no news, and neither is `kill -9`.
    pub fn needs_telling(&self) -> bool {
        !matches!(self, Failure::ReaderLeft | Failure::Abandoned)
    }

    /// mpiexec's exit status.
    pub fn status(&self) -> u8 {
        let by_signal = |number: i32| 128 | number as u8;
        match *self {
            Failure::Killed { signal, .. } | Failure::Interrupted(signal) => by_signal(signal),
            Failure::ReaderLeft => by_signal(Signal::PIPE.as_raw()),
            Failure::Exited { status, .. } | Failure::NotStarted { status, .. } => status,
            // A status has eight bits, and a code such as 256 must not pass for success.
            Failure::Aborted { code, .. } if code == 0 || code as u8 != 0 => code as u8,
            // EX_TEMPFAIL, by which a scheduler may know to queue the job again.
            Failure::Saved(_) => 75,
            // As timeout(1) has it.
            Failure::TimedOut(..) => 124,
            _ => 1,
        }
    }
}

pub struct Named(pub i32);

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "signal {}", self.0)?;
        signal_name(self.0).map_or(Ok(()), |name| write!(f, " ({name})"))
    }
}
