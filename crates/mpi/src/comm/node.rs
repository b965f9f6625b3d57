//! How a communicator comes by its flags.
//!
//! At a fixed call, rank 0 takes flags of its own and offers them to the others in a message. Nobody waits for that
//! until a call needs the flags, so a call that does not synchronise never does so on their account.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rankwire_datatype::Buffer;
use rankwire_engine::{CollectiveBuffer, Envelope, NodeId, NodeMemory, Operation, Outgoing, Peer, Tree};

use super::node_queue::Queue;
use super::sequence::{CollSeq, Form};
use crate::comm_core::{CommCore, Traffic};
use crate::request::until;
use crate::signature::Signature;
use crate::status::focus_on;

/// The calls of a form that a communicator makes first. A short-lived one never takes flags.
pub const WARM_UP: u32 = 8;

/// An offer's signature if rank 0 has no flags left.
const NONE: u32 = u32::MAX;

/// With a core each, watching a few posts beats a level of the tree.
const WITH_A_CORE_EACH: Tree = Tree { fan_in: 8, top: 16 };
/// Ranks that take turns on their cores need not each do the same work, so the last to come does it for all.
const OVERSUBSCRIBED: Tree = Tree { fan_in: 256, top: 1 };

pub struct Joined {
    pub memory: NodeMemory,
    pub queue: Queue,
    /// `None` inside if not all members could get one.
    pub buffer: OnceLock<Option<CollectiveBuffer>>,
}

/// A communicator has one for its blocking calls and one for its nonblocking calls, and a persistent request has its own.
#[derive(Default)]
pub struct LazyNode {
    /// `None` inside if there were no flags to be had.
    joined: OnceLock<Option<Joined>>,
    is_offered: AtomicBool,
    /// The receive of the offer, until we have joined.
    offer: Mutex<Option<Operation>>,
    /// Calls in the background use the flags one at a time, in the order of their starts.
    turns_given: AtomicU32,
    turns_over: AtomicU32,
}

impl LazyNode {
    fn offer(&self) -> MutexGuard<'_, Option<Operation>> {
        self.offer.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// All members call it at the same call of that form. It waits for nobody.
    #[cold]
    pub fn set_up(&self, comm: &CommCore, form: Form) {
        if !suits_nodes(comm) || self.is_offered.swap(true, Ordering::Relaxed) {
            return;
        }
        let envelope = Envelope { context: comm.route.context(Traffic::Flags), source: 0, tag: form as i32 };
        if comm.rank() != 0 {
            *self.offer() = Some(comm.lane.receive_from(comm.group().peer(0), envelope, Buffer::empty(), 0));
            return;
        }
        // Persistent requests can be many, and must not take all.
        let is_modest = matches!(form, Form::Persistent);
        let memory = comm
            .lane
            .engine()
            .with_segment(|segment| NodeMemory::create(segment, is_modest, places(comm), tree(comm)));
        let signature = memory.as_ref().map_or(NONE, |memory| memory.id.0);
        self.keep(memory);
        for peer in comm.others() {
            comm.lane.send(Outgoing { peer, envelope, signature }, &Buffer::empty(), false, 0).detach();
        }
    }

    fn keep(&self, memory: Option<NodeMemory>) {
        self.joined.get_or_init(|| {
            memory.map(|memory| Joined { memory, queue: Queue::default(), buffer: OnceLock::new() })
        });
    }

    /// Returns whether the offer has come.
    #[inline(always)]
    pub fn try_join(&self, comm: &CommCore) -> bool {
        self.joined.get().is_some() || self.look_for_offer(comm)
    }

    /// Waits for the offer, in that blocking call.
    #[inline(always)]
    pub fn join(&self, comm: &CommCore, seq: CollSeq) {
        #[cold]
        fn wait(lazy: &LazyNode, comm: &CommCore, seq: CollSeq) {
            let focus = || focus_on(comm.group().peer(0), seq.pattern());
            comm.lane.wait_on(focus, || lazy.try_join(comm).then_some(()))
        }
        if self.joined.get().is_none() {
            wait(self, comm, seq)
        }
    }

    #[cold]
    fn look_for_offer(&self, comm: &CommCore) -> bool {
        let mut offer = self.offer();
        if let Some(outcome) = offer.as_mut().and_then(Operation::check) {
            let id =
                (outcome.fault.is_none() && outcome.signature != NONE).then_some(NodeId(outcome.signature));
            let join = |id| {
                comm.lane.engine().with_segment(|segment| {
                    NodeMemory::join(segment, id, places(comm), comm.rank(), tree(comm))
                })
            };
            self.keep(id.and_then(join));
            *offer = None;
        }
        self.joined.get().is_some()
    }

    /// Whether calls from now on may use it.
    #[inline(always)]
    pub fn is_offered(&self) -> bool {
        self.is_offered.load(Ordering::Relaxed)
    }

    /// `None` if we have not joined, or calls go by messages. Those of a closed communicator do so in order to fail.
    #[inline(always)]
    pub fn usable(&self, comm: &CommCore) -> Option<&Joined> {
        self.joined.get()?.as_ref().filter(|joined| !joined.memory.is_broken() && comm.closure().is_none())
    }

    /// Waits until that background call may use the flags. It takes the next turn at its first poll. Returns how
    /// many calls then have or await one.
    pub async fn take_turn(&self, comm: &CommCore) -> u32 {
        let turn = self.turns_given.fetch_add(1, Ordering::Relaxed);
        // Acquires the release in `end_turn`, for another thread may have run the last call.
        until(|| self.turns_over.load(Ordering::Acquire) == turn && self.try_join(comm)).await;
        self.turns_given.load(Ordering::Relaxed).wrapping_sub(turn)
    }

    pub fn end_turn(&self, comm: &CommCore) {
        self.turns_over.fetch_add(1, Ordering::Release);
        comm.lane.note_step();
    }

    /// A rank that has posted for a call which we make with messages.
    pub fn rival(&self, comm: &CommCore, seq: CollSeq) -> Option<(usize, Signature)> {
        self.try_join(comm);
        let (rank, theirs) = self.usable(comm)?.memory.flags.rival(seq.number())?;
        Some((rank, Signature(theirs)))
    }
}

impl Drop for LazyNode {
    /// An offer that is still on its way must not be left unreceived.
    fn drop(&mut self) {
        if let Some(offer) = self.offer().take() {
            offer.detach();
        }
    }
}

/// All members give the same answer. Only messages carry datatypes for `-strict`, and survive a checkpoint.
fn suits_nodes(comm: &CommCore) -> bool {
    let engine = comm.lane.engine();
    comm.size() > 1
        && !(comm.is_inter() || comm.spans_cliques() || engine.may_move() || engine.settings().strict)
}

fn places(comm: &CommCore) -> Vec<Peer> {
    comm.lane.engine().places_in_clique(comm.group().peers())
}

fn tree(comm: &CommCore) -> Tree {
    if comm.lane.engine().is_oversubscribed() { OVERSUBSCRIBED } else { WITH_A_CORE_EACH }
}
