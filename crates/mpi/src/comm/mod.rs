//! Communicators.

mod create;
mod inter;
mod outcome;
mod registry;
mod route;

use std::ffi::{OsStr, OsString};
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

pub(crate) use inter::Bridge;
pub(crate) use outcome::agree;
use rankwire_engine::{Lane, Lease, Peer};
pub(crate) use registry::{Proposal, Registry};
pub(crate) use route::{Route, Traffic};

use crate::coll::{Hierarchy, LazyNode};
use crate::faults::Health;
use crate::group::Likeness;
use crate::p2p::SendBuffer;
use crate::topology::Topology;
use crate::{Group, Runtime};

pub struct Comm {
    pub(crate) lane: &'static Lane,
    pub(crate) route: Route,
    rank: usize,
    /// Those whom ranks name: the remote group if there is one.
    peers: Group,
    group: Group,
    is_inter: bool,
    /// On the other jobs that it has members in.
    leases: Vec<Lease>,
    spans_cliques: bool,
    pub(crate) hierarchy: OnceLock<Option<Box<Hierarchy>>>,
    /// The blocking, nonblocking and persistent collectives so far.
    pub(crate) sequences: [AtomicU32; 3],
    /// The signature of the last blocking one.
    pub(crate) last_call: AtomicU32,
    /// For the blocking ones and the nonblocking ones.
    pub(crate) nodes: [LazyNode; 2],
    pub(crate) health: Health,
    name: Mutex<OsString>,
    pub topology: Option<Arc<Topology>>,
    pub send_buffer: SendBuffer,
    pub runtime: &'static Runtime,
}

impl Comm {
    pub(crate) fn new(
        runtime: &'static Runtime,
        route: Route,
        group: Group,
        remote: Option<Group>,
        topology: Option<Arc<Topology>>,
    ) -> Arc<Comm> {
        let leases: Vec<_> =
            remote.iter().chain([&group]).flat_map(|group| runtime.lease_jobs(group)).collect();
        let (engine, is_whole) = (runtime.engine, runtime.engine.world.cliques.is_whole());
        let mut members = remote.iter().chain([&group]).flat_map(Group::peers);
        let spans_cliques =
            !(leases.is_empty() && (is_whole || members.all(|peer| engine.is_of_our_clique(peer))));
        drop(members);
        let remote = remote.map(|remote| remote.in_session(group.session()));
        let comm = Arc::new(Comm {
            lane: engine.lane(if spans_cliques || engine.may_move() { 0 } else { route.lane() }),
            leases,
            spans_cliques,
            hierarchy: OnceLock::new(),
            route,
            rank: group.rank_of(runtime.me).expect("a process makes only its own communicators"),
            is_inter: remote.is_some(),
            peers: remote.unwrap_or_else(|| group.clone()),
            group,
            sequences: Default::default(),
            last_call: AtomicU32::default(),
            nodes: Default::default(),
            health: Health::default(),
            name: Mutex::default(),
            topology,
            send_buffer: SendBuffer::default(),
            runtime,
        });
        runtime.comms.add(&comm);
        comm.catch_up_on_faults();
        comm
    }

    /// What diagnoses call it.
    pub fn name(&self) -> OsString {
        self.name.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set_name(&self, name: &OsStr) {
        name.clone_into(&mut self.name.lock().unwrap_or_else(PoisonError::into_inner));
    }

    /// The members of both groups but this process.
    pub(crate) fn others(&self) -> impl Iterator<Item = Peer> {
        let members = self.remote_group().into_iter().chain([&self.group]).flat_map(Group::peers);
        members.filter(|&peer| peer != self.runtime.me)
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
    pub fn compare(&self, other: &Comm) -> Likeness {
        if self.is_inter != other.is_inter {
            return Likeness::Unequal;
        }
        self.group.compare(&other.group).max(self.peers.compare(&other.peers))
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        self.runtime.comms.remove(self.route);
        self.forget_agreements();
        self.runtime.forget_the_freed();
    }
}
