//! A file's shared pointer and lock as a few words of memory, where its ranks are in one clique.

use std::sync::atomic::{AtomicU64, Ordering};

use rankwire_engine::{NodeId, NodeMemory, Peer};
use rankwire_sys::memory::View;

use crate::{Comm, Result, error};

const POINTER: usize = 0;
/// The lock is granted in the order of asking. These count the requests and the releases.
const ASKED: usize = 1;
const RELEASED: usize = 2;
const WORDS: usize = 3;

pub struct Words {
    words: View<[AtomicU64]>,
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
            return Some(Words {
                words: View::from(Box::new([const { AtomicU64::new(0) }; WORDS])).map(|all| &all[..]),
                node: None,
            });
        }
        // An open file must not tie ranks to one host.
        if comm.spans_cliques() || engine.may_move() || !engine.settings().shm_windows {
            return None;
        }
        let node = engine.with_segment(|segment| NodeMemory::create(segment, true, members(comm)))?;
        let made = Words::within(comm, node);
        made.words.iter().for_each(|word| word.store(0, Ordering::Relaxed));
        Some(made)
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
        Words {
            words: comm.runtime.engine.with_segment(|segment| node.words(segment, WORDS)),
            node: Some(node),
        }
    }

    pub fn pointer(&self) -> &AtomicU64 {
        &self.words[POINTER]
    }

    /// It gives up if a member has died, perhaps with the lock.
    pub fn lock(&self, comm: &Comm) -> Result {
        // The four accesses here and in `unlock` are in one order: we see the release, or it sees our request.
        let ticket = self.words[ASKED].fetch_add(1, Ordering::SeqCst);
        let is_over = || self.words[RELEASED].load(Ordering::SeqCst) == ticket || comm.ensure_open().is_err();
        comm.lane.wait_for(|| is_over().then_some(()));
        comm.ensure_open()
    }

    pub fn unlock(&self) {
        let next = self.words[RELEASED].fetch_add(1, Ordering::SeqCst) + 1;
        if self.words[ASKED].load(Ordering::SeqCst) != next {
            self.node.iter().for_each(NodeMemory::wake_members);
        }
    }
}
