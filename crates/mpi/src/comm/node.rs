//! How the members that a communicator has in one clique come by their collective flags.
//!
//! At a fixed call, the first of them takes flags of its own, and sends the others their id. Nobody waits for that
//! message until a call needs the flags, so a call that does not synchronise never does so on their account.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock};

use rankwire_datatype::Buffer;
use rankwire_engine::{CollectiveBuffer, Envelope, Flags, NodeId, NodeMemory, Operation, Outgoing, Peer};
use rankwire_sys::mutex::lock;
use rankwire_tuning::{self as tuning, Algorithm, Case, Fact, NodeCollectives, Tuning};

use super::node_queue::Queue;
use super::sequence::{CollSeq, Form};
use crate::comm_core::{CommCore, Traffic};
use crate::request::until;
use crate::signature::Signature;
use crate::status::focus_on;

/// The id that says that the first member has no flags left.
const NO_ID: u32 = u32::MAX;

pub struct Joined {
    pub memory: NodeMemory,
    /// `None` inside if not all members could get one.
    pub buffer: OnceLock<Option<CollectiveBuffer>>,
    /// The members' ranks in ascending order, and our place among them.
    pub ranks: Vec<u32>,
    pub me: usize,
    pub tuning: &'static NodeCollectives,
    /// A blocking call makes progress after each round whose number has none of these bits.
    pub progress_mask: u64,
    /// Whether the table gives these flags every predefined allreduce that fits a post, which then need not ask it.
    pub takes_tiny_allreduces: bool,
    queue: Queue,
}

impl Joined {
    fn new(comm: &CommCore, ranks: Vec<u32>, memory: NodeMemory) -> Joined {
        let Tuning { host, coll, node, .. } = &*comm.lane.engine().tuning;
        let facts = coll
            .facts_of(host)
            .with(Fact::Flags, !comm.spans_cliques())
            .with(Fact::Predefined, true)
            .with(Fact::PowerOfTwo, ranks.len().is_power_of_two());
        let tiny = Case { ranks: ranks.len(), bytes: Flags::WORDS * 8, facts };
        Joined {
            memory,
            buffer: OnceLock::new(),
            me: place_among(comm, &ranks),
            ranks,
            tuning: node,
            progress_mask: node.progress_rounds.next_power_of_two() as u64 - 1,
            takes_tiny_allreduces: coll.choose(tuning::Operation::Allreduce, tiny) == Algorithm::Node,
            queue: Queue::default(),
        }
    }

    pub fn rank_of(&self, member: usize) -> usize {
        self.ranks[member] as usize
    }

    pub fn has_rank(&self, rank: usize) -> bool {
        self.ranks.binary_search(&(rank as u32)).is_ok()
    }

    /// If not, calls go by messages. Those of a closed communicator do so in order to fail.
    #[inline(always)]
    pub fn is_usable(&self, comm: &CommCore) -> bool {
        !self.memory.is_broken() && comm.closure().is_none()
    }
}

/// A communicator has one for its blocking calls and one for its nonblocking calls, and a persistent request has its own.
#[derive(Default)]
pub struct LazyNode {
    /// `None` inside if there were no flags to be had.
    joined: OnceLock<Option<Joined>>,
    is_set_up: AtomicBool,
    /// The receive of the id, until we have joined.
    awaited_id: Mutex<Option<Operation>>,
    /// Calls in the background use the flags one at a time, in the order of their starts.
    turns_given: AtomicU32,
    turns_over: AtomicU32,
}

impl LazyNode {
    fn awaited_id(&self) -> MutexGuard<'_, Option<Operation>> {
        lock(&self.awaited_id)
    }

    /// All members call it at the same call of that form. It waits for nobody.
    #[cold]
    pub fn set_up(&self, comm: &CommCore, form: Form) {
        let ranks = members(comm);
        if ranks.len() < 2 || self.is_set_up.swap(true, Ordering::Relaxed) {
            return;
        }
        let (first, context) = (ranks[0] as usize, comm.route.context(Traffic::Flags));
        let envelope = Envelope { context, source: first as i32, tag: form as i32 };
        if comm.rank() != first {
            let receive = comm.lane.receive_from(comm.group().peer(first), envelope, Buffer::empty(), 0);
            *self.awaited_id() = Some(receive);
            return;
        }
        // Persistent requests can be many, and must not take all.
        let (is_modest, places) = (matches!(form, Form::Persistent), places_in_clique(comm, &ranks));
        let memory =
            comm.lane.engine().with_segment(|segment| NodeMemory::create(segment, is_modest, places));
        let signature = memory.as_ref().map_or(NO_ID, |memory| memory.id.0);
        self.joined.get_or_init(|| memory.map(|memory| Joined::new(comm, ranks.clone(), memory)));
        for peer in ranks[1..].iter().map(|&rank| comm.group().peer(rank as usize)) {
            comm.lane.send(Outgoing { peer, envelope, signature }, &Buffer::empty(), false, 0).detach();
        }
    }

    /// Returns whether the id has come.
    #[inline(always)]
    fn try_join(&self, comm: &CommCore) -> bool {
        self.joined.get().is_some() || self.look_for_id(comm)
    }

    /// Waits for the id in that blocking call, and returns the flags if they are usable.
    #[inline(always)]
    pub fn join(&self, comm: &CommCore, seq: CollSeq) -> Option<&Joined> {
        #[cold]
        fn wait(lazy: &LazyNode, comm: &CommCore, seq: CollSeq) {
            let first = comm.group().peer(members(comm)[0] as usize);
            comm.lane.wait_on(|| focus_on(first, seq.pattern()), || lazy.try_join(comm).then_some(()))
        }
        if self.joined.get().is_none() {
            wait(self, comm, seq)
        }
        self.usable(comm)
    }

    #[cold]
    fn look_for_id(&self, comm: &CommCore) -> bool {
        let mut receive = self.awaited_id();
        if let Some(outcome) = receive.as_mut().and_then(Operation::check) {
            let id =
                (outcome.fault.is_none() && outcome.signature != NO_ID).then_some(NodeId(outcome.signature));
            let join = |id| {
                let ranks = members(comm);
                let (places, me) = (places_in_clique(comm, &ranks), place_among(comm, &ranks));
                let memory =
                    comm.lane.engine().with_segment(|segment| NodeMemory::join(segment, id, places, me))?;
                Some(Joined::new(comm, ranks, memory))
            };
            self.joined.get_or_init(|| id.and_then(join));
            *receive = None;
        }
        self.joined.get().is_some()
    }

    /// Whether calls from now on may use it. All members give the same answer.
    #[inline(always)]
    pub fn is_set_up(&self) -> bool {
        self.is_set_up.load(Ordering::Relaxed)
    }

    /// The flags, if we have joined and they are usable.
    #[inline(always)]
    pub fn usable(&self, comm: &CommCore) -> Option<&Joined> {
        self.joined.get()?.as_ref().filter(|joined| joined.is_usable(comm))
    }

    /// Waits until that background call may use the flags. Its first poll fixes its place in the queue. If it returns
    /// `None`, all members make the call with messages.
    pub async fn take_turn<'a>(&'a self, comm: &'a CommCore, seq: CollSeq) -> Option<Turn<'a>> {
        let turn = self.turns_given.fetch_add(1, Ordering::Relaxed);
        // Acquires the release in `end_turn`, for another thread may have run the last call.
        until(|| self.turns_over.load(Ordering::Acquire) == turn && self.try_join(comm)).await;
        let Some(joined) = self.usable(comm).filter(|joined| !joined.queue.lets_pass(seq)) else {
            self.end_turn(comm);
            return None;
        };
        let calls = self.turns_given.load(Ordering::Relaxed).wrapping_sub(turn);
        let round = joined.queue.announce(&joined.memory, calls, joined.tuning.queue);
        Some(Turn { joined, lazy: self, comm, seq, round })
    }

    fn end_turn(&self, comm: &CommCore) {
        self.turns_over.fetch_add(1, Ordering::Release);
        comm.lane.note_step();
    }

    /// A rank that has posted for a call which we make with messages, and its signature.
    pub fn rival(&self, comm: &CommCore, seq: CollSeq) -> Option<(usize, Signature)> {
        self.try_join(comm);
        let joined = self.usable(comm)?;
        let (member, theirs) = joined.memory.flags.rival(seq.number())?;
        Some((joined.rank_of(member), Signature(theirs)))
    }
}

impl Drop for LazyNode {
    /// An id that is still on its way must not be left unreceived.
    fn drop(&mut self) {
        if let Some(receive) = self.awaited_id().take() {
            receive.detach();
        }
    }
}

/// A background call's right to use the flags. The next call gets it when this is dropped.
pub struct Turn<'a> {
    pub joined: &'a Joined,
    lazy: &'a LazyNode,
    comm: &'a CommCore,
    seq: CollSeq,
    /// The last round before it.
    round: u64,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.joined.queue.review(&self.joined.memory, self.round, self.seq);
        self.lazy.end_turn(self.comm);
    }
}

/// The ranks that could share flags with us. Only messages carry datatypes for `-strict`, and survive a checkpoint.
fn members(comm: &CommCore) -> Vec<u32> {
    let engine = comm.lane.engine();
    if comm.is_inter() || comm.spans_jobs() || engine.may_move() || engine.settings().strict {
        return Vec::new();
    }
    let ranks = (0..).zip(comm.group().peers());
    ranks.filter(|&(_, peer)| engine.is_of_our_clique(peer)).map(|(rank, _)| rank).collect()
}

fn place_among(comm: &CommCore, ranks: &[u32]) -> usize {
    ranks.partition_point(|&rank| (rank as usize) < comm.rank())
}

fn places_in_clique(comm: &CommCore, ranks: &[u32]) -> Vec<Peer> {
    comm.lane.engine().places_in_clique(ranks.iter().map(|&rank| comm.group().peer(rank as usize)))
}
