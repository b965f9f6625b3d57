//! The checked arguments of collectives, which their blocking and nonblocking forms share.

use std::sync::Arc;

use rankwire_datatype::Buffer;
use rankwire_mpi::coll::{self, Blocks, Collective, Form, Items, Reduction, Root, Rooted};

use crate::data::{datatype, measures};
use crate::error::ensure;
use crate::memory::{Inbox, buffer_of, items_of, no_items};
use crate::op::Operation;
use crate::op::sealed::Operands;
use crate::{Communicator, Data, Result};

/// On an inter-communicator, the `root` that the root of a collective gives. The other group gives its rank.
pub const ROOT: usize = usize::MAX;
/// On an inter-communicator, the `root` that the other ranks of the root's group give. Their slices are not used.
pub const BESIDE_ROOT: usize = usize::MAX - 1;

/// A collective for the core to run, and what to check when it has.
pub struct Plan<C, T> {
    pub collective: C,
    pub output: Output<T>,
}

#[derive(Clone)]
pub struct Output<T> {
    pub inbox: Inbox<T>,
    operands: Operands,
    /// The input, where the core cannot work in place.
    _copy: Option<Arc<[T]>>,
}

impl<T: Data> Output<T> {
    pub fn bytes(&self) -> u64 {
        (self.inbox.count() * measures::<T>().packed) as u64
    }

    #[inline]
    pub fn check(&self, outcome: Result) -> Result {
        self.inbox.check(outcome).and(self.operands.check())
    }
}

impl<C: Collective, T: Data> Plan<C, T> {
    #[inline]
    pub fn new(collective: C, inbox: Inbox<T>) -> Plan<C, T> {
        Plan { collective, output: Output { inbox, operands: Operands::default(), _copy: None } }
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
        match root {
            ROOT if self.core.is_inter() => Ok(Root::Here),
            BESIDE_ROOT if self.core.is_inter() => Ok(Root::Beside),
            _ => self.checked("the root", root).map(Root::Rank),
        }
    }

    pub(crate) fn is_root(&self, root: usize) -> bool {
        root == if self.core.is_inter() { ROOT } else { self.rank() }
    }

    /// Divides items into a block for each peer. Within one group, each is as long as this rank's `own`.
    pub(crate) fn blocks(&self, name: &str, items: Items, own: usize) -> Result<Blocks> {
        let each = if self.core.is_inter() { items.count() / self.peers() } else { own };
        even(name, items, self.peers(), each)
    }

    /// The same, or else blocks of these `counts`.
    pub(crate) fn blocks_of(&self, all: Items, counts: Option<&[usize]>, own: usize) -> Result<Blocks> {
        let Some(counts) = counts else { return self.blocks("all", all, own) };
        let blocks = uneven("all", all, self.peers(), counts)?;
        if !self.core.is_inter() {
            let count = counts[self.rank()];
            ensure!(own == count, Count, "own has {own} items, but this rank's count is {count}");
        }
        Ok(blocks)
    }

    /// `own` is this rank's block and the number of its items.
    pub(crate) fn ends(
        &self,
        own: (Buffer, usize),
        all: Items,
        counts: Option<&[usize]>,
        root: usize,
    ) -> Result<Rooted> {
        let all = self.is_root(root).then(|| self.blocks_of(all, counts, own.1)).transpose()?;
        let root = self.root(root)?;
        Ok(Rooted {
            root,
            own: matches!(root, Root::Rank(_)).then_some(own.0),
            all,
            is_even: counts.is_none(),
        })
    }

    pub(crate) fn plan_gather<T: Data>(
        &self,
        own: &[T],
        all: &mut [T],
        counts: Option<&[usize]>,
        root: usize,
    ) -> Result<Plan<coll::Gather, T>> {
        let inbox = Inbox::new(all);
        Ok(Plan::new(
            coll::Gather(self.ends((buffer_of(own), own.len()), inbox.items(), counts, root)?),
            inbox,
        ))
    }

    pub(crate) fn plan_scatter<T: Data>(
        &self,
        all: &[T],
        counts: Option<&[usize]>,
        own: &mut [T],
        root: usize,
    ) -> Result<Plan<coll::Scatter, T>> {
        let own = Inbox::new(own);
        Ok(Plan::new(
            coll::Scatter(self.ends((own.buffer(), own.count()), items_of(all), counts, root)?),
            own,
        ))
    }

    pub(crate) fn broadcast_of(&self, buffer: Buffer, root: usize) -> Result<coll::Bcast> {
        let root = self.root(root)?;
        Ok(coll::Bcast { buffer: if root == Root::Beside { Buffer::empty() } else { buffer }, root })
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
        Ok(Plan::new(self.broadcast_of(inbox.buffer(), root)?, inbox))
    }

    /// `collective` gets the reduction of `input`, and the items of `inbox`.
    #[inline]
    pub(crate) fn plan_reduction<T: Data, C>(
        &self,
        (input, inbox): (Items, Inbox<T>),
        op: impl Operation<T>,
        collective: impl FnOnce(Reduction, Items) -> C,
    ) -> Result<Plan<C, T>> {
        let (op, operands) = op.prepare(self.core.runtime, datatype::<T>)?;
        Ok(Plan {
            collective: collective(Reduction { input, op }, inbox.items()),
            output: Output { inbox, operands, _copy: None },
        })
    }

    #[inline]
    pub(crate) fn plan_all_reduce<T: Data>(
        &self,
        data: &mut [T],
        op: impl Operation<T>,
    ) -> Result<Plan<coll::Allreduce, T>> {
        let copy = self.core.is_inter().then(|| Arc::<[T]>::from(&*data));
        let (own, inbox) = in_place(data);
        let all_reduce = |reduction, output| coll::Allreduce { reduction, output };
        let mut plan = self.plan_reduction((copy.as_deref().map_or(own, items_of), inbox), op, all_reduce)?;
        plan.output._copy = copy;
        Ok(plan)
    }

    pub(crate) fn plan_reduce<T: Data>(
        &self,
        data: &mut [T],
        op: impl Operation<T>,
        root: usize,
    ) -> Result<Plan<coll::Reduce, T>> {
        self.plan_reduction(in_place(data), op, self.reduce_of(root)?)
    }

    /// Makes the collective of a reduction and the items of its result.
    pub(crate) fn reduce_of(&self, root: usize) -> Result<impl FnOnce(Reduction, Items) -> coll::Reduce> {
        let (is_root, root) = (self.is_root(root), self.root(root)?);
        Ok(move |mut reduction: Reduction, output| {
            if !matches!(root, Root::Rank(_)) {
                reduction.input = no_items(reduction.input.datatype());
            }
            coll::Reduce { reduction, output: is_root.then_some(output), root }
        })
    }

    pub(crate) fn plan_scan<T: Data>(
        &self,
        data: &mut [T],
        op: impl Operation<T>,
        is_inclusive: bool,
    ) -> Result<Plan<coll::Scan, T>> {
        self.plan_reduction(in_place(data), op, self.scan_of(is_inclusive)?)
    }

    pub(crate) fn scan_of(&self, is_inclusive: bool) -> Result<impl FnOnce(Reduction, Items) -> coll::Scan> {
        self.ensure_intra("a scan")?;
        Ok(move |reduction, output| coll::Scan { reduction, output, is_inclusive })
    }

    pub(crate) fn plan_reduce_scatter<T: Data>(
        &self,
        all: &[T],
        own: &mut [T],
        op: impl Operation<T>,
    ) -> Result<Plan<coll::ReduceScatter, T>> {
        let scatter = self.reduce_scatter_of(items_of(all), own.len())?;
        self.plan_reduction((items_of(all), Inbox::new(own)), op, scatter)
    }

    /// Each rank gets that many of `all`.
    pub(crate) fn reduce_scatter_of(
        &self,
        all: Items,
        each: usize,
    ) -> Result<impl FnOnce(Reduction, Items) -> coll::ReduceScatter> {
        even("all", all, self.size(), each)?;
        let starts = (0..=self.size()).map(|rank| rank * each).collect();
        Ok(|reduction, output| coll::ReduceScatter { reduction, output, starts, is_even: true })
    }

    pub(crate) fn plan_all_gather<T: Data>(
        &self,
        own: &[T],
        all: &mut [T],
        counts: Option<&[usize]>,
    ) -> Result<Plan<coll::Allgather, T>> {
        let inbox = Inbox::new(all);
        let all = self.blocks_of(inbox.items(), counts, own.len())?;
        Ok(Plan::new(coll::Allgather { own: Some(buffer_of(own)), all }, inbox))
    }

    pub(crate) fn plan_all_to_all<T: Data>(
        &self,
        data: &[T],
        buffer: &mut [T],
    ) -> Result<Plan<coll::Alltoall, T>> {
        let inbox = Inbox::new(buffer);
        Ok(Plan::new(self.all_to_all_of(items_of(data), inbox.items())?, inbox))
    }

    pub(crate) fn all_to_all_of(&self, data: Items, buffer: Items) -> Result<coll::Alltoall> {
        let each = data.count() / self.peers();
        // Two dynamic views may differ in their type. If that leaves a rest, the core finds the mismatch.
        let (sent, item) = (data.datatype().size(), buffer.datatype().size());
        let received = if sent == item { each } else { each * sent / item };
        let send = Some(even("data", data, self.peers(), each)?);
        Ok(coll::Alltoall { send, receive: self.blocks("buffer", buffer, received)? })
    }

    pub(crate) fn plan_all_to_all_varying<T: Data>(
        &self,
        (data, data_counts): (&[T], &[usize]),
        (buffer, buffer_counts): (&mut [T], &[usize]),
    ) -> Result<Plan<coll::Alltoall, T>> {
        let inbox = Inbox::new(buffer);
        Ok(Plan::new(
            self.all_to_all_varying_of((items_of(data), data_counts), (inbox.items(), buffer_counts))?,
            inbox,
        ))
    }

    pub(crate) fn all_to_all_varying_of(
        &self,
        (data, data_counts): (Items, &[usize]),
        (buffer, buffer_counts): (Items, &[usize]),
    ) -> Result<coll::Alltoall> {
        let send = Some(uneven("data", data, self.peers(), data_counts)?);
        Ok(coll::Alltoall { send, receive: uneven("buffer", buffer, self.peers(), buffer_counts)? })
    }
}

/// The input and the output of a reduction that overwrites its input.
#[inline]
pub fn in_place<T: Data>(data: &mut [T]) -> (Items, Inbox<T>) {
    let inbox = Inbox::new(data);
    (inbox.items(), inbox)
}
