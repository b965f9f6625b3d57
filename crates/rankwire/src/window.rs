//! One-sided communication.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::{fmt, slice};

use rankwire_datatype::Buffer;
use rankwire_mpi::rma::{self, Flavor, Shape, Target};
use rankwire_mpi::{Comm, Info};

use crate::data::{datatype, measures};
use crate::error::{ensure, narrow, signed};
use crate::memory::{Inbox, blank, buffer_of};
use crate::op::{Integer, Predefined};
use crate::recording::{Call, call};
use crate::{Communicator, Data, Result, job};

/// An array on each rank, which the others read and write without its help.
///
/// ```
/// # rankwire::launch(4, |world| {
/// let mut counter = world.window::<u64>(1)?;
/// let ticket = counter.lock_all(|epoch| epoch.fetch_and_op(1, rankwire::op::Sum, 0, 0))?;
/// assert_eq!(world.all_reduce_value(ticket, rankwire::op::Sum)?, 0 + 1 + 2 + 3);
/// counter.close()?;
/// # Ok(()) }).unwrap();
/// ```
///
/// Another rank may write to the memory at any time, so there are no plain references into it. Items are copied
/// out and then checked. Accesses that conflict give unspecified values, but never invalid ones.
///
/// Dropping a window waits for nobody, so its memory may stay until the job ends. [`close`](Self::close)
/// frees it.
pub struct Window<T> {
    pub(crate) core: rma::Window,
    /// The memory of a dynamic window.
    pub(crate) attached: Attachments,
    /// What is no longer attached, but may be the target of an access that has begun before.
    pub(crate) detached: Attachments,
    items: PhantomData<fn(T) -> T>,
}

/// Whom a lock on a rank's part of a window keeps out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lock {
    /// Those who want an exclusive lock.
    Shared,
    /// All others.
    Exclusive,
}

/// The time in which a rank may access a [`Window`]. Each `offset` counts items in the part of `rank`.
///
/// Accesses are complete when the epoch ends, so their slices stay borrowed until then:
///
/// ```compile_fail,E0503
/// # rankwire::run(|world| {
/// let (mut window, mut numbers) = (world.window::<u8>(1)?, [0]);
/// window.fence(|epoch| {
///     epoch.get(&mut numbers, 0, 0)?;
///     Ok(numbers[0])
/// })?;
/// # Ok(()) });
/// ```
pub struct Epoch<'epoch, 'env: 'epoch, T> {
    core: &'env rma::Window,
    inboxes: RefCell<Vec<Inbox<T>>>,
    /// Neither lifetime may shrink or grow.
    lifetimes: PhantomData<(&'epoch mut &'epoch (), &'env mut &'env ())>,
}

/// # Windows
impl Communicator {
    /// Makes a window with `len` items on this rank, whose bytes are all zero. It is collective.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let (mut window, mut items) = (world.window::<f32>(2)?, [1.0; 2]);
    /// window.read_local(&mut items, 0)?;
    /// assert_eq!(items, [0.0; 2]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn window<T: Data>(&self, len: usize) -> Result<Window<T>> {
        let allocate = |core: &Comm| rma::Window::allocate(core, shape::<T>(len), &Info::default());
        self.make_window(call!("window", Some(&self.core)), allocate)
    }

    pub(crate) fn make_window<T>(
        &self,
        call: Call,
        make: impl FnOnce(&Comm) -> rankwire_mpi::Result<rma::Window>,
    ) -> Result<Window<T>> {
        self.ensure_intra("a window")?;
        let core = call.collective(&self.core, None, || self.in_turn(|core| make(core)))?;
        let (attached, detached) = Default::default();
        Ok(Window { core, attached, detached, items: PhantomData })
    }
}

pub(crate) fn shape<T: Data>(len: usize) -> Shape {
    // A size that overflows is one that cannot be allocated, which all ranks then learn.
    let size = len.saturating_mul(size_of::<T>()).min(isize::MAX as usize);
    Shape { size, unit: datatype::<T>().extent().max(1) as usize }
}

/// Blocks of memory that other ranks may reach, by their offsets. They leak unless they are freed.
#[derive(Default)]
pub(crate) struct Attachments(pub BTreeMap<usize, ManuallyDrop<Vec<u8>>>);

impl Attachments {
    fn free(self) {
        self.0.into_values().for_each(|block| drop(ManuallyDrop::into_inner(block)));
    }
}

pub(crate) fn checked(core: &rma::Window, rank: usize) -> Result<usize> {
    let size = core.comm().size();
    ensure!(rank < size, Rank, "rank is {rank}, but the window has {size} ranks");
    Ok(rank)
}

impl<T: Data> Window<T> {
    /// Where every epoch runs. `close` completes its accesses, even if it then fails.
    fn epoch<'env, R>(
        &'env mut self,
        open: impl FnOnce(&rma::Window) -> rankwire_mpi::Result,
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
        close: impl FnOnce(&rma::Window) -> rankwire_mpi::Result,
    ) -> Result<R> {
        job::ensure_running()?;
        open(&self.core)?;
        let epoch = Epoch { core: &self.core, inboxes: RefCell::default(), lifetimes: PhantomData };
        let result = job::without_unwinding(self.core.comm().runtime, || body(&epoch));
        let mut ended = close(&self.core).map_err(Into::into);
        for inbox in epoch.inboxes.take() {
            ended = inbox.check(ended);
        }
        result.and_then(|value| ended.map(|()| value))
    }

    /// Runs an epoch with access to all ranks. It is collective, and ends when all ranks' accesses have.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let (mut window, ours, mut theirs) = (world.window(1)?, [world.rank()], [0]);
    /// window.fence(|epoch| epoch.put(&ours, 1 - world.rank(), 0))?;
    /// window.read_local(&mut theirs, 0)?;
    /// assert_eq!(theirs, [1 - world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn fence<'env, R>(
        &'env mut self,
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let fence = |core: &rma::Window, opens| {
            let mut call = call!("Window::fence", None);
            core.fence(opens).inspect(|()| call.met(core.comm(), None, None))
        };
        // Once all ranks are in the fence, their earlier accesses are over.
        let detached = mem::take(&mut self.detached);
        self.epoch(|core| fence(core, true).map(|()| detached.free()), body, |core| fence(core, false))
    }

    /// Runs an epoch in which this rank accesses the `targets`, and the `origins` access it. Each of those must name
    /// this rank in turn, and no other takes part. In C that is post, start, complete and wait.
    pub fn among<'env, R>(
        &'env mut self,
        targets: &[usize],
        origins: &[usize],
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let all = self.core.comm().group();
        let (targets, origins) = (all.include(&signed(targets)?)?, all.include(&signed(origins)?)?);
        let open = |core: &rma::Window| core.post(&origins, true).and_then(|()| core.start(&targets, true));
        self.epoch(
            |core| call!("Window::post and start", None).around(|| open(core)),
            body,
            |core| call!("Window::complete and wait", None).around(|| core.complete().and(core.wait())),
        )
    }

    /// Runs an epoch with a lock on one rank, which takes no part.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let (mut window, mut count) = (world.window::<u32>(1)?, [0]);
    /// window.lock(0, rankwire::Lock::Exclusive, |epoch| {
    ///     epoch.fetch(&mut count, 0, 0)?;
    ///     count[0] += 1;
    ///     epoch.put(&count, 0, 0)
    /// })?;
    /// assert_eq!(world.all_reduce_value(count[0], rankwire::op::Max)?, 2);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn lock<'env, R>(
        &'env mut self,
        rank: usize,
        lock: Lock,
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let rank = checked(&self.core, rank)?;
        let lock = match lock {
            Lock::Shared => rma::Lock::Shared,
            Lock::Exclusive => rma::Lock::Exclusive,
        };
        self.epoch(
            |core| call!("Window::lock", None).around(|| core.lock(rank, lock, true)),
            body,
            |core| call!("Window::unlock", None).around(|| core.unlock(rank)),
        )
    }

    /// Runs an epoch with a shared lock on every rank. The others take no part.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let (mut window, mut first, mut second) = (world.window(1)?, [0], [0]);
    /// window.write_local(&[world.rank() + 1], 0)?;
    /// world.barrier()?;
    /// window.lock_all(|epoch| epoch.get(&mut first, 0, 0).and(epoch.get(&mut second, 1, 0)))?;
    /// assert_eq!((first, second), ([1], [2]));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn lock_all<'env, R>(
        &'env mut self,
        body: impl for<'epoch> FnOnce(&'epoch Epoch<'epoch, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.epoch(
            |core| call!("Window::lock_all", None).around(|| core.lock_all(true)),
            body,
            |core| call!("Window::unlock_all", None).around(|| core.unlock_all()),
        )
    }

    /// Copies items out of this rank's part, under a shared lock.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// let (mut window, mut last) = (world.window(3)?, [0]);
    /// window.write_local(&[1, 2, 3], 0)?;
    /// window.read_local(&mut last, 2)?;
    /// assert_eq!(last, [3]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn read_local(&mut self, buffer: &mut [T], offset: usize) -> Result {
        let rank = self.core.comm().rank();
        self.lock(rank, Lock::Shared, |epoch| epoch.get(buffer, rank, offset))
    }

    /// Copies items into this rank's part, under an exclusive lock.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// let mut window = world.window(2)?;
    /// window.write_local(&[1], 1)?;
    /// assert!(window.write_local(&[1], 2).is_err());
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn write_local(&mut self, data: &[T], offset: usize) -> Result {
        let rank = self.core.comm().rank();
        self.lock(rank, Lock::Exclusive, |epoch| epoch.put(data, rank, offset))
    }

    /// Frees the window. It is collective.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let window = world.window::<f64>(1 << 20)?;
    /// window.close()?;
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn close(self) -> Result {
        job::ensure_running()?;
        call!("Window::close", None).around(|| self.core.close())?;
        [self.attached, self.detached].into_iter().for_each(Attachments::free);
        Ok(())
    }
}

impl<'epoch, T: Data> Epoch<'epoch, '_, T> {
    /// Where every access starts.
    fn access(
        &self,
        mut call: Call,
        (rank, offset, count): (usize, usize, usize),
        start: impl FnOnce(&rma::Window, Target) -> rankwire_mpi::Result,
    ) -> Result {
        let (rank, mut disp) = (checked(self.core, rank)?, narrow::<isize, _>("offset", offset)?);
        if self.core.flavor() == Flavor::Dynamic {
            // Its displacements are addresses.
            disp = disp.saturating_mul(size_of::<T>() as isize);
        }
        start(self.core, Target { rank, disp, count, datatype: &datatype::<T>() })?;
        call.note(|call| {
            let access =
                call.access(self.core.comm().group(), rank as i32, (count * measures::<T>().packed) as u64);
            access.into_iter().for_each(|access| call.sent(access, None));
        });
        Ok(())
    }

    /// An access that fills a buffer, and is waited for.
    fn access_now(
        &self,
        (rank, offset): (usize, usize),
        buffer: &mut [T],
        start: impl FnOnce(&rma::Window, Target, &Buffer) -> rankwire_mpi::Result,
    ) -> Result {
        let inbox = Inbox::new(buffer);
        let mut result = Ok(());
        self.access(call!("Epoch::fetch", None), (rank, offset, inbox.count()), |core, target| {
            start(core, target, &inbox.buffer())?;
            if let Some(promise) = core.completion(rank) {
                result = core.comm().lane().wait_for(|| promise.get()).result.clone();
            }
            Ok(())
        })?;
        inbox.check(result.map_err(Into::into))
    }

    /// Starts to write `data`.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let (mut window, own, mut all) = (world.window(2)?, [world.rank() + 1], [0; 2]);
    /// window.fence(|epoch| epoch.put(&own, 0, world.rank()))?;
    /// window.read_local(&mut all, 0)?;
    /// assert!(world.rank() != 0 || all == [1, 2]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn put(&'epoch self, data: &'epoch [T], rank: usize, offset: usize) -> Result {
        self.access(call!("Epoch::put", None), (rank, offset, data.len()), |core, target| {
            core.put(&buffer_of(data), target)
        })
    }

    /// Starts to read into `buffer`.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let (mut window, mut theirs) = (world.window(1)?, [0]);
    /// window.write_local(&[world.rank()], 0)?;
    /// window.fence(|epoch| epoch.get(&mut theirs, 1 - world.rank(), 0))?;
    /// assert_eq!(theirs, [1 - world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn get(&'epoch self, buffer: &'epoch mut [T], rank: usize, offset: usize) -> Result {
        let inbox = Inbox::new(buffer);
        self.inboxes.borrow_mut().push(inbox);
        self.access(call!("Epoch::get", None), (rank, offset, inbox.count()), |core, target| {
            core.get(&inbox.buffer(), target)
        })
    }

    /// Reads into `buffer` now, so that the epoch can go on with what it has read.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let (mut window, mut link) = (world.window(3)?, [0]);
    /// window.write_local(&[2, 0, 42], 0)?;
    /// window.fence(|epoch| {
    ///     epoch.fetch(&mut link, 0, 0)?;
    ///     let offset = link[0];
    ///     epoch.fetch(&mut link, 0, offset)
    /// })?;
    /// assert_eq!(link, [42]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn fetch(&self, buffer: &mut [T], rank: usize, offset: usize) -> Result {
        self.access_now((rank, offset), buffer, |core, target, buffer| core.get(buffer, target))
    }

    /// Starts to combine `data` into the target's items, each atomically.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let (mut window, mut sums) = (world.window(2)?, [0; 2]);
    /// window.fence(|epoch| epoch.accumulate(&[1, 2], rankwire::op::Sum, 0, 0))?;
    /// window.fence(|epoch| epoch.get(&mut sums, 0, 0))?;
    /// assert_eq!(sums, [3, 6]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn accumulate<O: Predefined<T>>(
        &'epoch self,
        data: &'epoch [T],
        _op: O,
        rank: usize,
        offset: usize,
    ) -> Result {
        self.access(call!("Epoch::accumulate", None), (rank, offset, data.len()), |core, target| {
            core.accumulate(&buffer_of(data), None, target, O::OPERATOR)
        })
    }

    /// Combines `value` into one item atomically, and returns what that was before.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// let mut window = world.window(1)?;
    /// window.write_local(&[5], 0)?;
    /// assert_eq!(window.lock_all(|epoch| epoch.fetch_and_op(6, rankwire::op::Replace, 0, 0))?, 5);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn fetch_and_op<O: Predefined<T>>(&self, value: T, _op: O, rank: usize, offset: usize) -> Result<T> {
        let (value, mut old) = (buffer_of(slice::from_ref(&value)), [blank()]);
        self.access_now((rank, offset), &mut old, |core, Target { rank, disp, .. }, old| {
            core.fetch_and_op((&value, old), T::SHAPE.named(), (rank, disp), O::OPERATOR)
        })?;
        Ok(old[0])
    }

    /// Sets one item to `new` if it is `expected`, atomically, and returns what it was before.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let mut window = world.window::<u32>(1)?;
    /// let has_won = window.lock_all(|epoch| epoch.compare_and_swap(0, 1, 0, 0))? == 0;
    /// assert_eq!(world.all_reduce_value(u32::from(has_won), rankwire::op::Sum)?, 1);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn compare_and_swap(&self, expected: T, new: T, rank: usize, offset: usize) -> Result<T>
    where
        T: Integer,
    {
        let ([expected, new], mut old) =
            ([&expected, &new].map(|value| buffer_of(slice::from_ref(value))), [blank()]);
        self.access_now((rank, offset), &mut old, |core, Target { rank, disp, .. }, old| {
            core.compare_and_swap((&new, &expected, old), T::SHAPE.named(), (rank, disp))
        })?;
        Ok(old[0])
    }

    /// Waits until the writes so far have reached their targets. It needs a lock, and fails in a fence.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let (mut window, mut theirs) = (world.window(1)?, [0]);
    /// window.lock_all(|epoch| {
    ///     epoch.put(&[7], 1 - world.rank(), 0)?;
    ///     epoch.flush()?;
    ///     world.barrier()?;
    ///     epoch.get(&mut theirs, world.rank(), 0)
    /// })?;
    /// assert_eq!(theirs, [7]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn flush(&self) -> Result {
        Ok(call!("Epoch::flush", None).around(|| self.core.flush(None, false))?)
    }
}

impl<T> fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Window").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Epoch<'_, '_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Epoch").finish_non_exhaustive()
    }
}
