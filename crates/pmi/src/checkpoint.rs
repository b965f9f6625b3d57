//! What our agent and a rank say to each other for a checkpoint.
//!
//! An image is always resumed by the release that made it, so this may change freely.

use std::ffi::OsString;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use rankwire_job::control;
use rankwire_sys::lifeline::Lifeline;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const LONGEST_MESSAGE: usize = 64 << 10;

/// From the agent, in the order of a wave.
#[derive(Debug, Serialize, Deserialize)]
pub enum Cue {
    /// It comes with the host's control file, and waits for the rank from its start.
    Start,
    /// Begin nothing that a checkpoint cannot hold. It has the number of the attempt.
    Ready(u64),
    /// Some rank is not ready, so go on as before.
    Release,
    /// Pause, and drain the channels. Go on answering markers.
    Drain,
    /// All channels are empty: stop looking at them.
    Halt,
    /// Close the transports, and hand over the files of shared windows.
    Close,
    /// For these three the rank's other threads are stopped. First, note the time and unmap the windows.
    Unmap,
    /// It comes with that window's file.
    Map(usize),
    /// This is a restart, so the clock may be another machine's.
    SetClock,
    /// It comes with a new control file, and has the settings that are to change.
    Resume(Vec<(OsString, OsString)>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// The rank is in MPI, and this thread takes the cues.
    Joined {
        process: i32,
        thread: i32,
    },
    Ready {
        attempt: u64,
        obstacle: Option<String>,
    },
    /// It comes with the file of the next shared window.
    Window,
    /// A rank that is tied must stay on one host with the others of its clique there.
    Closed {
        clique: u32,
        is_tied: bool,
    },
    Done,
}

/// Either end. Messages that hold no text are sent and received without allocating.
pub struct Line {
    socket: Lifeline,
    bytes: Box<[u8]>,
}

impl Line {
    fn new(socket: Lifeline) -> Line {
        Line { socket, bytes: vec![0; LONGEST_MESSAGE].into() }
    }

    /// The agent's end, and the rank's.
    pub fn pair() -> io::Result<(Line, OwnedFd)> {
        Lifeline::pair().map(|(ours, theirs)| (Line::new(ours), theirs))
    }

    /// In a job with checkpoints, a rank inherits this in place of the control file.
    pub fn inherited() -> Option<Line> {
        Lifeline::adopt(std::env::var(control::FD_VARIABLE).ok()?.parse().ok()?).map(Line::new)
    }

    pub fn say(&mut self, message: &impl Serialize, file: Option<BorrowedFd>) -> io::Result<()> {
        self.socket.send(postcard::to_slice(message, &mut self.bytes).map_err(io::Error::other)?, file)
    }

    /// Whether [`Line::hear`] would return at once, now or within that time.
    pub fn has_news(&self, patience: Duration) -> bool {
        self.socket.is_readable(patience)
    }

    pub fn hear<T: DeserializeOwned>(&mut self) -> io::Result<(T, Option<OwnedFd>)> {
        let (len, file) = self.socket.receive(&mut self.bytes)?;
        Ok((postcard::from_bytes(&self.bytes[..len]).map_err(io::Error::other)?, file))
    }
}
