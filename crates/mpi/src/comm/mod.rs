//! Communicators, and what each keeps for its collectives.

pub(crate) mod hierarchy;
mod node;
mod node_queue;
mod sequence;

use std::ops::Deref;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use hierarchy::Hierarchy;
pub(crate) use node::{Joined, LazyNode, WARM_UP};
use rankwire_engine::{Envelope, Fault};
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
    pub(crate) hierarchy: OnceLock<Option<Box<Hierarchy>>>,
    /// The blocking, nonblocking and persistent collectives so far.
    sequences: [AtomicU32; 3],
    /// For the blocking ones and the nonblocking ones.
    pub(crate) nodes: [LazyNode; 2],
    pub topology: Option<Arc<Topology>>,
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
        let comm = Arc::new(Comm {
            core: CommCore::new(runtime.engine, runtime.me, route, (group, remote), leases),
            hierarchy: OnceLock::new(),
            sequences: Default::default(),
            nodes: Default::default(),
            topology,
            send_buffer: SendBuffer::default(),
            runtime,
        });
        runtime.comms.add(route, Arc::<Comm>::downgrade(&comm));
        runtime.faults.catch_up(&comm);
        comm
    }

    pub fn neighbors(&self) -> Result<Neighbors> {
        let topology = self.topology.as_deref().ok_or_else(|| error!(Topology, "comm has no topology"))?;
        Ok(topology.neighbors(self.rank()))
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
        if number == WARM_UP {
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
        is_stray: impl Fn(Signature) -> bool,
    ) -> Option<(usize, Signature)> {
        let find = |context| {
            self.lane.find_label(&Envelope { context, ..seq.pattern() }, |label| {
                is_stray(Signature(label.signature))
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
        self.runtime.faults.forget_agreements(self);
        self.runtime.faults.forget_the_freed(self.runtime.is_in_use());
    }
}
