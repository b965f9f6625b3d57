//! The calls that open, complete and close epochs.
//!
//! `is_checked` is false where the program has asserted `MPI_MODE_NOCHECK`.

use std::sync::atomic::{Ordering, fence};

use rankwire_datatype::Buffer;
use rankwire_engine::Operation;
use rankwire_tuning::fixed::window::SPINS_PER_PROGRESS;

use super::remote::Tag;
use super::{Lock, Path, Window};
use crate::coll::Barrier;
use crate::p2p::{Mode, Source};
use crate::{Error, Group, Result, ensure, error};

#[cold]
fn not_exposed() -> Error {
    error!(RmaSync, "win is in no epoch of MPI_Win_post")
}

impl Window {
    /// The program may be waiting in a loop for a rank that needs our progress, or our core.
    #[inline(always)]
    pub(super) fn note_spin(&self) {
        // Threads may lose each other's counts, which does no harm.
        let spins = self.spins.load(Ordering::Relaxed).wrapping_add(1);
        self.spins.store(spins, Ordering::Relaxed);
        if spins.is_multiple_of(SPINS_PER_PROGRESS) {
            self.make_way();
        }
    }

    #[cold]
    fn make_way(&self) {
        self.comm.lane.progress_politely();
    }

    /// Completes the operations on one rank or on all, at the target too unless `is_local`.
    #[inline(always)]
    pub(super) fn finish(&self, rank: Option<usize>, is_local: bool) -> Result {
        match &self.path {
            Path::Shared(_) if is_local => {}
            Path::Shared(_) => fence(Ordering::SeqCst),
            Path::Remote(remote) => {
                remote.flush(rank, is_local).or_else(|error| self.comm.ensure_open().and(Err(error)))?
            }
        }
        self.comm.ensure_open()
    }

    /// With no rank, it flushes all.
    #[inline(always)]
    pub fn flush(&self, rank: Option<usize>, is_local: bool) -> Result {
        self.epochs.check_flush(rank)?;
        self.note_spin();
        self.finish(rank, is_local)
    }

    /// Orders this rank's own loads and stores with the operations of others.
    pub fn sync(&self) -> Result {
        match &self.path {
            Path::Shared(_) => self.note_spin(),
            Path::Remote(_) => self.make_way(),
        }
        fence(Ordering::SeqCst);
        self.comm.ensure_open()
    }

    pub fn fence(&self, opens_another: bool) -> Result {
        ensure!(self.exposure.lock().is_none(), RmaSync, "win is in an epoch of MPI_Win_post");
        self.epochs.fence(opens_another)?;
        // An error must not keep this rank from the barrier.
        self.finish(None, false).and(self.comm.run(&Barrier))
    }

    /// Collective. Afterwards no rank touches this one's memory, and calling it again does nothing.
    pub fn close(&self) -> Result {
        ensure!(self.exposure.lock().is_none(), RmaSync, "win is in an epoch of MPI_Win_post");
        if !self.epochs.free()? {
            return Ok(());
        }
        match &self.path {
            Path::Shared(_) => self.comm.run(&Barrier),
            Path::Remote(remote) => remote.close(),
        }
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let find = self.comm.group().finder();
        let rank = |(index, peer)| {
            find(peer).ok_or_else(|| error!(Group, "rank {index} of group is not in the group of the window"))
        };
        group.peers().enumerate().map(rank).collect()
    }

    fn notify(&self, ranks: &[usize], tag: Tag) -> Result<Vec<Operation>> {
        let send = |&rank| self.comm.start_send(&Buffer::empty(), Some(rank), tag as i32, Mode::Standard, 0);
        ranks.iter().map(send).collect()
    }

    fn expect_notices(&self, ranks: &[usize], tag: Tag) -> Vec<Operation> {
        let receive = |&rank| self.comm.start_receive(Buffer::empty(), Source::Rank(rank), tag as i32, 0);
        ranks.iter().map(receive).collect()
    }

    pub fn post(&self, group: &Group, is_checked: bool) -> Result {
        let origins = self.ranks_of(group)?;
        let exposure = &mut *self.exposure.lock();
        ensure!(exposure.is_none(), RmaSync, "win is in an epoch of MPI_Win_post already");
        let mut pending = if is_checked { self.notify(&origins, Tag::Posted)? } else { Vec::new() };
        pending.extend(self.expect_notices(&origins, Tag::Completed));
        *exposure = Some(pending);
        Ok(())
    }

    /// Waits until the targets have posted.
    pub fn start(&self, group: &Group, is_checked: bool) -> Result {
        let targets = self.ranks_of(group)?;
        self.epochs.start(targets.clone())?;
        if is_checked {
            self.expect_notices(&targets, Tag::Posted).into_iter().for_each(|notice| _ = notice.wait());
        }
        self.comm.ensure_open()
    }

    pub fn complete(&self) -> Result {
        let targets = self.epochs.complete()?;
        let finished = self.finish(None, false);
        self.notify(&targets, Tag::Completed)?.into_iter().for_each(|notice| _ = notice.wait());
        finished
    }

    /// Ends the exposure epoch if all its origins have completed. It makes no progress.
    fn try_end_exposure(&self) -> Result<bool> {
        let exposure = &mut *self.exposure.lock();
        let pending = exposure.as_mut().ok_or_else(not_exposed)?;
        while pending.pop_if(|notice| notice.check().is_some()).is_some() {}
        let has_ended = exposure.take_if(|pending| pending.is_empty()).is_some();
        if has_ended { self.comm.ensure_open().map(|()| true) } else { Ok(false) }
    }

    pub fn test(&self) -> Result<bool> {
        // One round of progress may stop at the first receive that it completes.
        while !self.try_end_exposure()? {
            if !self.comm.lane.progress() {
                self.make_way();
                return self.try_end_exposure();
            }
        }
        Ok(true)
    }

    pub fn wait(&self) -> Result {
        self.comm.lane.wait_for(|| self.try_end_exposure().map(|ended| ended.then_some(())).transpose())
    }

    /// Waits for a rank's lock, whatever the epoch.
    pub(super) fn acquire(&self, rank: usize, lock: Lock) {
        match &self.path {
            Path::Shared(shared) => shared.acquire(rank, lock),
            Path::Remote(remote) => remote.acquire(rank, lock),
        }
    }

    pub(super) fn release(&self, rank: usize, lock: Lock) {
        match &self.path {
            Path::Shared(shared) => shared.release(rank, lock),
            Path::Remote(remote) => remote.release(rank),
        }
    }

    pub fn lock(&self, rank: usize, lock: Lock, is_checked: bool) -> Result {
        self.epochs.lock(rank, is_checked.then_some(lock))?;
        if is_checked {
            self.acquire(rank, lock);
        }
        // A lock that has failed begins no epoch.
        self.comm.ensure_open().inspect_err(|_| _ = self.epochs.unlock(rank))
    }

    pub fn unlock(&self, rank: usize) -> Result {
        let lock = self.epochs.unlock(rank)?;
        let finished = self.finish(Some(rank), false);
        if let Some(lock) = lock {
            self.release(rank, lock);
        }
        self.note_spin();
        finished
    }

    pub fn lock_all(&self, is_checked: bool) -> Result {
        self.epochs.lock_all(is_checked.then_some(Lock::Shared))?;
        match &self.path {
            _ if !is_checked => {}
            // Going in rank order, two such calls cannot wait for each other.
            Path::Shared(_) => (0..self.comm.size()).for_each(|rank| self.acquire(rank, Lock::Shared)),
            Path::Remote(remote) => remote.acquire_all(),
        }
        self.comm.ensure_open().inspect_err(|_| _ = self.epochs.unlock_all())
    }

    pub fn unlock_all(&self) -> Result {
        let lock = self.epochs.unlock_all()?;
        let finished = self.finish(None, false);
        match (&self.path, lock) {
            (_, None) => {}
            (Path::Shared(_), Some(lock)) => (0..self.comm.size()).for_each(|rank| self.release(rank, lock)),
            (Path::Remote(remote), Some(_)) => remote.release_all(),
        }
        self.note_spin();
        finished
    }
}
