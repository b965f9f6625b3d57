//! The options that ask for checkpoints, and those that say how to restart.

use std::ffi::OsString;

use rankwire_sys::process::{Signal, signal_name};
use serde::{Deserialize, Serialize};

const SIGNALS: [Signal; 7] =
    [Signal::HUP, Signal::INT, Signal::USR1, Signal::USR2, Signal::ALARM, Signal::TERM, Signal::XCPU];
pub const SIGNAL_NAMES: &str = "HUP, INT, USR1, USR2, ALRM, TERM or XCPU";

/// By its number or name.
pub fn signal_named(text: &str) -> Option<i32> {
    let name = text.trim().to_ascii_uppercase();
    let has_name = |number| signal_name(number).is_some_and(|known| known == name || known[3..] == name);
    SIGNALS.map(Signal::as_raw).into_iter().find(|&number| has_name(number) || name == number.to_string())
}

/// What the user has asked for.
#[derive(Debug, Default, PartialEq)]
pub struct Wishes {
    pub directory: Option<OsString>,
    /// In seconds, with 0 for never.
    pub every: Option<usize>,
    pub signal: Option<i32>,
    /// The one to resume from.
    pub wave: Option<u64>,
    pub changed_files: Option<Choice>,
    pub sequel: Option<Sequel>,
}

/// What to do with a file if a restart cannot tell what it should hold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Choice {
    Rewind,
    Keep,
}

impl Choice {
    pub const ADVICE: &str = "`-changed-files rewind` takes back what can be taken back, \
        and `-changed-files keep` goes on with things as they are";

    pub fn named(name: &str) -> Option<Choice> {
        [("rewind", Choice::Rewind), ("keep", Choice::Keep)]
            .into_iter()
            .find(|it| it.0 == name)
            .map(|it| it.1)
    }
}

/// What the input of a restart is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sequel {
    /// The job's input again, from its start.
    Same,
    /// What follows on what the job has had.
    Rest,
}

impl Sequel {
    pub fn named(name: &str) -> Option<Sequel> {
        [("same", Sequel::Same), ("rest", Sequel::Rest)].into_iter().find(|it| it.0 == name).map(|it| it.1)
    }
}
