//! Blocking collectives.

use std::slice;

use rankwire_datatype::Buffer;
use rankwire_mpi::coll::{self, Blocks, Form, Items, Rooted};

use crate::error::ensure;
use crate::memory::{Inbox, buffer_of, items_of};
use crate::op::Operation;
use crate::plans::{Plan, even, in_place, uneven};
use crate::recording::{bytes, call};
use crate::{Communicator, Data, Result};

/// # Collectives
///
/// Every rank makes the same call, with the same root and with lengths that agree. A slice that holds
/// something for each rank holds their blocks one after another, and must have exactly that length. In the
/// `_varying` forms, `counts` gives the length of each block. Where lengths do not fit, the call fails on at least one rank,
/// and the communicator stays usable.
impl Communicator {
    /// Waits until every rank has called it.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// if world.rank() == 0 {
    ///     println!("this is printed before any rank goes on");
    /// }
    /// world.barrier()?;
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn barrier(&self) -> Result {
        call!("barrier", Some(&self.core)).collective(&self.core, None, || self.run(self.plan_barrier()))
    }

    /// Copies the root's `data` to every other rank's.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let mut numbers = [world.rank(); 2];
    /// world.broadcast(&mut numbers, 1)?;
    /// assert_eq!(numbers, [1, 1]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn broadcast<T: Data>(&self, data: &mut [T], root: usize) -> Result {
        call!("broadcast", Some(&self.core))
            .collective(&self.core, Some(bytes(data)), || self.run(self.plan_broadcast(data, root)?))
    }

    /// Combines all ranks' `data`, item by item, into the root's. The others' stays as it is.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let mut numbers = [1, 2];
    /// world.reduce(&mut numbers, rankwire::op::Sum, 0)?;
    /// assert_eq!(numbers, if world.rank() == 0 { [3, 6] } else { [1, 2] });
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn reduce<T: Data>(&self, data: &mut [T], op: impl Operation<T>, root: usize) -> Result {
        call!("reduce", Some(&self.core)).collective(&self.core, Some(bytes(data)), || {
            let (is_root, root) = (root == self.rank(), self.root(root)?);
            let reduce =
                |reduction, output| coll::Reduce { reduction, output: is_root.then_some(output), root };
            self.run(self.plan_reduction(in_place(data), op, reduce)?)
        })
    }

    /// Combines all ranks' `data`, item by item, into every rank's.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let mut numbers = [100, 1];
    /// world.all_reduce(&mut numbers, u8::saturating_add)?;
    /// assert_eq!(numbers, [255, 3]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[inline]
    pub fn all_reduce<T: Data>(&self, data: &mut [T], op: impl Operation<T>) -> Result {
        call!("all_reduce", Some(&self.core))
            .collective(&self.core, Some(bytes(data)), || self.run(self.plan_all_reduce(data, op)?))
    }

    /// [`all_reduce`](Self::all_reduce) for one item.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// assert!(world.all_reduce_value(world.rank() == 1, rankwire::op::Or)?);
    /// # Ok(()) }).unwrap();
    /// ```
    #[inline]
    pub fn all_reduce_value<T: Data>(&self, mut value: T, op: impl Operation<T>) -> Result<T> {
        self.all_reduce(slice::from_mut(&mut value), op)?;
        Ok(value)
    }

    /// Combines the `data` of the ranks up to and including this one, into this one's.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let mut number = [2];
    /// world.scan(&mut number, rankwire::op::Product)?;
    /// assert_eq!(number[0], [2, 4, 8][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn scan<T: Data>(&self, data: &mut [T], op: impl Operation<T>) -> Result {
        call!("scan", Some(&self.core)).collective(&self.core, Some(bytes(data)), || {
            let scan = |reduction, output| coll::Scan { reduction, output, is_inclusive: true };
            self.run(self.plan_reduction(in_place(data), op, scan)?)
        })
    }

    /// Combines the `data` of the ranks before this one, into this one's. Rank 0's stays as it is.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let mut number = [world.rank() + 5];
    /// world.exclusive_scan(&mut number, |a, b| a + b)?;
    /// assert_eq!(number[0], [5, 5, 11][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn exclusive_scan<T: Data>(&self, data: &mut [T], op: impl Operation<T>) -> Result {
        call!("exclusive_scan", Some(&self.core)).collective(&self.core, Some(bytes(data)), || {
            let scan = |reduction, output| coll::Scan { reduction, output, is_inclusive: false };
            self.run(self.plan_reduction(in_place(data), op, scan)?)
        })
    }

    /// Combines every rank's `all`, and leaves this rank's block of the result in `own`.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let mut own = [0];
    /// world.reduce_scatter(&[1, 10], &mut own, rankwire::op::Sum)?;
    /// assert_eq!(own[0], [2, 20][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn reduce_scatter<T: Data>(&self, all: &[T], own: &mut [T], op: impl Operation<T>) -> Result {
        call!("reduce_scatter", Some(&self.core)).collective(&self.core, Some(bytes(own)), || {
            self.plan_or_forgo(Form::Blocking, || even("all", items_of(all), self.size(), own.len()))?;
            let starts = (0..=self.size()).map(|rank| rank * own.len()).collect();
            let scatter =
                |reduction, output| coll::ReduceScatter { reduction, output, starts, is_even: true };
            self.run(self.plan_reduction((items_of(all), Inbox::new(own)), op, scatter)?)
        })
    }

    /// Collects every rank's `own` in the root's `all`, which the others ignore.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let mut all = vec![0; if world.rank() == 0 { world.size() } else { 0 }];
    /// world.gather(&[world.rank() * 10], &mut all, 0)?;
    /// assert!(world.rank() != 0 || all == [0, 10, 20]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn gather<T: Data>(&self, own: &[T], all: &mut [T], root: usize) -> Result {
        call!("gather", Some(&self.core)).collective(&self.core, Some(bytes(own)), || {
            let inbox = Inbox::new(all);
            self.run(Plan::new(
                coll::Gather(self.ends(buffer_of(own), own.len(), inbox.items(), None, root)?),
                inbox,
            ))
        })
    }

    /// [`gather`](Self::gather) with blocks of different lengths. Only the root's `counts` is used.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let mut all = [0; 3];
    /// world.gather_varying(&vec![world.rank(); world.rank()], &mut all, &[0, 1, 2], 0)?;
    /// assert!(world.rank() != 0 || all == [1, 2, 2]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn gather_varying<T: Data>(&self, own: &[T], all: &mut [T], counts: &[usize], root: usize) -> Result {
        call!("gather_varying", Some(&self.core)).collective(&self.core, Some(bytes(own)), || {
            let inbox = Inbox::new(all);
            let ends = self.ends(buffer_of(own), own.len(), inbox.items(), Some(counts), root)?;
            self.run(Plan::new(coll::Gather(ends), inbox))
        })
    }

    /// Deals the root's `all`, which the others ignore, out to every rank's `own`.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let mut own = [0];
    /// world.scatter(&[10, 20], &mut own, 0)?;
    /// assert_eq!(own[0], [10, 20][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn scatter<T: Data>(&self, all: &[T], own: &mut [T], root: usize) -> Result {
        call!("scatter", Some(&self.core)).collective(&self.core, Some(bytes(own)), || {
            let own = Inbox::new(own);
            self.run(Plan::new(
                coll::Scatter(self.ends(own.buffer(), own.count(), items_of(all), None, root)?),
                own,
            ))
        })
    }

    /// [`scatter`](Self::scatter) with blocks of different lengths. Only the root's `counts` is used.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let mut own = vec![0; world.rank() + 1];
    /// world.scatter_varying(&[1, 2, 2], &[1, 2], &mut own, 0)?;
    /// assert_eq!(own, vec![world.rank() + 1; own.len()]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn scatter_varying<T: Data>(
        &self,
        all: &[T],
        counts: &[usize],
        own: &mut [T],
        root: usize,
    ) -> Result {
        call!("scatter_varying", Some(&self.core)).collective(&self.core, Some(bytes(own)), || {
            let own = Inbox::new(own);
            let ends = self.ends(own.buffer(), own.count(), items_of(all), Some(counts), root)?;
            self.run(Plan::new(coll::Scatter(ends), own))
        })
    }

    fn ends(
        &self,
        own: Buffer,
        each: usize,
        all: Items,
        counts: Option<&[usize]>,
        root: usize,
    ) -> Result<Rooted> {
        let divide = || -> Result<Blocks> {
            match counts {
                Some(counts) => self.uneven_with_own(all, counts, each),
                None => even("all", all, self.size(), each),
            }
        };
        let all = (root == self.rank()).then(|| self.plan_or_forgo(Form::Blocking, divide)).transpose()?;
        Ok(Rooted { root: self.root(root)?, own: Some(own), all, is_even: counts.is_none() })
    }

    /// Divides `all` into blocks, of which this rank's must have `own` items.
    fn uneven_with_own(&self, all: Items, counts: &[usize], own: usize) -> Result<Blocks> {
        let blocks = uneven("all", all, self.size(), counts)?;
        let count = counts[self.rank()];
        ensure!(own == count, Count, "own has {own} items, but this rank's count is {count}");
        Ok(blocks)
    }

    /// Collects every rank's `own` in every rank's `all`.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let mut all = [0; 3];
    /// world.all_gather(&[world.rank()], &mut all)?;
    /// assert_eq!(all, [0, 1, 2]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn all_gather<T: Data>(&self, own: &[T], all: &mut [T]) -> Result {
        call!("all_gather", Some(&self.core))
            .collective(&self.core, Some(bytes(own)), || self.plan_and_run(|| self.plan_all_gather(own, all)))
    }

    /// [`all_gather`](Self::all_gather) with blocks of different lengths.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let mut all = [0; 3];
    /// world.all_gather_varying(&vec![world.rank(); world.rank()], &mut all, &[0, 1, 2])?;
    /// assert_eq!(all, [1, 2, 2]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn all_gather_varying<T: Data>(&self, own: &[T], all: &mut [T], counts: &[usize]) -> Result {
        call!("all_gather_varying", Some(&self.core)).collective(&self.core, Some(bytes(own)), || {
            let inbox = Inbox::new(all);
            self.plan_and_run(|| {
                let all = self.uneven_with_own(inbox.items(), counts, own.len())?;
                Ok(Plan::new(coll::Allgather { own: Some(buffer_of(own)), all }, inbox))
            })
        })
    }

    /// Sends each rank its block of `data`, and receives a block of `buffer` from each.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let mut column = [0; 2];
    /// world.all_to_all(&[[1, 2], [3, 4]][world.rank()], &mut column)?;
    /// assert_eq!(column, [[1, 3], [2, 4]][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn all_to_all<T: Data>(&self, data: &[T], buffer: &mut [T]) -> Result {
        call!("all_to_all", Some(&self.core)).collective(
            &self.core,
            Some(bytes(data) / self.size() as u64),
            || self.plan_and_run(|| self.plan_all_to_all(data, buffer)),
        )
    }

    /// [`all_to_all`](Self::all_to_all) with blocks of different lengths.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let count = world.rank() + 1;
    /// let mut heard = vec![0; 2 * count];
    /// world.all_to_all_varying(&[1, 2, 2], &[1, 2], &mut heard, &[count, count])?;
    /// assert_eq!(heard, vec![count; 2 * count]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn all_to_all_varying<T: Data>(
        &self,
        data: &[T],
        data_counts: &[usize],
        buffer: &mut [T],
        buffer_counts: &[usize],
    ) -> Result {
        call!("all_to_all_varying", Some(&self.core)).collective(
            &self.core,
            Some(bytes(data) / self.size() as u64),
            || {
                let inbox = Inbox::new(buffer);
                self.plan_and_run(|| {
                    let send = Some(uneven("data", items_of(data), self.size(), data_counts)?);
                    let receive = uneven("buffer", inbox.items(), self.size(), buffer_counts)?;
                    Ok(Plan::new(coll::Alltoall { send, receive }, inbox))
                })
            },
        )
    }
}
