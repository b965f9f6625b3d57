//! Communicators, and what each keeps for its collectives.

mod hierarchy;
mod node;
mod node_queue;
mod sequence;

use std::ops::Deref;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

pub(crate) use hierarchy::{Hierarchy, Tiers};
pub(crate) use node::{Joined, LazyNode};
use rankwire_datatype::LongDouble;
use rankwire_engine::{Envelope, Fault};
use rankwire_tuning::{Collectives, Facts};
pub(crate) use sequence::CollSeq;
pub use sequence::Form;

pub use crate::comm_core::CommCore;
use crate::comm_core::{Route, Traffic};
use crate::faults::Cause;
use crate::send_buffer::SendBuffer;
use crate::signature::{Call, Signature};
use crate::status::{Status, failure};
use crate::topology::{Cartesian, DistGraph, Graph, Neighbors, Topology};
use crate::{Error, Group, Result, Runtime, error};

pub struct Comm {
    core: CommCore,
    /// It is alike on all members.
    pub(crate) coll_tuning: &'static Collectives,
    /// What holds for the members on this host.
    pub(crate) host_facts: Facts,
    hierarchy: OnceLock<Option<Box<Hierarchy>>>,
    /// The blocking, nonblocking and persistent collectives so far.
    sequences: [AtomicU32; 3],
    /// For the blocking ones and the nonblocking ones.
    pub(crate) nodes: [LazyNode; 2],
    pub topology: Option<Arc<Topology>>,
    neighbors: OnceLock<Arc<Neighbors>>,
    pub send_buffer: SendBuffer,
    pub runtime: &'static Runtime,
}

impl Deref for Comm {
    type Target = CommCore;

    #[inline(always)]
    fn deref(&self) -> &CommCore {
        &self.core
    }
}

impl Comm {
    pub(crate) fn new(
        runtime: &'static Runtime,
        route: Route,
        group: Group,
        remote: Option<Group>,
        topology: Option<Arc<Topology>>,
    ) -> Arc<Comm> {
        let leases = remote.iter().chain([&group]).flat_map(|group| runtime.lease_jobs(group)).collect();
        let (core, tuning) = (
            CommCore::new(runtime.engine, runtime.me, route, (group, remote), leases),
            &runtime.engine.tuning,
        );
        let comm = Arc::new(Comm {
            coll_tuning: if core.spans_jobs() { Collectives::standard() } else { &tuning.coll },
            host_facts: tuning.coll.facts_of(&tuning.host),
            core,
            hierarchy: OnceLock::new(),
            sequences: Default::default(),
            nodes: Default::default(),
            topology,
            neighbors: OnceLock::new(),
            send_buffer: SendBuffer::default(),
            runtime,
        });
        runtime.comms.add(route, Arc::<Comm>::downgrade(&comm));
        runtime.faults.catch_up(&comm);
        comm
    }

    /// A format whose `long double`s every member can hold. All give the same answer.
    pub fn common_precision(&self) -> LongDouble {
        let are_alike = self.group().peers().chain(self.peers().peers()).all(|it| self.runtime.is_like(it));
        if are_alike { LongDouble::NATIVE } else { LongDouble::X87 }
    }

    pub fn neighbors(&self) -> Result<Arc<Neighbors>> {
        let topology = self.topology.as_deref().ok_or_else(|| error!(Topology, "comm has no topology"))?;
        Ok(self.neighbors.get_or_init(|| Arc::new(topology.neighbors(self.rank()))).clone())
    }

    pub fn cartesian(&self) -> Result<&Cartesian> {
        match self.topology.as_deref() {
            Some(Topology::Cartesian(grid)) => Ok(grid),
            _ => Err(error!(Topology, "comm has no Cartesian topology")),
        }
    }

    pub fn graph(&self) -> Result<&Graph> {
        match self.topology.as_deref() {
            Some(Topology::Graph(graph)) => Ok(graph),
            _ => Err(error!(Topology, "comm has no graph topology")),
        }
    }

    pub fn dist_graph(&self) -> Result<&DistGraph> {
        match self.topology.as_deref() {
            Some(Topology::DistGraph(graph)) => Ok(graph),
            _ => Err(error!(Topology, "comm has no distributed graph topology")),
        }
    }

    /// That of the local group. Another job's cliques are not known here.
    pub(crate) fn hierarchy(&self) -> Option<&Hierarchy> {
        let find =
            || (self.spans_cliques() && !self.spans_jobs()).then(|| Hierarchy::find(self))?.map(Box::new);
        self.hierarchy.get_or_init(find).as_deref()
    }

    #[inline(always)]
    pub(crate) fn next_call(&self, call: Call) -> CollSeq {
        let seq = self.next_call_of(Form::Blocking, call);
        self.last_call.store(seq.signature.0, Ordering::Relaxed);
        seq
    }

    #[inline(always)]
    pub(crate) fn next_call_of(&self, form: Form, call: Call) -> CollSeq {
        // Threads must take turns at a communicator's collectives, so there is no race to win.
        let sequence = &self.sequences[form as usize];
        let number = sequence.load(Ordering::Relaxed);
        sequence.store(number.wrapping_add(1), Ordering::Relaxed);
        if number == self.coll_tuning.warm_up {
            self.nodes.get(form as usize).inspect(|node| node.set_up(self, form));
        }
        // Forms that share a context differ in the tag's lowest bit.
        let (traffic, lowest_bit) = match form {
            Form::Blocking => (Traffic::Collective, 0),
            Form::Nonblocking => (Traffic::Collective, 1),
            Form::Persistent => (Traffic::Persistent, 0),
        };
        let tag = (number << 1 | lowest_bit) as i32 & i32::MAX;
        CollSeq { context: self.route.context(traffic), tag, signature: Signature::of(call, self.is_inter()) }
    }

    /// The sender and the signature of a waiting message for that call, if one is out of place.
    pub(crate) fn find_stray(
        &self,
        seq: CollSeq,
        is_stray: impl Fn(usize, Signature) -> bool,
    ) -> Option<(usize, Signature)> {
        let find = |context| {
            self.lane.find_label(&Envelope { context, ..seq.pattern() }, |label| {
                is_stray(label.envelope.source as usize, Signature(label.signature))
            })
        };
        Route::sides(seq.context)
            .find_map(find)
            .map(|label| (label.envelope.source as usize, Signature(label.signature)))
    }

    /// Ends the call on all ranks, since that one is in another, or has chosen another algorithm.
    #[cold]
    pub(crate) fn disagree(&self, seq: CollSeq, rank: usize, theirs: Signature) -> Error {
        // A death leaves ranks out of step, and is then the better explanation.
        let cause = match self.runtime.faults.failed(self).is_empty() {
            true => Cause::Mismatch([(self.rank() as u32, seq.signature), (rank as u32, theirs)]),
            false => Cause::Death,
        };
        self.runtime.faults.abandon(self, seq.context, seq.tag, cause)
    }

    /// Takes the place of a call whose buffers this rank has refused, and ends that call on the others.
    #[cold]
    pub fn forgo(&self, form: Form) {
        let seq = self.next_call_of(form, Call::Barrier);
        self.disagree(seq, self.rank(), seq.signature);
    }

    /// Lets the next blocking call have the number of the last, which has sent nothing.
    pub(crate) fn take_back_call(&self) {
        self.sequences[Form::Blocking as usize].fetch_sub(1, Ordering::Relaxed);
    }

    /// The error of a call whose send or receive has failed.
    #[cold]
    pub(crate) fn failure_of(&self, seq: CollSeq, status: Status) -> Error {
        match status.fault {
            Some(Fault::Abandoned) => self.runtime.faults.why_abandoned(seq.context, seq.tag),
            _ => None,
        }
        .unwrap_or_else(|| failure(status))
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        self.runtime.comms.remove(self.route);
        crate::recorder::forget_communicator(self);
        self.runtime.faults.forget_agreements(self);
        self.runtime.faults.forget_the_freed(self.runtime.is_in_use());
    }
}
