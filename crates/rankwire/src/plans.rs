//! The checked arguments of collectives, which their blocking and nonblocking forms share.

use rankwire_mpi::coll::{self, Blocks, Collective, Form, Items, Reduction, Root};

use crate::error::ensure;
use crate::memory::{Inbox, buffer_of, items_of};
use crate::op::Operation;
use crate::op::sealed::Operands;
use crate::{Communicator, Data, Result};

/// A collective for the core to run, and what to check when it has.
pub struct Plan<C, T> {
    pub collective: C,
    pub output: Output<T>,
}

pub struct Output<T> {
    pub inbox: Inbox<T>,
    operands: Operands,
}

impl<T: Data> Output<T> {
    #[inline]
    pub fn check(&self, outcome: Result) -> Result {
        self.inbox.check(outcome).and(self.operands.check())
    }
}

impl<C: Collective, T: Data> Plan<C, T> {
    #[inline]
    pub fn new(collective: C, inbox: Inbox<T>) -> Plan<C, T> {
        Plan { collective, output: Output { inbox, operands: Operands::default() } }
    }
}

/// Divides items into that many blocks of `each`.
pub fn even(name: &str, items: Items, blocks: usize, each: usize) -> Result<Blocks> {
    let len = items.count();
    ensure!(
        blocks.checked_mul(each) == Some(len),
        Count,
        "{name} has {len} items, which are not {blocks} blocks of {each}"
    );
    Ok(Blocks::Even(items, each))
}

/// Divides items into that many blocks of these lengths, one after another.
pub fn uneven(name: &str, items: Items, blocks: usize, counts: &[usize]) -> Result<Blocks> {
    let (len, total) = (items.count(), counts.iter().map(|&count| count as u128).sum::<u128>());
    ensure!(counts.len() == blocks, Count, "{name} has {} counts for {blocks} ranks", counts.len());
    ensure!(total == len as u128, Count, "{name} has {len} items, but its counts add up to {total}");
    let next = |end: &mut usize, &count| {
        *end += count;
        Some(items.part(*end - count..*end))
    };
    Ok(Blocks::Uneven(counts.iter().scan(0, next).collect()))
}

impl Communicator {
    /// Where every blocking collective runs.
    #[inline]
    pub(crate) fn run<T: Data>(&self, plan: Plan<impl Collective, T>) -> Result {
        plan.output.check(self.in_turn(|core| core.run(&plan.collective)))
    }

    /// Makes a plan. If that refuses its sizes, the call ends on the other ranks too, which would wait for this one.
    pub(crate) fn plan_or_forgo<P>(&self, form: Form, plan: impl FnOnce() -> Result<P>) -> Result<P> {
        plan().or_else(|error| {
            if error.is_about_counts() {
                self.in_turn(|core| {
                    core.forgo(form);
                    Ok(())
                })?;
            }
            Err(error)
        })
    }

    /// Runs a collective whose sizes may not fit each other.
    pub(crate) fn plan_and_run<T: Data, C: Collective>(
        &self,
        plan: impl FnOnce() -> Result<Plan<C, T>>,
    ) -> Result {
        self.run(self.plan_or_forgo(Form::Blocking, plan)?)
    }

    pub(crate) fn root(&self, root: usize) -> Result<Root> {
        self.checked("the root", root).map(Root::Rank)
    }

    pub(crate) fn plan_barrier(&self) -> Plan<coll::Barrier, u8> {
        Plan::new(coll::Barrier, Inbox::new(&mut []))
    }

    pub(crate) fn plan_broadcast<T: Data>(
        &self,
        data: &mut [T],
        root: usize,
    ) -> Result<Plan<coll::Bcast, T>> {
        let inbox = Inbox::new(data);
        Ok(Plan::new(coll::Bcast { buffer: inbox.buffer(), root: self.root(root)? }, inbox))
    }

    /// `collective` gets the reduction of `input`, and the items of `inbox`.
    #[inline]
    pub(crate) fn plan_reduction<T: Data, C>(
        &self,
        (input, inbox): (Items, Inbox<T>),
        op: impl Operation<T>,
        collective: impl FnOnce(Reduction, Items) -> C,
    ) -> Result<Plan<C, T>> {
        let (op, operands) = op.prepare(self.core.runtime)?;
        Ok(Plan {
            collective: collective(Reduction { input, op }, inbox.items()),
            output: Output { inbox, operands },
        })
    }

    #[inline]
    pub(crate) fn plan_all_reduce<T: Data>(
        &self,
        data: &mut [T],
        op: impl Operation<T>,
    ) -> Result<Plan<coll::Allreduce, T>> {
        self.plan_reduction(in_place(data), op, |reduction, output| coll::Allreduce { reduction, output })
    }

    pub(crate) fn plan_all_gather<T: Data>(
        &self,
        own: &[T],
        all: &mut [T],
    ) -> Result<Plan<coll::Allgather, T>> {
        let inbox = Inbox::new(all);
        let all = even("all", inbox.items(), self.size(), own.len())?;
        Ok(Plan::new(coll::Allgather { own: Some(buffer_of(own)), all }, inbox))
    }

    pub(crate) fn plan_all_to_all<T: Data>(
        &self,
        data: &[T],
        buffer: &mut [T],
    ) -> Result<Plan<coll::Alltoall, T>> {
        let (inbox, each) = (Inbox::new(buffer), data.len() / self.size());
        let send = Some(even("data", items_of(data), self.size(), each)?);
        Ok(Plan::new(
            coll::Alltoall { send, receive: even("buffer", inbox.items(), self.size(), each)? },
            inbox,
        ))
    }
}

/// The input and the output of a reduction that overwrites its input.
#[inline]
pub fn in_place<T: Data>(data: &mut [T]) -> (Items, Inbox<T>) {
    let inbox = Inbox::new(data);
    (inbox.items(), inbox)
}
