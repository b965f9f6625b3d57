//! Blocking collectives.

use std::slice;

use crate::op::Operation;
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
        call!("reduce", Some(&self.core))
            .collective(&self.core, Some(bytes(data)), || self.run(self.plan_reduce(data, op, root)?))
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
        call!("scan", Some(&self.core))
            .collective(&self.core, Some(bytes(data)), || self.run(self.plan_scan(data, op, true)?))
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
        call!("exclusive_scan", Some(&self.core))
            .collective(&self.core, Some(bytes(data)), || self.run(self.plan_scan(data, op, false)?))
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
            self.plan_and_run(|| self.plan_reduce_scatter(all, own, op))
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
            self.plan_and_run(|| self.plan_gather(own, all, None, root))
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
            self.plan_and_run(|| self.plan_gather(own, all, Some(counts), root))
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
            self.plan_and_run(|| self.plan_scatter(all, None, own, root))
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
            self.plan_and_run(|| self.plan_scatter(all, Some(counts), own, root))
        })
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
        call!("all_gather", Some(&self.core)).collective(&self.core, Some(bytes(own)), || {
            self.plan_and_run(|| self.plan_all_gather(own, all, None))
        })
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
            self.plan_and_run(|| self.plan_all_gather(own, all, Some(counts)))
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
            Some(bytes(data) / self.peers() as u64),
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
            Some(bytes(data) / self.peers() as u64),
            || {
                self.plan_and_run(|| {
                    self.plan_all_to_all_varying((data, data_counts), (buffer, buffer_counts))
                })
            },
        )
    }
}
