//! Sessions, and the process sets that they offer.

use std::ffi::OsStr;
use std::sync::Arc;

use rankwire_engine::Peer;

use crate::send_buffer::SendBuffer;
use crate::{Group, Result, Runtime, error};

pub const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

pub struct Session {
    /// This process's rank, and the size of its job.
    place: (Peer, usize),
    /// For buffered sends on the communicators that stem from this session.
    pub send_buffer: Arc<SendBuffer>,
}

impl Session {
    /// It can tell of its process sets before the process has joined its job.
    pub fn new(place: (Peer, usize)) -> Session {
        Session { place, send_buffer: Arc::default() }
    }

    /// Call it once for each session, before that communicates.
    pub fn start(runtime: &Runtime) -> Result {
        runtime.enter(true)
    }

    pub fn group(&self, process_set: &OsStr) -> Result<Group> {
        let group = match PROCESS_SETS.iter().position(|name| process_set.eq_ignore_ascii_case(name)) {
            Some(0) => Group::range(0, self.place.1),
            Some(_) => Group::range(self.place.0, 1),
            None => {
                return Err(error!(Arg, "pset_name is {process_set:?}, but the sets are {PROCESS_SETS:?}"));
            }
        };
        Ok(group.in_session(Some(&self.send_buffer)))
    }

    /// Call it once. It waits for no other process, except to take what this one has sent.
    pub fn finish(&self, runtime: &Runtime) {
        self.send_buffer.detach(runtime.engine.lane(0));
        runtime.leave(true);
    }
}
