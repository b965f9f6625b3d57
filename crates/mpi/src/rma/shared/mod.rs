//! Windows that every rank has mapped. An operation is done when its call returns.
//!
//! The region starts with a [`Slot`] for each rank, and the ranks' parts follow.

mod spare;
mod updates;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rankwire_sys::completion;
use rankwire_sys::memory::Shareable;
use rankwire_sys::range_lock::RangeLock;
use rankwire_sys::region::Region;
use rankwire_sys::sync::{AtomicU64, Ordering, Padded};
use rankwire_sys::ticket_lock::TicketLock;
use rankwire_sys::waiters::Waiters;

pub use spare::{Purpose, Spare};

use super::span::Span;
use super::{Lock, Shape};
use crate::Comm;
use crate::checkpoint_gate::Tie;

/// What every operation reads, and hardly any writes.
#[repr(C)]
struct Part {
    /// Beyond the region if the part has no address.
    offset: AtomicU64,
    size: AtomicU64,
    unit: AtomicU64,
}

#[repr(C)]
struct Slot {
    part: Padded<Part>,
    epoch_lock: TicketLock,
    /// The threads, of all ranks, that wait for `epoch_lock`.
    waiters: Waiters,
    /// The threads of this rank that wait for anybody's.
    waits: Waiters,
    /// Guards every accumulate and atomic operation, by offset in the part.
    element_lock: RangeLock,
}

// SAFETY: it holds only atomic integers.
unsafe impl Shareable for Slot {}

pub struct Shared {
    region: Region,
    comm: Arc<Comm>,
    _tie: Option<Tie>,
    /// The region's name and purpose, if it is worth keeping.
    pub reuse: Option<(u64, Purpose)>,
    /// All ranks have closed the window, and so have left its locks free.
    is_closed: AtomicBool,
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Some((name, purpose)) = self.reuse.take().filter(|_| *self.is_closed.get_mut()) {
            Spare { region: std::mem::take(&mut self.region), name, purpose }.keep();
        }
    }
}

impl Shared {
    pub fn header_len(ranks: usize) -> usize {
        ranks * size_of::<Slot>()
    }

    /// Describes this rank's part. The others may look after a barrier.
    pub fn new(
        region: Region,
        comm: Arc<Comm>,
        offset: Option<usize>,
        shape: Shape,
        tie: Option<Tie>,
    ) -> Shared {
        let part = &region.entry::<Slot>(comm.rank()).part;
        part.offset.store(offset.map_or(u64::MAX, |offset| offset as u64), Ordering::Relaxed);
        part.size.store(shape.size as u64, Ordering::Relaxed);
        part.unit.store(shape.unit as u64, Ordering::Relaxed);
        Shared { region, comm, _tie: tie, reuse: None, is_closed: false.into() }
    }

    pub fn note_close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub fn region(&self) -> &Region {
        &self.region
    }

    #[inline(always)]
    fn slot(&self, rank: usize) -> &Slot {
        self.region.entry(rank)
    }

    /// A rank's memory, and its displacement unit.
    #[inline(always)]
    pub fn part(&self, rank: usize) -> (Span, usize) {
        let (span, unit) = self.find_part(rank);
        (span.unwrap_or(Span::EMPTY), unit)
    }

    /// There is no span if the rank has described one beyond the region.
    #[inline(always)]
    fn find_part(&self, rank: usize) -> (Option<Span>, usize) {
        let (part, read) = (&self.slot(rank).part, |word: &AtomicU64| word.load(Ordering::Relaxed) as usize);
        (Span::of_region(&self.region).part(read(&part.offset), read(&part.size)), read(&part.unit))
    }

    /// It gives up if a member has died, perhaps with the lock.
    pub fn acquire(&self, rank: usize, lock: Lock) {
        let comm = &self.comm;
        let (slot, own) = (self.slot(rank), self.slot(comm.rank()));
        let ticket = slot.epoch_lock.queue(lock);
        if slot.epoch_lock.is_granted(ticket) {
            return;
        }
        // We see the release, or it sees both of these.
        let _counted = [own.waits.enter(), slot.waiters.enter()];
        let is_over = || slot.epoch_lock.is_granted(ticket) || comm.ensure_open().is_err();
        if !comm.lane.spin_for(is_over) {
            comm.lane.wait_for(|| is_over().then_some(()));
        }
    }

    /// It also completes our puts and gets.
    pub fn release(&self, rank: usize, lock: Lock) {
        let (comm, slot) = (&self.comm, self.slot(rank));
        slot.epoch_lock.release(lock);
        completion::of_all_after_atomic();
        if slot.waiters.are_any() {
            let waiting = (0..comm.size()).filter(|&rank| self.slot(rank).waits.are_any());
            waiting.for_each(|rank| comm.runtime.engine.wake_peer(comm.group().peer(rank)));
        }
    }
}
