//! What agents tell each other. A change here needs a new `link::VERSION`.

use rankwire_job::answer::Answer;
use serde::{Deserialize, Serialize};

use super::failure::{Failure, Rank};
use super::streams::Flow;
use crate::checkpoint::{Outcome, Step};
use crate::job::Assignment;
use crate::mpir::Roster;
use crate::universe::message as universe;

/// A key of the PMI store and its value.
pub type Put = (String, String);

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// The first message to an agent.
    Start(Box<Assignment>),
    Beat,
    Flow(Flow),
    /// For the barrier that follows, upwards or downwards.
    Puts(Vec<Put>),
    Order(Order),
    Report(Report),
    /// From the ledger, towards whoever has asked.
    Answer(universe::Answer),
}

/// From mpiexec's agent to all the others.
#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    LeaveBarrier,
    /// With `to_group` it also reaches the ranks' children, as a terminal's would.
    Signal {
        number: i32,
        to_group: bool,
    },
    /// Puts that question to the ranks.
    Ask(u32),
    /// A debugger is about to attach to the ranks, or has done so and lets them leave `MPI_Init`.
    MakeWay,
    Mourn(Departure),
    Take(Step),
    End(Ending),
}

/// The end of a rank, in a job that goes on without it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Departure {
    pub rank: u32,
    /// It had not finalised.
    pub has_failed: bool,
    pub status: u8,
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub rank: usize,
    pub host: String,
    pub standing: Standing,
}

/// That of a rank's first thread.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stack {
    pub process: i32,
    /// The functions from the outermost on, with their lines where there is debug information.
    pub frames: Vec<(String, Option<String>)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Standing {
    InMpi(Answer),
    /// These have not answered.
    Outside(Option<Stack>),
    Busy,
    Stopped,
    Ended,
}

impl Standing {
    pub fn answer(&self) -> Option<&Answer> {
        if let Standing::InMpi(answer) = self { Some(answer) } else { None }
    }
}

/// What the job's processes are given before they are killed.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Ending {
    /// The ranks have all succeeded, and what they left behind is not killed.
    Success,
    /// They have all ended, and what they left behind gets a moment.
    Linger,
    /// They may flush their output.
    Flush,
    /// Nothing, for a restart is going to finish their lines.
    Saved,
    Now,
}

/// From an agent to its parent, for its own host and all those below it.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Started(Roster),
    InBarrier,
    Progress(Progress),
    /// A backtrace.
    Crashed(String),
    Failed(Failure),
    Replies(u32, Vec<Reply>),
    Departed(Departure),
    Stepped(Box<Outcome>),
    Errand(universe::Errand),
    /// The processes are gone and all output is sent.
    Done,
}

/// What an agent has heard from another, and has to act on.
pub enum News {
    Order(Order),
    Roster(Roster),
    Backtrace(String),
    Failure(Failure),
    Replies(u32, Vec<Reply>),
    Departure(Departure),
    Outcome(Box<Outcome>),
    /// From the branch with that index.
    Errand(usize, universe::Errand),
    Answer(universe::Answer),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub all_ended: bool,
    pub uses_mpi: bool,
    /// Every rank that has not ended has been asleep in MPI for a while.
    pub is_quiet: bool,
    /// The most MPI programs that a rank has started.
    pub programs: usize,
    pub absentee: Option<Absentee>,
    /// A process that has outlived its host's ranks, and that a successful job waits for.
    pub leftover: Option<String>,
}

/// A rank that has exited after so many MPI programs, perhaps none. That is fine until another starts one more.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Absentee {
    pub rank: Rank,
    pub programs: usize,
}

impl Absentee {
    pub fn earliest(one: Option<Absentee>, other: Option<Absentee>) -> Option<Absentee> {
        one.into_iter().chain(other).min_by_key(|absentee| absentee.programs)
    }
}

impl Progress {
    pub fn with(self, other: &Progress) -> Progress {
        Progress {
            all_ended: self.all_ended && other.all_ended,
            uses_mpi: self.uses_mpi || other.uses_mpi,
            is_quiet: self.is_quiet && other.is_quiet,
            absentee: Absentee::earliest(self.absentee, other.absentee.clone()),
            programs: self.programs.max(other.programs),
            leftover: self.leftover.or_else(|| other.leftover.clone()),
        }
    }
}
