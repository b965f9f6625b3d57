//! A file's shared pointer and lock as a few words of memory, where its ranks are in one clique.

use std::sync::atomic::AtomicU64;

use rankwire_engine::{NodeId, NodeMemory, Peer};
use rankwire_sys::memory::{Shareable, View};
use rankwire_sys::ticket_lock::{Lock, TicketLock};
use rankwire_sys::waiters::Waiters;

use crate::{Comm, Result, error};

#[derive(Default)]
#[repr(C)]
struct Layout {
    pointer: AtomicU64,
    lock: TicketLock,
    waiters: Waiters,
}

// SAFETY: it holds only atomic integers.
unsafe impl Shareable for Layout {}

pub struct Words {
    words: View<Layout>,
    /// What they lie in. A lone rank has them in its own memory.
    node: Option<NodeMemory>,
}

fn members(comm: &Comm) -> Vec<Peer> {
    comm.runtime.engine.places_in_clique(comm.group().peers())
}

impl Words {
    /// For the first rank. `None` if the ranks cannot share any, or it has no memory left for them.
    pub fn create(comm: &Comm) -> Option<Words> {
        let engine = comm.runtime.engine;
        if comm.size() == 1 {
            return Some(Words { words: Box::<Layout>::default().into(), node: None });
        }
        // An open file must not tie ranks to one host.
        if comm.spans_cliques() || engine.may_move() || !engine.settings().shm_windows {
            return None;
        }
        let node = engine.with_segment(|segment| NodeMemory::create(segment, true, members(comm)))?;
        Some(Words::within(comm, node))
    }

    /// What the other ranks join them by.
    pub fn id(&self) -> u32 {
        self.node.as_ref().map_or(0, |node| node.id.0)
    }

    /// The first rank must still have them.
    pub fn join(comm: &Comm, id: u32) -> Result<Words> {
        let join = |segment: &_| NodeMemory::join(segment, NodeId(id), members(comm), comm.rank());
        let node = comm.runtime.engine.with_segment(join);
        Ok(Words::within(comm, node.ok_or_else(|| error!(Io, "rank 0 has given up opening the file"))?))
    }

    fn within(comm: &Comm, node: NodeMemory) -> Words {
        Words { words: comm.runtime.engine.with_segment(|segment| node.words(segment)), node: Some(node) }
    }

    pub fn pointer(&self) -> &AtomicU64 {
        &self.words.pointer
    }

    /// It gives up if a member has died, perhaps with the lock.
    pub fn lock(&self, comm: &Comm) -> Result {
        let Layout { lock, waiters, .. } = &*self.words;
        let (ticket, _waiter) = (lock.queue(Lock::Exclusive), waiters.enter());
        let is_over = || lock.is_granted(ticket) || comm.ensure_open().is_err();
        comm.lane.wait_for(|| is_over().then_some(()));
        comm.ensure_open()
    }

    pub fn unlock(&self) {
        self.words.lock.release(Lock::Exclusive);
        if self.words.waiters.are_any() {
            self.node.iter().for_each(NodeMemory::wake_members);
        }
    }
}
