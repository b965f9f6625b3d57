//! Collective operations.
//!
//! Each is a plan: a struct of checked arguments, whose algorithms are `async fn`s over the sends
//! and receives of a [`Team`], or over the shared memory of a [`Node`]. A blocking call drives the future on its stack; nonblocking and
//! persistent calls hand it to the lane.
//!
//! Ranks whose sizes differ must find out, and none may be left waiting. So every receive checks its exact length, and
//! who talks to whom never depends on a size unless a difference shows first: see [`Team::long`] and [`Team::with_digest`].

mod allgather;
mod alltoall;
mod barrier;
mod bcast;
mod blocks;
mod gather;
mod halving;
mod hierarchy;
mod neighbor;
mod node;
mod op;
mod outcome;
mod reduce;
mod scan;
mod team;
#[cfg(test)]
mod tests;
mod words;

use std::pin::Pin;
use std::sync::Arc;

use rankwire_datatype::Kernel;
use rankwire_engine::{Focus, at_once};

pub use allgather::Allgather;
pub use alltoall::Alltoall;
pub use barrier::Barrier;
pub(crate) use barrier::LastBarrier;
pub use bcast::Bcast;
pub use blocks::{Blocks, Items};
pub use gather::{Gather, Rooted, Scatter};
pub use neighbor::NeighborExchange;
use node::{Node, Outcome, Stop, unless_declined};
pub use op::{Op, Reduction, UserFunction};
pub(crate) use outcome::{agree, agree_in, ensure_same};
pub use reduce::{Allreduce, Reduce, ReduceScatter};
pub use scan::Scan;
pub use team::Team;

pub use crate::comm::Form;
use crate::comm::{CollSeq, LazyNode};
use crate::request::Promise;
use crate::scratch::Scratch;
use crate::signature::Signature;
pub use crate::signature::{Call, Root};
use crate::{Comm, Result};

/// Keeps a rare algorithm's state out of the stack frames of all others, which `Box::pin` alone would not do.
#[inline(never)]
fn boxed<F: Future>(algorithm: impl FnOnce() -> F) -> Pin<Box<F>> {
    Box::pin(algorithm())
}

pub trait Collective: Send + Sync + 'static {
    /// What the ranks must agree on.
    fn call(&self) -> Call;

    /// They must agree on the operation too, where it is a predefined one.
    fn kernel(&self) -> Option<Kernel> {
        None
    }

    /// Errors are left with the team, and the algorithm goes on: stopping would hang the others.
    fn run(&self, team: &Team) -> impl Future<Output = ()> + Send;

    /// Whether it has an algorithm for shared memory. Ranks that differ in this for a mistake of theirs find out.
    fn suits_node(&self, _: &Comm) -> bool {
        false
    }

    fn run_on_node<const BLOCKING: bool>(&self, _: Node<BLOCKING>) -> impl Future<Output = Outcome> + Send {
        std::future::ready(Err(Stop::Declined))
    }
}

impl Comm {
    #[inline(always)]
    fn seq_of(&self, seq: CollSeq, plan: &impl Collective) -> CollSeq {
        seq.with_kernel(plan.kernel().filter(|_| !self.is_inter()))
    }

    #[inline]
    pub fn run(&self, plan: &impl Collective) -> Result {
        let (seq, lazy) =
            (self.seq_of(self.next_call(plan.call()), plan), &self.nodes[Form::Blocking as usize]);
        if lazy.is_offered() && plan.suits_node(self) {
            self.run_on_node(seq, lazy, plan).unwrap_or_else(|| self.run_with_messages(seq, None, plan))
        } else {
            self.run_with_messages(seq, Some(lazy), plan)
        }
    }

    /// The two ways have a frame each, since a thread's stack may be small.
    #[inline(never)]
    fn run_on_node(&self, seq: CollSeq, lazy: &LazyNode, plan: &impl Collective) -> Option<Result> {
        lazy.join(self, seq);
        unless_declined(at_once(plan.run_on_node(Node::<true>::enter(self, lazy, seq)?)))
    }

    #[inline(never)]
    fn run_with_messages(&self, seq: CollSeq, lazy: Option<&LazyNode>, plan: &impl Collective) -> Result {
        let team = Team::for_plan(self, seq, lazy, plan);
        self.lane.block_on_focused(|| Focus::Collective(seq.pattern()), plan.run(&team));
        team.result()
    }

    pub fn start(self: Arc<Self>, plan: impl Collective) -> Promise {
        let seq = self.seq_of(self.next_call_of(Form::Nonblocking, plan.call()), &plan);
        Promise::receiving(self.lane, async move {
            self.run_in_background(seq, &self.nodes[Form::Nonblocking as usize], &plan).await
        })
    }

    /// Each call of the result starts the collective again; the last run must be complete by then.
    pub fn persist<P: Collective>(self: Arc<Self>, plan: P) -> impl Fn() -> Promise + Send + Sync {
        let (seq, lazy) =
            (self.seq_of(self.next_call_of(Form::Persistent, plan.call()), &plan), LazyNode::default());
        lazy.set_up(&self, Form::Persistent);
        let request = Arc::new((lazy, plan, self));
        move || {
            let request = request.clone();
            Promise::receiving(request.2.lane, async move {
                let (lazy, plan, comm) = &*request;
                comm.run_in_background(seq, lazy, plan).await
            })
        }
    }

    /// Its first poll must come in the call that starts it, which fixes its turn.
    async fn run_in_background(&self, seq: CollSeq, lazy: &LazyNode, plan: &impl Collective) -> Result {
        let suits_node = lazy.is_offered() && plan.suits_node(self);
        if suits_node && let Some(result) = unless_declined(node::run_in_turn(self, lazy, seq, plan).await) {
            return result;
        }
        let team = Team::for_plan(self, seq, (!suits_node).then_some(lazy), plan);
        plan.run(&team).await;
        team.result()
    }
}
