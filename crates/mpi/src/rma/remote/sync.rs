//! An origin's flushes and locks.

use std::cell::Cell;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::link::Hold;
use super::wire::mark;
use super::{Open, Remote};
use crate::Result;
use crate::coll::Barrier;
use crate::comm_core::Traffic;
use crate::request::{Promise, until};
use crate::rma::Lock;

thread_local! {
    /// The window and the rank of this thread's last lock, which it may not have asked for yet.
    static DEFERRED: Cell<Option<(Weak<Remote>, usize)>> = const { Cell::new(None) };
}

/// Call it before taking or releasing a lock of any window. A thread then gets its locks in the order of its calls, and
/// holds each before it lets go of another.
#[inline]
pub fn settle_deferred_lock() {
    if let Some((remote, rank)) = DEFERRED.take()
        && let Some(remote) = remote.upgrade()
    {
        remote.await_lock(rank);
    }
}

impl Open<'_> {
    /// Returns the mark at which the flush is done, or `None` if it cannot start yet.
    #[inline(always)]
    fn start_flush(&mut self, is_local: bool, marks: u32, will_wait: bool) -> Option<u64> {
        let is_due = marks != 0 || !self.link.batch.is_empty() || matches!(self.link.hold, Hold::Deferred(_));
        let wants_reply = !is_local && (self.link.needs_flush || !self.link.batch.is_empty());
        if is_due || wants_reply {
            self.link.may_send(self.spares).then_some(())?;
            self.send_batch_and_watch(marks | (u32::from(wants_reply) * mark::REPLY), will_wait);
        }
        self.link.short_copies = 0;
        Some(self.link.mark())
    }

    /// Returns the mark at which all that has been started is complete here, or `None` if the batch cannot leave yet.
    fn push_batch(&mut self) -> Option<u64> {
        self.start_flush(true, 0, false)
    }

    /// A whole flush, with these marks on its batch. `mark` keeps its place between attempts.
    #[inline(always)]
    fn flush(&mut self, is_local: bool, marks: u32, mark: &mut Option<u64>) -> Option<Result> {
        if mark.is_none() {
            *mark = self.start_flush(is_local, marks, true);
        }
        self.link.has_passed((*mark)?, self.spares).then(|| self.link.take_error())
    }
}

impl Remote {
    fn defer(&self, rank: usize, lock: Lock) {
        let marks = if lock == Lock::Exclusive { mark::LOCK_EXCLUSIVE } else { mark::LOCK_SHARED };
        self.with_link(rank, |open| open.link.hold = Hold::Deferred(marks));
    }

    fn await_lock(&self, rank: usize) {
        self.persevere(rank, |open| {
            if let Hold::Deferred(_) = open.link.hold {
                open.push_batch()?;
            }
            (open.link.hold != Hold::Asked || open.link.has_passed(open.link.granted_at, open.spares))
                .then_some(())
        })
    }

    pub fn acquire(&self, rank: usize, lock: Lock) {
        self.defer(rank, lock);
        self.await_lock(rank);
    }

    /// The request for the lock goes with the epoch's first batch.
    pub fn acquire_later(self: &Arc<Self>, rank: usize, lock: Lock) {
        self.defer(rank, lock);
        DEFERRED.set(Some((Arc::downgrade(self), rank)));
    }

    /// Completes the operations on a rank, and releases its lock.
    pub fn release(&self, rank: usize) -> Result {
        let last = DEFERRED.take();
        DEFERRED
            .set(last.filter(|(remote, locked)| !(std::ptr::eq(remote.as_ptr(), self) && *locked == rank)));
        settle_deferred_lock();
        self.release_alone(rank)
    }

    fn release_alone(&self, rank: usize) -> Result {
        // Left in a backlog, even a release with no reply would keep others waiting.
        let mut mark = None;
        self.persevere(rank, |open| {
            open.link.has_passed(open.link.unordered_until, open.spares).then_some(())?;
            open.flush(false, mark::UNLOCK, &mut mark).inspect(|_| open.link.hold = Hold::Unlocked)
        })
    }

    /// The ranks whose links pass a test, which may change them.
    fn ranks_where(&self, test: impl Fn(&mut super::Link) -> bool) -> Vec<usize> {
        self.links.lock().0.iter_mut().filter_map(|(&rank, link)| test(link).then_some(rank)).collect()
    }

    /// The rank's own lock also guards its loads and stores, so it cannot wait for an access.
    pub fn acquire_all(&self) {
        // While we hold nothing, we wait for the writers that the last epoch has overtaken. Otherwise the
        // epochs of ranks that poll could overlap for ever.
        for rank in self.ranks_where(|link| std::mem::take(&mut link.has_overtaken)) {
            self.defer(rank, Lock::Shared);
            // A failure closes the window, which the caller sees.
            let _ = self.release_alone(rank);
        }
        self.locks_on_access.store(true, Ordering::Relaxed);
        self.access(self.comm.rank(), |_| Some(()));
        self.await_lock(self.comm.rank());
    }

    /// The epoch's operations must have been flushed.
    pub fn release_all(&self) -> Result {
        self.locks_on_access.store(false, Ordering::Relaxed);
        let ranks = self.ranks_where(|link| link.hold != Hold::Unlocked);
        ranks.into_iter().map(|rank| self.release_alone(rank)).fold(Ok(()), Result::and)
    }

    /// Completes the operations on one rank or on all, at the target too unless `is_local`.
    pub fn flush(&self, rank: Option<usize>, is_local: bool) -> Result {
        let end = |rank, mut mark| self.persevere(rank, |open| open.flush(is_local, 0, &mut mark));
        if let Some(rank) = rank {
            return end(rank, None);
        }
        let start = |rank| (rank, self.persevere(rank, |open| open.start_flush(is_local, 0, false)));
        let marks: Vec<_> = self.ranks_where(|link| !link.is_idle()).into_iter().map(start).collect();
        marks.into_iter().map(|(rank, mark)| end(rank, Some(mark))).fold(Ok(()), Result::and)
    }

    /// Sends the batches that need not wait, for a program that may be waiting for their effects.
    pub fn push_batches(&self) {
        for rank in self.ranks_where(|link| !link.batch.is_empty()) {
            self.with_link(rank, |open| open.push_batch());
        }
    }

    /// A local flush that leaves any error to the next.
    pub fn settle(&self, rank: usize) {
        let mark = self.persevere(rank, |open| open.push_batch());
        self.comm
            .lane
            .wait_for(|| self.with_link(rank, |open| open.link.has_passed(mark, open.spares)).then_some(()));
    }

    /// A local flush in the background. `None` if there is nothing to wait for.
    pub fn completion(self: &Arc<Self>, rank: usize) -> Option<Promise> {
        let mark = self.persevere(rank, |open| open.push_batch());
        let has_passed = move |open: &mut Open| open.link.has_passed(mark, open.spares);
        let remote = (!self.with_link(rank, has_passed)).then(|| self.clone())?;
        Some(Promise::spawn(self.comm.lane, async move {
            until(|| remote.with_link(rank, has_passed)).await;
            remote.with_link(rank, |open| open.link.take_error())
        }))
    }

    /// Collective.
    pub fn close(&self) -> Result {
        let result = self.flush(None, false).and(self.comm.run(&Barrier));
        let (lane, context) = (self.comm.lane, self.comm.route.context(Traffic::PointToPoint));
        lane.wait_for(|| lane.try_close_service(context).then_some(()));
        self.landing.into_iter().for_each(|landing| lane.conceal(landing));
        result
    }
}
