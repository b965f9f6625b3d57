//! Collective operations.
//!
//! Each is a plan: a struct of checked arguments. `select` asks the table in `rankwire_tuning` for its algorithm. Those
//! in `node` run in the shared memory of one clique. Those in `algorithms` send messages through a [`Team`], and across
//! cliques use `node` for their node phases. All are `async fn`s: a blocking call drives the future on its stack, and
//! nonblocking and persistent calls hand it to the lane.
//!
//! Ranks whose sizes differ must find out, and none may be left waiting. So every receive checks its exact length, and
//! who talks to whom never depends on a size unless a difference shows first: see `Team::long` and `Team::with_digest`.

// Each group of modules imports only from those above it.

mod blocks;
mod op;
mod order;

mod stage;
mod team;

mod select;

mod node;

mod algorithms;

mod outcome;
#[cfg(test)]
mod tests;
mod words;

mod exact_sum;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use rankwire_engine::{Focus, Pollers, at_once};

pub use algorithms::allgather::Allgather;
pub use algorithms::allreduce::Allreduce;
pub use algorithms::alltoall::Alltoall;
pub use algorithms::barrier::Barrier;
pub(crate) use algorithms::barrier::LastBarrier;
pub use algorithms::bcast::Bcast;
pub use algorithms::gather::{Gather, Rooted, Scatter};
pub use algorithms::neighbor::NeighborExchange;
pub use algorithms::reduce::Reduce;
pub use algorithms::reduce_scatter::ReduceScatter;
pub use algorithms::scan::Scan;
pub use blocks::{Blocks, Items, Room};
pub use exact_sum::exact_sum;
use node::{Node, Outcome, Stop, unless_declined};
pub use op::{Op, Reduction, UserFunction};
pub use outcome::{agree, are_equal, exchange_lists};
pub(crate) use outcome::{agree_in, ensure_same};
use select::Work;
use stage::Stage;
use team::FlagsUse;
pub use team::Team;

pub use crate::comm::Form;
use crate::comm::{CollSeq, LazyNode};
use crate::request::Promise;
pub use crate::signature::{Call, Root};
use crate::{Comm, Result};

/// Keeps a rare algorithm's state out of the stack frames of all others, which `Box::pin` alone would not do.
#[inline(never)]
fn boxed<F: Future>(algorithm: impl FnOnce() -> F) -> Boxed<F> {
    Boxed(Box::pin(algorithm()))
}

struct Boxed<F>(Pin<Box<F>>);

impl<F: Future> Future for Boxed<F> {
    type Output = F::Output;

    /// So does this with its temporaries.
    #[inline(never)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        self.0.as_mut().poll(context)
    }
}

pub trait Collective: Sized + Send + Sync + 'static {
    /// What the ranks must agree on.
    fn call(&self) -> Call;

    /// They must agree on its operation too, where it is a predefined one.
    fn reduction(&self) -> Option<&Reduction> {
        None
    }

    /// Whether it has no data on any rank, if it has none on this one.
    fn is_empty(&self) -> bool {
        self.reduction().is_some_and(|reduction| reduction.bytes() == 0)
    }

    /// What decides its algorithm on an intra-communicator, if it has several.
    fn work(&self) -> Option<Work> {
        None
    }

    /// The same call on the stage's copies of those arrays that had better be on the host.
    fn on_host(&self, _: &mut Stage) -> Option<Self> {
        None
    }

    /// Errors are left with the team, and the algorithm goes on: stopping would hang the others.
    fn run(&self, team: &Team) -> impl Future<Output = ()> + Send;

    /// The whole call in shared memory, if the table has chosen that.
    fn run_on_node<const BLOCKING: bool>(&self, _: Node<BLOCKING>) -> impl Future<Output = Outcome> + Send {
        std::future::ready(Err(Stop::Declined))
    }
}

/// `None` if the plan runs as it is.
#[inline(always)]
fn staged<P: Collective>(comm: &Comm, plan: &P) -> Option<Box<(P, Stage)>> {
    #[cold]
    #[inline(never)]
    fn stage<P: Collective>(comm: &Comm, plan: &P) -> Option<Box<(P, Stage)>> {
        // A copy of a block has lost the type that `-strict` checks.
        let mut stage =
            Some(Stage::new(comm.runtime.engine)).filter(|_| !rankwire_datatype::Buffer::keeps_types())?;
        Some(Box::new((plan.on_host(&mut stage).filter(|_| !stage.is_empty())?, stage)))
    }
    if rankwire_gpu::is_in_use() { stage(comm, plan) } else { None }
}

fn pollers_of(plan: &impl Collective) -> Pollers {
    if let Some(Reduction { op: Op::User(_), .. }) = plan.reduction() {
        Pollers::Callers
    } else {
        Pollers::Any
    }
}

impl Comm {
    #[inline(always)]
    fn seq_of(&self, seq: CollSeq, plan: &impl Collective) -> CollSeq {
        seq.with_kernel(plan.reduction().and_then(Reduction::kernel).filter(|_| !self.is_inter()))
    }

    /// Only `-strict` checks that all ranks have made such a call.
    #[inline(always)]
    fn may_skip(&self, plan: &impl Collective) -> bool {
        plan.is_empty()
            && !(self.is_inter() || self.runtime.engine.settings().strict || self.closure().is_some())
    }

    #[inline(always)]
    fn uses_flags(&self, lazy: &LazyNode, plan: &impl Collective) -> bool {
        lazy.is_set_up() && plan.work().is_some_and(|work| select::uses_flags(self, work))
    }

    #[inline(always)]
    fn team_for<'a>(&'a self, mut seq: CollSeq, flags: FlagsUse<'a>, plan: &impl Collective) -> Team<'a> {
        if matches!(flags, FlagsUse::Watched(lazy) if lazy.is_set_up()) {
            seq.signature = seq.signature.without_flags();
        }
        if self.spans_cliques()
            && !self.is_inter()
            && let Some(work) = plan.work()
        {
            seq.signature = select::signed_across(self, work, seq.signature);
        }
        Team::with_flags(self, seq, flags)
    }

    #[inline]
    pub fn run(&self, plan: &impl Collective) -> Result {
        if let Some(staged) = staged(self, plan) {
            return self.run_staged(&staged);
        }
        let (seq, lazy) =
            (self.seq_of(self.next_call(plan.call()), plan), &self.nodes[Form::Blocking as usize]);
        let flags = if self.may_skip(plan) {
            return Ok(());
        } else if !self.uses_flags(lazy, plan) {
            FlagsUse::Watched(lazy)
        } else if self.spans_cliques() {
            self.join_for_phases(seq, lazy)
        } else if let Some(result) = self.run_on_node(seq, lazy, plan) {
            return result;
        } else {
            FlagsUse::Declined
        };
        self.run_with_messages(seq, flags, plan)
    }

    #[cold]
    #[inline(never)]
    fn run_staged(&self, (plan, stage): &(impl Collective, Stage)) -> Result {
        stage.load();
        stage.store(self.run(plan))
    }

    #[inline(never)]
    fn join_for_phases<'a>(&self, seq: CollSeq, lazy: &'a LazyNode) -> FlagsUse<'a> {
        lazy.join(self, seq).map_or(FlagsUse::Declined, FlagsUse::Phases)
    }

    /// The two ways have a frame each, since a thread's stack may be small.
    #[inline(never)]
    fn run_on_node(&self, seq: CollSeq, lazy: &LazyNode, plan: &impl Collective) -> Option<Result> {
        unless_declined(at_once(plan.run_on_node(Node::<true>::new(self, lazy.join(self, seq)?, seq))))
    }

    #[inline(never)]
    fn run_with_messages(&self, seq: CollSeq, flags: FlagsUse, plan: &impl Collective) -> Result {
        let team = self.team_for(seq, flags, plan);
        self.lane.block_on_focused(|| Focus::Collective(seq.pattern()), plan.run(&team));
        team.result()
    }

    /// A call that has its place among the communicator's now, and runs when the result is called, on any thread.
    pub fn defer<P: Collective>(self: Arc<Self>, plan: P) -> impl FnOnce() -> Result + Send {
        let seq = self.seq_of(self.next_call_of(Form::Nonblocking, plan.call()), &plan);
        move || self.run_with_messages(seq, FlagsUse::Declined, &plan)
    }

    pub fn start(self: Arc<Self>, plan: impl Collective) -> Promise {
        let seq = self.seq_of(self.next_call_of(Form::Nonblocking, plan.call()), &plan);
        Promise::spawn_for(pollers_of(&plan), self.lane, async move {
            self.run_in_background(seq, &self.nodes[Form::Nonblocking as usize], &plan).await
        })
        .receiving()
    }

    /// Each call of the result starts the collective again; the last run must be complete by then.
    pub fn persist<P: Collective>(self: Arc<Self>, plan: P) -> impl Fn() -> Promise + Send + Sync {
        let (seq, lazy) =
            (self.seq_of(self.next_call_of(Form::Persistent, plan.call()), &plan), LazyNode::default());
        lazy.set_up(&self, Form::Persistent);
        let request = Arc::new((lazy, plan, self));
        move || {
            let request = request.clone();
            Promise::spawn_for(pollers_of(&request.1), request.2.lane, async move {
                let (lazy, plan, comm) = &*request;
                comm.run_in_background(seq, lazy, plan).await
            })
            .receiving()
        }
    }

    /// Its first poll must come in the call that starts it, which fixes its turn.
    async fn run_in_background(&self, seq: CollSeq, lazy: &LazyNode, plan: &impl Collective) -> Result {
        if self.may_skip(plan) {
            return Ok(());
        }
        let staged = staged(self, plan);
        let plan = staged.as_deref().map_or(plan, |(plan, stage)| {
            stage.load();
            plan
        });
        let finish = |result| match staged.as_deref() {
            Some((_, stage)) => stage.store(result),
            None => result,
        };
        let uses_flags = self.uses_flags(lazy, plan);
        let mut turn = if uses_flags { lazy.take_turn(self, seq).await } else { None };
        if let Some(turn) = turn.take_if(|_| !self.spans_cliques())
            && let Some(result) =
                unless_declined(plan.run_on_node(Node::<false>::new(self, turn.joined, seq)).await)
        {
            return finish(result);
        }
        let flags = match &turn {
            Some(turn) => FlagsUse::Phases(turn.joined),
            None if uses_flags => FlagsUse::Declined,
            None => FlagsUse::Watched(lazy),
        };
        let team = self.team_for(seq, flags, plan);
        plan.run(&team).await;
        finish(team.result())
    }
}
