//! What collectors tell each other. A change here needs a new `link::VERSION`.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Note {
    /// Asks the parent for the time on mpiexec's clock.
    Question,
    Answer(u64),
    Batch(Batch),
    Summary(Summary),
}

/// A piece of the trace.
#[derive(Default, Serialize, Deserialize)]
pub struct Batch {
    /// Events as they go into the file.
    pub text: String,
    pub ends: Vec<End>,
}

/// Messages with the same envelope are matched in the order of sending.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Envelope {
    pub context: u64,
    pub from: u32,
    pub to: u32,
    pub tag: i32,
}

/// One end of a message.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct End {
    pub envelope: Envelope,
    pub thread: u32,
    pub time: u64,
    pub bytes: u64,
    /// `None` for a send. For a receive, how many earlier messages belong to receives that end later.
    pub overtaken: Option<u32>,
}

/// All that a rank has counted. Times are in nanoseconds.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub rank: usize,
    pub host: String,
    pub run: u64,
    pub inside: u64,
    pub rows: Vec<Row>,
    /// The messages and bytes to each block of ranks.
    pub traffic: Vec<[u64; 2]>,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    pub is_communicator: bool,
    pub calls: u64,
    pub time: u64,
    pub bytes: u64,
}
