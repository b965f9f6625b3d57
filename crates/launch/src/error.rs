//! Why a job could not start.

use std::io;
use std::path::PathBuf;

use rankwire_settings::SettingError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("{}, line {line}: {problem}", file.display())]
    Line { file: PathBuf, line: usize, problem: String },
    #[error("cannot read {}: {cause}", file.display())]
    File { file: PathBuf, cause: io::Error },
    #[error(transparent)]
    Setting(#[from] SettingError),
    #[error(transparent)]
    Tuning(#[from] rankwire_tuning::TuningError),
    #[error("cannot work in {}: {cause}", directory.display())]
    Directory { directory: PathBuf, cause: io::Error },
    #[error("cannot run {}: {cause}", program.display())]
    Program { program: PathBuf, cause: io::Error },
    #[error("cannot use {}, as {reason}; set RANKWIRE_REDIRECT=off to go without", module.display())]
    Redirect { module: PathBuf, reason: &'static str },
    #[error("{} is linked with {mpi}, which Rankwire cannot replace, so each rank would run alone; link it with libmpi.so.40 or with Rankwire", program.display())]
    ForeignMpi { program: PathBuf, mpi: String },
    #[error("{ranks} ranks need {needed} open files, but the hard limit (ulimit -Hn) is {limit}")]
    TooManyRanks { ranks: usize, needed: u64, limit: u64 },
    #[error("cannot start rank {rank}: {cause}")]
    Rank { rank: usize, cause: io::Error },
    #[error("on {host}: {cause}")]
    OnHost { host: String, cause: Box<Error> },
    #[error("{0}")]
    Pool(String),
    #[error("{0}")]
    Checkpoints(String),
    #[error(transparent)]
    Store(#[from] rankwire_store::Error),
    #[error(transparent)]
    System(#[from] io::Error),
}

impl Error {
    /// The exit status, following the shell's conventions.
    pub fn status(&self) -> u8 {
        match self {
            Error::Usage(_) | Error::Line { .. } | Error::File { .. } | Error::Setting(_) => 2,
            Error::Program { cause, .. } if cause.kind() == io::ErrorKind::NotFound => 127,
            Error::Program { .. } => 126,
            Error::OnHost { cause, .. } => cause.status(),
            _ => 1,
        }
    }
}
