//! The options that ask for a profile, a trace or a report.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// What the user has asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wishes {
    pub profile: bool,
    pub trace: Option<OsString>,
    pub report: Option<OsString>,
}
