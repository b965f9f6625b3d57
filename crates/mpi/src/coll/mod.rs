//! Collective operations.
//!
//! Each is a plan: a struct of checked arguments, whose algorithms are `async fn`s over the sends
//! and receives of a [`Team`]. A blocking call drives the future on its stack; nonblocking and
//! persistent calls hand it to the lane.
//!
//! Ranks whose sizes differ must find out, and none may be left waiting. So every receive checks its exact length, and
//! who talks to whom never depends on a size unless a difference shows first: see [`Team::long`] and [`Team::with_digest`].

mod allgather;
mod alltoall;
mod barrier;
mod bcast;
mod blocks;
mod board;
mod gather;
mod halving;
mod hierarchy;
mod neighbor;
mod op;
mod reduce;
mod scan;
mod scratch;
mod signature;
mod table;
mod team;
#[cfg(test)]
mod tests;
mod ticket;
mod tray_alltoall;
mod tray_reduce;
mod words;

use std::sync::Arc;

use rankwire_datatype::Kernel;
use rankwire_engine::Focus;

pub use allgather::Allgather;
pub use alltoall::Alltoall;
pub use barrier::Barrier;
pub(crate) use barrier::LastBarrier;
pub use bcast::Bcast;
pub use blocks::{Blocks, Items};
pub(crate) use board::LazyBoard;
pub use gather::{Gather, Rooted, Scatter};
pub(crate) use hierarchy::Hierarchy;
pub use neighbor::NeighborExchange;
pub use op::{Op, Reduction, UserFunction};
pub use reduce::{Allreduce, Reduce, ReduceScatter};
pub use scan::Scan;
pub(crate) use scratch::Scratch;
pub use signature::Call;
pub(crate) use signature::Signature;
pub use team::Team;
pub use ticket::Form;
pub(crate) use ticket::Ticket;

use crate::request::Promise;
use crate::{Comm, Result};

/// The caller's part in a collective that has a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// The root has this rank: in the other group, on an inter-communicator.
    Rank(usize),
    /// `MPI_ROOT`: the caller is the root, and the others are in the remote group.
    Here,
    /// `MPI_PROC_NULL`: the root is another member of the caller's side.
    Beside,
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

    /// A way to do a blocking call without messages. All ranks decline together.
    fn run_on_board(&self, _: &Comm) -> Option<Result> {
        None
    }
}

impl Comm {
    #[inline]
    pub fn run(&self, plan: &impl Collective) -> Result {
        plan.run_on_board(self).unwrap_or_else(|| self.run_with_messages(plan))
    }

    #[inline(never)]
    fn run_with_messages(&self, plan: &impl Collective) -> Result {
        let ticket = self.ticket(plan.call());
        let team = Team::for_plan(self, ticket, plan);
        self.lane.block_on_focused(|| Focus::Collective(ticket.pattern()), plan.run(&team));
        team.result()
    }

    pub fn start(self: Arc<Self>, plan: impl Collective) -> Promise {
        let ticket = self.ticket_for(Form::Nonblocking, plan.call());
        self.run_in_background(ticket, Arc::new(plan))
    }

    /// Each call of the result starts the collective again; the last run must be complete by then.
    pub fn persist<P: Collective>(self: Arc<Self>, plan: P) -> impl Fn() -> Promise + Send + Sync {
        let (ticket, plan) = (self.ticket_for(Form::Persistent, plan.call()), Arc::new(plan));
        move || self.clone().run_in_background(ticket, plan.clone())
    }

    fn run_in_background(self: Arc<Self>, ticket: Ticket, plan: Arc<impl Collective>) -> Promise {
        Promise::receiving(self.lane, async move {
            let team = Team::for_plan(&self, ticket, &*plan);
            plan.run(&team).await;
            team.result()
        })
    }
}
