//! The calls that open, complete and close epochs.
//!
//! `is_checked` is false where the program has asserted `MPI_MODE_NOCHECK`.

use std::sync::atomic::Ordering;

use rankwire_datatype::Buffer;
use rankwire_engine::Operation;
use rankwire_sys::completion;
use rankwire_tuning::fixed::window::SPINS_PER_PROGRESS;

use super::remote::{Tag, settle_deferred_lock};
use super::{Lock, Path, Window};
use crate::coll::Barrier;
use crate::p2p::{Mode, Source, Status};
use crate::{Error, Group, Result, ensure, error};

#[cold]
fn not_exposed() -> Error {
    error!(RmaSync, "win is in no epoch of MPI_Win_post")
}

/// A window that works by messages makes plain copies too: on its own part, and directly on that of a peer outside MPI.
#[inline(always)]
fn complete_copies() {
    completion::of_loads();
    completion::of_stores();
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
            // A program may get a flag, and then the data that it announces.
            Path::Shared(_) if is_local => completion::of_loads(),
            Path::Shared(_) => completion::of_all(),
            Path::Remote(remote) => {
                remote.flush(rank, is_local).or_else(|error| self.comm.ensure_open().and(Err(error)))?;
                complete_copies();
            }
        }
        self.comm.ensure_open()
    }

    /// The same before a barrier or a notice, which orders our stores by itself.
    fn finish_epoch(&self) -> Result {
        self.finish(None, matches!(self.path, Path::Shared(_)))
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
            Path::Remote(remote) => {
                remote.push_batches();
                self.make_way()
            }
        }
        completion::of_all();
        self.comm.ensure_open()
    }

    pub fn fence(&self, opens_another: bool) -> Result {
        ensure!(self.exposure.lock().is_none(), RmaSync, "win is in an epoch of MPI_Win_post");
        self.epochs.fence(opens_another)?;
        // An error must not keep this rank from the barrier.
        self.finish_epoch().and(self.comm.run(&Barrier))
    }

    /// Collective. Afterwards no rank touches this one's memory, and calling it again does nothing.
    pub fn close(&self) -> Result {
        ensure!(self.exposure.lock().is_none(), RmaSync, "win is in an epoch of MPI_Win_post");
        if !self.epochs.free()? {
            return Ok(());
        }
        match &self.path {
            Path::Shared(shared) => self.comm.run(&Barrier).map(|()| shared.note_close()),
            Path::Remote(remote) => remote.close(),
        }
    }

    /// Makes `ranks` those that the group's members have in the window. A loop of epochs finds that they already are.
    fn translate<'a>(&self, group: &Group, ranks: &'a mut Vec<usize>) -> Result<&'a [usize]> {
        let ours = self.comm.group();
        if !ranks.iter().map(|&rank| ours.peer(rank)).eq(group.peers()) {
            let find = ours.finder();
            let rank = |(index, peer)| {
                find(peer)
                    .ok_or_else(|| error!(Group, "rank {index} of group is not in the group of the window"))
            };
            *ranks = group.peers().enumerate().map(rank).collect::<Result<_>>()?;
        }
        Ok(ranks)
    }

    /// Adds the sends that have not ended at once.
    fn notify(&self, ranks: &[usize], tag: Tag, pending: &mut Vec<Operation>) -> Result {
        for &rank in
            ranks.iter().filter(|&&rank| !self.comm.try_send(&Buffer::empty(), Some(rank), tag as i32))
        {
            pending.push(self.comm.start_send(
                &Buffer::empty(),
                Some(rank),
                tag as i32,
                Mode::Standard,
                0,
            )?);
        }
        Ok(())
    }

    pub fn post(&self, group: &Group, is_checked: bool) -> Result {
        let last = &mut *self.last_origins.lock();
        let origins = self.translate(group, last)?;
        let exposure = &mut *self.exposure.lock();
        ensure!(exposure.is_none(), RmaSync, "win is in an epoch of MPI_Win_post already");
        let mut pending = Vec::new();
        self.notify(if is_checked { origins } else { &[] }, Tag::Posted, &mut pending)?;
        let receive =
            |&rank| self.comm.start_receive(Buffer::empty(), Source::Rank(rank), Tag::Completed as i32, 0);
        pending.extend(origins.iter().map(receive));
        self.comm.lane.expect_absence();
        *exposure = Some(pending);
        Ok(())
    }

    /// Waits until the targets have posted.
    pub fn start(&self, group: &Group, is_checked: bool) -> Result {
        let targets = self.translate(group, &mut self.last_targets.lock())?.to_vec();
        self.epochs.start(targets.clone())?;
        for &rank in targets.iter().filter(|_| is_checked) {
            self.comm.receive(&Buffer::empty(), Source::Rank(rank), Tag::Posted as i32);
        }
        self.comm.ensure_open()
    }

    pub fn complete(&self) -> Result {
        let targets = self.epochs.complete()?;
        let finished = self.finish_epoch();
        let mut pending = Vec::new();
        self.notify(&targets, Tag::Completed, &mut pending)?;
        pending.into_iter().for_each(|notice| _ = notice.wait());
        finished
    }

    /// Ends the exposure epoch if all its origins have completed. It makes no progress.
    fn try_end_exposure(&self, check: impl Fn(&mut Operation) -> Option<Status>) -> Result<bool> {
        let exposure = &mut *self.exposure.lock();
        let pending = exposure.as_mut().ok_or_else(not_exposed)?;
        let ended = pending.iter_mut().map_while(check).count();
        pending.drain(..ended);
        let has_ended = exposure.take_if(|pending| pending.is_empty()).is_some();
        if has_ended { self.comm.ensure_open().map(|()| true) } else { Ok(false) }
    }

    pub fn test(&self) -> Result<bool> {
        // One round of progress may stop at the first receive that it completes.
        while !self.try_end_exposure(Operation::check)? {
            if !self.comm.lane.progress() {
                self.make_way();
                return self.try_end_exposure(Operation::check);
            }
        }
        Ok(true)
    }

    pub fn wait(&self) -> Result {
        if self.try_end_exposure(Operation::watch)? {
            return Ok(());
        }
        self.comm.lane.progress_until(|| {
            self.try_end_exposure(Operation::check).map(|ended| ended.then_some(())).transpose()
        })
    }

    /// Waits for a rank's lock, whatever the epoch.
    pub(super) fn acquire(&self, rank: usize, lock: Lock) {
        match &self.path {
            Path::Shared(shared) => shared.acquire(rank, lock),
            Path::Remote(remote) => remote.acquire(rank, lock),
        }
    }

    /// Over messages it also completes the operations on that rank.
    pub(super) fn release(&self, rank: usize, lock: Lock) -> Result {
        match &self.path {
            Path::Shared(shared) => {
                settle_deferred_lock();
                shared.release(rank, lock);
                self.comm.ensure_open()
            }
            Path::Remote(remote) => {
                let released = remote.release(rank);
                complete_copies();
                self.comm.ensure_open().and(released)
            }
        }
    }

    pub fn lock(&self, rank: usize, lock: Lock, is_checked: bool) -> Result {
        self.epochs.lock(rank, is_checked.then_some(lock))?;
        settle_deferred_lock();
        match &self.path {
            _ if !is_checked => {}
            // A rank's own lock also guards its loads and stores.
            Path::Remote(remote) if rank != self.comm.rank() => remote.acquire_later(rank, lock),
            _ => self.acquire(rank, lock),
        }
        // A lock that has failed begins no epoch.
        self.comm.ensure_open().inspect_err(|_| _ = self.epochs.unlock(rank))
    }

    pub fn unlock(&self, rank: usize) -> Result {
        let finished = match self.epochs.unlock(rank)? {
            Some(lock) => self.release(rank, lock),
            None => self.finish(Some(rank), false),
        };
        self.note_spin();
        finished
    }

    pub fn lock_all(&self, is_checked: bool) -> Result {
        self.epochs.lock_all(is_checked.then_some(Lock::Shared))?;
        settle_deferred_lock();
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
        settle_deferred_lock();
        let finished = self.finish(None, false);
        let released = match (&self.path, lock) {
            (_, None) => Ok(()),
            (Path::Shared(shared), Some(lock)) => {
                (0..self.comm.size()).for_each(|rank| shared.release(rank, lock));
                Ok(())
            }
            (Path::Remote(remote), Some(_)) => remote.release_all(),
        };
        self.note_spin();
        finished.and(released)
    }
}
