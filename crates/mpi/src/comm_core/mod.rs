//! A communicator's members and contexts: all that faults and diagnoses need of it.

mod registry;
mod route;

use std::ffi::{OsStr, OsString};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use rankwire_engine::{ANYONE, Engine, Envelope, Fault, Lane, Lease, Peer};
use rankwire_sys::mutex::lock;
pub(crate) use registry::Proposal;
pub(crate) use route::{Route, Traffic};

use crate::group::Likeness;
use crate::place::Place;
use crate::status::{Status, failure, focus_on};
use crate::{Group, Result};

/// A communicator, to those who know only its core.
type Core = dyn std::ops::Deref<Target = CommCore> + Send + Sync;
pub(crate) type AnyComm = Arc<Core>;
pub(crate) type Registry = registry::Registry<Core>;

/// A [`Comm`](crate::Comm) holds one in place, and dereferences to it.
pub struct CommCore {
    pub(crate) lane: &'static Lane,
    pub(crate) route: Route,
    /// This process, as a member of groups.
    pub(crate) me: Peer,
    rank: usize,
    /// Those whom ranks name: the remote group if there is one.
    peers: Group,
    group: Group,
    is_inter: bool,
    /// On the other jobs that it has members in.
    leases: Vec<Lease>,
    spans_cliques: bool,
    /// The signature of the last blocking collective.
    pub(crate) last_call: AtomicU32,
    pub(crate) health: Health,
    name: Mutex<OsString>,
    /// Where the program has made it, which tells it from others that have no name.
    pub(crate) origin: OnceLock<Place>,
}

/// What faults have done to a communicator.
#[derive(Default)]
pub(crate) struct Health {
    /// It is a window's or a file's, which is of no use once a member has died.
    pub is_fragile: AtomicBool,
    /// Why all of it is closed.
    pub closure: OnceLock<Fault>,
    /// How many of its failed members the program has acknowledged.
    pub acknowledged: AtomicUsize,
    pub agreements: AtomicI32,
}

impl CommCore {
    pub(crate) fn new(
        engine: &'static Engine,
        me: Peer,
        route: Route,
        (group, remote): (Group, Option<Group>),
        leases: Vec<Lease>,
    ) -> CommCore {
        let is_near = |group: &Group| group.peers().all(|peer| engine.is_of_our_clique(peer));
        let spans_cliques = !leases.is_empty()
            || !(engine.world.cliques.is_whole() || remote.iter().chain([&group]).all(is_near));
        let remote = remote.map(|remote| remote.in_session(group.session_buffer()));
        CommCore {
            lane: engine.lane(if spans_cliques || engine.may_move() { 0 } else { route.lane() }),
            route,
            me,
            rank: group.rank_of(me).expect("a process makes only its own communicators"),
            is_inter: remote.is_some(),
            peers: remote.unwrap_or_else(|| group.clone()),
            group,
            leases,
            spans_cliques,
            last_call: AtomicU32::default(),
            health: Health::default(),
            name: Mutex::default(),
            origin: OnceLock::new(),
        }
    }

    /// What diagnoses call it.
    pub fn name(&self) -> OsString {
        lock(&self.name).clone()
    }

    pub fn set_name(&self, name: &OsStr) {
        name.clone_into(&mut lock(&self.name));
    }

    pub fn set_origin(&self, place: Option<Place>) {
        _ = place.filter(|_| self.route != Route::WORLD).map(|place| self.origin.set(place));
    }

    /// The members of both groups but this process.
    pub(crate) fn others(&self) -> impl Iterator<Item = Peer> {
        let members = self.remote_group().into_iter().chain([&self.group]).flat_map(Group::peers);
        members.filter(|&peer| peer != self.me)
    }

    pub(crate) fn has_member(&self, peer: Peer) -> bool {
        self.group.rank_of(peer).or_else(|| self.remote_group()?.rank_of(peer)).is_some()
    }

    #[inline(always)]
    pub fn lane(&self) -> &'static Lane {
        self.lane
    }

    #[inline(always)]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The size of the local group.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.group.len()
    }

    pub fn group(&self) -> &Group {
        &self.group
    }

    /// The group that a destination, source or root is a rank of.
    #[inline(always)]
    pub fn peers(&self) -> &Group {
        &self.peers
    }

    #[inline(always)]
    pub fn is_inter(&self) -> bool {
        self.is_inter
    }

    /// All members give the same answer.
    pub fn spans_jobs(&self) -> bool {
        !self.leases.is_empty()
    }

    /// Whether some members share no memory. All give the same answer.
    #[inline(always)]
    pub fn spans_cliques(&self) -> bool {
        self.spans_cliques
    }

    /// A number that all members share, and that tells its messages from other communicators'.
    pub fn context(&self) -> u64 {
        self.route.context(Traffic::PointToPoint)
    }

    pub fn remote_group(&self) -> Option<&Group> {
        self.is_inter.then_some(&self.peers)
    }

    /// How alike the groups of two communicators are.
    pub fn compare(&self, other: &CommCore) -> Likeness {
        if self.is_inter != other.is_inter {
            return Likeness::Unequal;
        }
        self.group.compare(&other.group).max(self.peers.compare(&other.peers))
    }

    pub(crate) fn is_fragile(&self) -> bool {
        self.health.is_fragile.load(Ordering::Relaxed)
    }

    /// Why all of it is closed, if it is.
    #[inline(always)]
    pub(crate) fn closure(&self) -> Option<Fault> {
        self.health.closure.get().copied()
    }

    #[inline(always)]
    pub(crate) fn ensure_open(&self) -> Result {
        self.closure().map_or(Ok(()), |fault| Err(failure(Status::failed(ANYONE, fault))))
    }

    /// For a wait outside the engine.
    pub(crate) fn has_closed(&self) -> bool {
        self.lane.engine().attend();
        self.ensure_open().is_err()
    }

    /// Waits for `look` to find one of the library's own messages. The error is the status of a fault.
    pub(crate) fn await_message<T>(
        &self,
        peer: Peer,
        pattern: Envelope,
        look: impl Fn() -> Option<T>,
    ) -> std::result::Result<T, Status> {
        self.lane.wait_on(
            || focus_on(peer, pattern),
            || look().map(Ok).or_else(|| self.fault_of(peer, pattern).map(Err)),
        )
    }

    pub(crate) fn fault_of(&self, peer: Peer, pattern: Envelope) -> Option<Status> {
        self.lane.fault_of(peer, &pattern).map(|fault| Status::failed(peer, fault))
    }

    /// Whether that context and tag are those of a blocking collective of ours.
    pub(crate) fn is_blocking(&self, context: u64, tag: i32) -> bool {
        context == self.route.context(Traffic::Collective) && tag & 1 == 0
    }
}
