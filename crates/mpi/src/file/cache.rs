//! What one rank does about its host's cache of a file.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::sync::Mutex;

use rankwire_sys::file::{self as system, Caching};

use super::{Direction, lock};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// The file system keeps the cache right.
    #[default]
    Coherent,
    /// It does not, but no other client changes the file.
    Unshared,
    /// Reads and writes go straight to the server, byte for byte.
    Bypass,
    /// Each access starts and ends with an empty cache, and a write ends only when the server has it.
    Flush,
}

impl Policy {
    /// For a file that other clients may use.
    pub fn among_clients(caching: Caching) -> Policy {
        match caching {
            Caching::Coherent => Policy::Coherent,
            Caching::Bypassable => Policy::Bypass,
            Caching::Unknown => Policy::Flush,
        }
    }

    pub fn uses_cache(self) -> bool {
        matches!(self, Policy::Coherent | Policy::Unshared)
    }
}

#[derive(Default)]
pub struct State {
    policy: Mutex<Policy>,
    /// An `fcntl` lock is the process's, so its threads take turns at it.
    turn: Mutex<()>,
}

#[derive(Clone, Copy)]
pub struct Cache<'a> {
    pub file: &'a File,
    pub state: &'a State,
}

impl Cache<'_> {
    pub fn caching(self) -> Caching {
        Caching::of(self.file)
    }

    /// Whether the file system takes `O_DIRECT`. Call it before the first access.
    pub fn can_be_bypassed(self) -> bool {
        system::set_direct(self.file, true).and_then(|()| system::set_direct(self.file, false)).is_ok()
    }

    pub fn identity(self) -> Option<u64> {
        system::cache_identity(self.file).ok()
    }

    pub fn policy(self) -> Policy {
        *lock(&self.state.policy)
    }

    pub fn adopt(self, mut policy: Policy) {
        let mut present = lock(&self.state.policy);
        if policy == Policy::Bypass && system::set_direct(self.file, true).is_err() {
            policy = Policy::Flush;
        }
        if policy == Policy::Flush {
            // A file system that refuses these has no such thing to turn off.
            let _ = (system::set_direct(self.file, false), system::stop_reading_ahead(self.file));
        }
        *present = policy;
    }

    pub fn empty(self) {
        system::revalidate(self.file);
        // It fails only for a pipe, which has no cache.
        let _ = system::drop_pages(self.file);
    }

    /// Call it before anything that depends on the file's size. Returns whether that may have changed.
    pub fn refresh_size(self) -> bool {
        let may_be_stale = !self.policy().uses_cache();
        if may_be_stale {
            system::revalidate(self.file);
        }
        may_be_stale
    }

    /// Lets later reads see what other clients have synced.
    pub fn catch_up(self) {
        match self.policy() {
            Policy::Coherent | Policy::Flush => {}
            // A process outside MPI may have written. If none has, the cache stays.
            Policy::Unshared => system::revalidate(self.file),
            Policy::Bypass => self.empty(),
        }
    }

    /// Every read and write of the file is in the `work` of such a call. It may be done twice.
    pub fn access<R>(self, direction: Direction, mut work: impl FnMut() -> io::Result<R>) -> io::Result<R> {
        match self.policy() {
            Policy::Coherent | Policy::Unshared => return work(),
            Policy::Bypass => match work() {
                // Some servers take direct transfers only in whole sectors.
                Err(cause) if cause.kind() == ErrorKind::InvalidInput => self.adopt(Policy::Flush),
                result => return result,
            },
            Policy::Flush => {}
        }
        let (_turn, is_write) = (lock(&self.state.turn), direction == Direction::Write);
        system::with_lock(self.file, is_write, || {
            self.empty();
            let result = work();
            let synced = if is_write { self.flush() } else { Ok(()) };
            // The program's own reads of the file should not find these pages either, once they are stale.
            let _ = system::drop_pages(self.file);
            result.and_then(|value| synced.map(|()| value))
        })
    }

    /// Waits until the device or the server has what has been written.
    pub fn flush(self) -> io::Result<()> {
        match self.file.sync_data() {
            // A device such as /dev/null has nothing to sync.
            Err(cause) if cause.kind() == ErrorKind::InvalidInput => Ok(()),
            result => result,
        }
    }
}
