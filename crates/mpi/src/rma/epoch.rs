//! Which access epoch a rank is in, and what that allows. Nothing here communicates.

use std::sync::atomic::{AtomicBool, Ordering};

use rankwire_sys::lock::BiasedLock;
use rustc_hash::FxHashMap;

use super::Lock;
use crate::{Error, Result, ensure, error};

/// In each case a lock is `None` if the program has promised that none is needed.
#[derive(Default)]
enum Access {
    #[default]
    Closed,
    /// A fence opens an epoch only if an operation follows it.
    AfterFence,
    Fenced,
    /// The targets, in order.
    Started(Vec<usize>),
    Locked,
    LockedAll(Option<Lock>),
    Freed,
}

impl Access {
    #[cold]
    fn forbids(&self, what: &str) -> Error {
        let state = match self {
            Access::Closed | Access::AfterFence => "win is in no access epoch",
            Access::Fenced => "win has operations that wait for MPI_Win_fence",
            Access::Started(_) => "win is in an epoch of MPI_Win_start",
            Access::Locked => "win is in an epoch of MPI_Win_lock",
            Access::LockedAll(_) => "win is in an epoch of MPI_Win_lock_all",
            Access::Freed => "win is being freed",
        };
        error!(RmaSync, "{state}, so this rank cannot {what}")
    }

    fn is_between_epochs(&self) -> bool {
        matches!(self, Access::Closed | Access::AfterFence)
    }
}

#[cold]
fn not_locked(name: &str, rank: usize) -> Error {
    error!(RmaSync, "{name} is {rank}, which this rank has not locked")
}

#[derive(Default)]
struct State {
    access: Access,
    /// By rank. The table outlives its epoch, and so keeps its memory.
    locks: FxHashMap<usize, Option<Lock>>,
}

pub struct Epochs {
    state: BiasedLock<State>,
    /// Repeats what `access` says, so that the commonest epoch is checked without a lock.
    has_locked_all: AtomicBool,
}

impl Epochs {
    pub fn new() -> Epochs {
        Epochs { state: BiasedLock::new(State::default()), has_locked_all: AtomicBool::new(false) }
    }

    #[inline(always)]
    pub fn check_access(&self, rank: usize) -> Result {
        if self.has_locked_all.load(Ordering::Relaxed) { Ok(()) } else { self.check_other_access(rank) }
    }

    fn check_other_access(&self, rank: usize) -> Result {
        let State { access, locks } = &mut *self.state.lock();
        match access {
            Access::Closed | Access::Freed => return Err(access.forbids("access a target")),
            Access::AfterFence => *access = Access::Fenced,
            Access::Started(targets) => {
                let is_target = targets.binary_search(&rank).is_ok();
                ensure!(
                    is_target,
                    RmaSync,
                    "target_rank is {rank}, which is not in the group of MPI_Win_start"
                );
            }
            Access::Locked if !locks.contains_key(&rank) => {
                return Err(not_locked("target_rank", rank));
            }
            Access::Fenced | Access::Locked | Access::LockedAll(_) => {}
        }
        Ok(())
    }

    /// With no rank, any lock will do.
    #[inline(always)]
    pub fn check_flush(&self, rank: Option<usize>) -> Result {
        if self.has_locked_all.load(Ordering::Relaxed) { Ok(()) } else { self.check_other_flush(rank) }
    }

    fn check_other_flush(&self, rank: Option<usize>) -> Result {
        let State { access, locks } = &*self.state.lock();
        match (access, rank) {
            (Access::Locked, Some(rank)) if !locks.contains_key(&rank) => Err(not_locked("rank", rank)),
            (Access::Locked | Access::LockedAll(_), _) => Ok(()),
            (other, _) => Err(other.forbids("flush without a lock")),
        }
    }

    pub fn fence(&self, opens_another: bool) -> Result {
        self.end_fence(if opens_another { Access::AfterFence } else { Access::Closed }, "call a fence")
    }

    /// Returns false if it has been done before.
    pub fn free(&self) -> Result<bool> {
        if matches!(self.state.lock().access, Access::Freed) {
            return Ok(false);
        }
        self.end_fence(Access::Freed, "free it").map(|()| true)
    }

    /// Ends a fence's epoch, if there is one. `what` is the caller's purpose.
    fn end_fence(&self, next: Access, what: &str) -> Result {
        let access = &mut self.state.lock().access;
        if !(access.is_between_epochs() || matches!(access, Access::Fenced)) {
            return Err(access.forbids(what));
        }
        *access = next;
        Ok(())
    }

    fn open(&self, epoch: Access) -> Result {
        let access = &mut self.state.lock().access;
        if !access.is_between_epochs() {
            return Err(access.forbids("open another epoch"));
        }
        *access = epoch;
        Ok(())
    }

    pub fn start(&self, mut targets: Vec<usize>) -> Result {
        targets.sort_unstable();
        self.open(Access::Started(targets))
    }

    /// Returns the targets.
    pub fn complete(&self) -> Result<Vec<usize>> {
        let access = &mut self.state.lock().access;
        let Access::Started(targets) = access else { return Err(access.forbids("end one of MPI_Win_start")) };
        let targets = std::mem::take(targets);
        *access = Access::Closed;
        Ok(targets)
    }

    pub fn lock(&self, rank: usize, lock: Option<Lock>) -> Result {
        let State { access, locks } = &mut *self.state.lock();
        if !(access.is_between_epochs() || matches!(access, Access::Locked)) {
            return Err(access.forbids("take a lock"));
        }
        *access = Access::Locked;
        ensure!(!locks.contains_key(&rank), RmaSync, "rank is {rank}, which this rank has locked already");
        locks.insert(rank, lock);
        Ok(())
    }

    /// Returns the lock to release.
    pub fn unlock(&self, rank: usize) -> Result<Option<Lock>> {
        let State { access, locks } = &mut *self.state.lock();
        let Access::Locked = access else { return Err(access.forbids("end one of MPI_Win_lock")) };
        let lock = locks.remove(&rank).ok_or_else(|| not_locked("rank", rank))?;
        if locks.is_empty() {
            *access = Access::Closed;
        }
        Ok(lock)
    }

    pub fn lock_all(&self, lock: Option<Lock>) -> Result {
        self.open(Access::LockedAll(lock))?;
        self.has_locked_all.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Returns the lock to release.
    pub fn unlock_all(&self) -> Result<Option<Lock>> {
        let access = &mut self.state.lock().access;
        let Access::LockedAll(lock) = *access else {
            return Err(access.forbids("end one of MPI_Win_lock_all"));
        };
        *access = Access::Closed;
        self.has_locked_all.store(false, Ordering::Relaxed);
        Ok(lock)
    }
}
