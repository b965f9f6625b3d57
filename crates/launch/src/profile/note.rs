//! What collectors tell each other. A change here needs a new `link::VERSION`.

use rankwire_job::logbook::{Histogram, MeetingKey, Sizes};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Note {
    /// Asks the parent for the time on mpiexec's clock.
    Question,
    Answer(u64),
    Batch(Batch),
    Summary(Box<Summary>),
}

/// What a rank has recorded since its last batch.
#[derive(Default, Serialize, Deserialize)]
pub struct Batch {
    /// Events as they go into the trace.
    pub text: String,
    pub ends: Vec<End>,
    pub meetings: Meetings,
}

/// Names a call site, alike on all ranks whose programs are the same files.
pub type SiteKey = u64;

#[derive(Default, Serialize, Deserialize)]
pub struct Meetings {
    pub rank: u32,
    /// Ranks with the same number have the same clock.
    pub host: u64,
    pub arrivals: Vec<Arrival>,
    pub waits: Vec<Wait>,
}

#[derive(Serialize, Deserialize)]
pub struct Arrival {
    pub meeting: MeetingKey,
    pub time: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Wait {
    pub site: SiteKey,
    pub start: u64,
    pub end: u64,
    pub meetings: Vec<MeetingKey>,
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
#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub rank: usize,
    pub host: String,
    pub run: u64,
    pub inside: u64,
    pub rows: Vec<Row>,
    /// The messages and bytes to each block of ranks.
    pub traffic: Vec<[u64; 2]>,
    pub sites: Vec<Site>,
    pub sizes: Histogram,
    pub lost_events: u64,
}

/// In words, such as "at app.c:12 in main".
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Place {
    pub here: Option<String>,
    /// Where that function was called.
    pub caller: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Site {
    pub key: SiteKey,
    pub function: String,
    pub place: Place,
    pub calls: u64,
    pub time: u64,
    pub sizes: Sizes,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    pub is_communicator: bool,
    pub calls: u64,
    pub time: u64,
    pub bytes: u64,
}
