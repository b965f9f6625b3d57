//! What a pool's daemons and their clients tell each other. A change here needs a new `link::VERSION`.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::launcher::Launcher;
use crate::link::VERSION;

/// The subcommand of `rankwire` that is a daemon.
pub const SUBCOMMAND: &str = "pool-daemon";

/// Each user and release has a pool of its own.
pub fn socket_name() -> String {
    format!("rankwire-pool-{}-{VERSION}", rankwire_sys::host::user())
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    /// The first message to a daemon.
    Setup(Box<Setup>),
    /// Why a daemon cannot run.
    Refusal(String),
    /// The first message to a client. The hub also sends it to the daemons whenever it changes.
    Roster(Vec<Member>),
    Beat,
    /// Starts an agent. From a client it is the last message, and the agent's own link follows.
    Open {
        channel: u64,
        host: String,
        binary: OsString,
    },
    Data {
        channel: u64,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    Close {
        channel: u64,
    },
    /// Towards the hub a request, and to a client the answer.
    Stop,
}

#[derive(Serialize, Deserialize)]
pub struct Setup {
    /// The daemon's own, as the roster has it.
    pub host: String,
    pub network_timeout: Duration,
    /// For the hub: the members, and how to reach them.
    pub hub: Option<(Launcher, Vec<Member>)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub host: String,
    pub slots: usize,
    pub state: State,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum State {
    Starting,
    Up,
    /// With the cause.
    Lost(String),
}
