//! Sessions, and the process sets that they offer.

use std::ffi::OsStr;
use std::sync::Arc;

use crate::send_buffer::SendBuffer;
use crate::{Group, Result, Runtime, error};

pub const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

pub struct Session {
    pub runtime: &'static Runtime,
    /// For buffered sends on the communicators that stem from this session.
    pub send_buffer: Arc<SendBuffer>,
}

impl Session {
    pub fn start(runtime: &'static Runtime) -> Result<Arc<Session>> {
        runtime.enter(true)?;
        Ok(Arc::new(Session { runtime, send_buffer: Arc::default() }))
    }

    pub fn group(&self, process_set: &OsStr) -> Result<Group> {
        let group = match PROCESS_SETS.iter().position(|name| process_set.eq_ignore_ascii_case(name)) {
            Some(0) => self.runtime.world_group(),
            Some(_) => Group::range(self.runtime.me, 1),
            None => {
                return Err(error!(Arg, "pset_name is {process_set:?}, but the sets are {PROCESS_SETS:?}"));
            }
        };
        Ok(group.in_session(Some(&self.send_buffer)))
    }

    /// Call it once. It waits for no other process, except to take what this one has sent.
    pub fn finish(&self) {
        self.send_buffer.detach(self.runtime.engine.lane(0));
        self.runtime.leave(true);
    }
}
