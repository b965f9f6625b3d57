//! Nonblocking calls that borrow their buffers.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use rankwire_mpi::coll::{Collective, Form};
use rankwire_mpi::p2p::Mode;

use crate::memory::{Inbox, buffer_of};
use crate::op::Operation;
use crate::plans::Plan;
use crate::transfer::Transfer;
use crate::{Communicator, Data, Result, Source, Status, Tag, job};

/// The calls that nobody has waited for, by their place in the order of starting.
type Open = RefCell<BTreeMap<u64, Arc<Transfer>>>;

/// Starts calls on borrowed slices. [`Communicator::scope`] makes one.
///
/// A slice stays borrowed until the scope ends, whatever becomes of its request:
///
/// ```compile_fail,E0506
/// # rankwire::run(|world| {
/// let mut numbers = [0];
/// world.scope(|scope| {
///     std::mem::forget(scope.receive(&mut numbers, 0, 0)?);
///     numbers[0] = 1;
///     Ok(())
/// })?;
/// # Ok(()) });
/// ```
///
/// So it must outlive the scope:
///
/// ```compile_fail,E0597
/// # rankwire::run(|world| {
/// world.scope(|scope| {
///     let numbers = vec![1];
///     scope.send(&numbers, 0, 0)?;
///     Ok(())
/// })?;
/// # Ok(()) });
/// ```
///
/// And a request cannot leave it:
///
/// ```compile_fail
/// # rankwire::run(|world| {
/// let request = world.scope(|scope| scope.send(&[1], 0, 0))?;
/// # Ok(()) });
/// ```
pub struct Scope<'scope, 'env: 'scope> {
    pub(crate) communicator: &'env Communicator,
    open: Open,
    /// Neither lifetime may shrink or grow.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// A call that a [`Scope`] has started. If it is dropped or forgotten, the scope waits for it.
pub struct ScopedRequest<'scope, T> {
    open: &'scope Open,
    number: u64,
    pub(crate) transfer: Arc<Transfer>,
    finish: Box<dyn FnOnce(Status) -> T + 'scope>,
}

impl Communicator {
    /// Runs `body`, which may start calls on borrowed slices, and then waits for those that it has not
    /// waited for. The first of their errors is the result. If `body` fails, the sends and receives that
    /// have not matched are withdrawn. A collective cannot be, so the scope still waits for the other ranks.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let (other, ours, mut theirs) = (1 - world.rank(), [world.rank(); 3], [0; 3]);
    /// world.scope(|scope| {
    ///     scope.receive(&mut theirs, other, 0)?;
    ///     scope.send(&ours, other, 0)?;
    ///     Ok(())
    /// })?;
    /// assert_eq!(theirs, [other; 3]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn scope<'env, T>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T>,
    ) -> Result<T> {
        let scope = Scope { communicator: self, open: Open::default(), lifetimes: PhantomData };
        let result = job::without_unwinding(self.core.runtime, || body(&scope));
        let open = scope.open.take();
        if result.is_err() {
            open.values().for_each(|transfer| _ = transfer.cancel());
        }
        // Every one is waited for, even after an error.
        let mut ended = Ok(());
        for transfer in open.values() {
            ended = ended.and(transfer.wait().map(drop));
        }
        result.and_then(|value| ended.map(|()| value))
    }
}

impl<'scope> Scope<'scope, '_> {
    pub(crate) fn keep<T>(
        &'scope self,
        transfer: Arc<Transfer>,
        finish: impl FnOnce(Status) -> T + 'scope,
    ) -> ScopedRequest<'scope, T> {
        let mut open = self.open.borrow_mut();
        let number = open.last_key_value().map_or(0, |(last, _)| last + 1);
        open.insert(number, transfer.clone());
        ScopedRequest { open: &self.open, number, transfer, finish: Box::new(finish) }
    }

    /// `inbox` is a slice that is borrowed for `'scope`.
    fn keep_lent<T: Data, R: 'scope>(
        &'scope self,
        transfer: Arc<Transfer>,
        inbox: Inbox<T>,
        finish: fn(&'scope mut [T], Status) -> R,
    ) -> ScopedRequest<'scope, R> {
        // SAFETY: this runs at most once, after the transfer has ended and checked the inbox.
        self.keep(transfer, move |status| finish(unsafe { inbox.into_slice() }, status))
    }

    /// Starts a [`Communicator::send`].
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// let (numbers, mut heard) = ([1, 2], [0; 2]);
    /// world.scope(|scope| {
    ///     scope.send(&numbers, 0, 0)?;
    ///     world.receive(&mut heard, 0, 0)
    /// })?;
    /// assert_eq!(heard, numbers);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn send<T: Data>(
        &'scope self,
        data: &'scope [T],
        to: usize,
        tag: u32,
    ) -> Result<ScopedRequest<'scope, ()>> {
        Ok(self.keep(self.communicator.begin_send(&buffer_of(data), to, tag, Mode::Standard)?, |_| ()))
    }

    /// Starts a [`Communicator::receive`]. The request gives the whole buffer back.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// let mut buffer = [0; 4];
    /// world.scope(|scope| {
    ///     let request = scope.receive(&mut buffer, 0, 0)?;
    ///     world.send(&[1, 2], 0, 0)?;
    ///     let (buffer, status) = request.wait()?;
    ///     assert_eq!(buffer[..status.count], [1, 2]);
    ///     Ok(())
    /// })?;
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn receive<T: Data>(
        &'scope self,
        buffer: &'scope mut [T],
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<ScopedRequest<'scope, (&'scope mut [T], Status)>> {
        let inbox = Inbox::new(buffer);
        let transfer = self.communicator.begin_receive(inbox, from.into(), tag.into())?;
        Ok(self.keep_lent(transfer, inbox, |buffer, status| (buffer, status)))
    }

    /// Starts a [`Communicator::broadcast`].
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let mut numbers = [world.rank()];
    /// world.scope(|scope| scope.broadcast(&mut numbers, 1).map(drop))?;
    /// assert_eq!(numbers, [1]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn broadcast<T: Data>(
        &'scope self,
        data: &'scope mut [T],
        root: usize,
    ) -> Result<ScopedRequest<'scope, &'scope mut [T]>> {
        self.start(|it| it.plan_broadcast(data, root))
    }

    /// Starts a [`Communicator::all_reduce`].
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let (mut least, mut most) = ([world.rank()], [world.rank()]);
    /// world.scope(|scope| {
    ///     scope.all_reduce(&mut least, rankwire::op::Min)?;
    ///     scope.all_reduce(&mut most, rankwire::op::Max)?;
    ///     Ok(())
    /// })?;
    /// assert_eq!((least, most), ([0], [1]));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn all_reduce<T: Data>(
        &'scope self,
        data: &'scope mut [T],
        op: impl Operation<T> + 'static,
    ) -> Result<ScopedRequest<'scope, &'scope mut [T]>> {
        self.start(|it| it.plan_all_reduce(data, op))
    }

    /// Starts a [`Communicator::all_gather`].
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let (own, mut all) = ([world.rank()], [0; 2]);
    /// world.scope(|scope| scope.all_gather(&own, &mut all).map(drop))?;
    /// assert_eq!(all, [0, 1]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn all_gather<T: Data>(
        &'scope self,
        own: &'scope [T],
        all: &'scope mut [T],
    ) -> Result<ScopedRequest<'scope, &'scope mut [T]>> {
        self.start(|it| it.plan_all_gather(own, all, None))
    }

    /// Starts a [`Communicator::all_to_all`].
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let mut heard = [9; 2];
    /// world.scope(|scope| scope.all_to_all(&[0, 1], &mut heard).map(drop))?;
    /// assert_eq!(heard, [world.rank(); 2]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn all_to_all<T: Data>(
        &'scope self,
        data: &'scope [T],
        buffer: &'scope mut [T],
    ) -> Result<ScopedRequest<'scope, &'scope mut [T]>> {
        self.start(|it| it.plan_all_to_all(data, buffer))
    }

    /// Starts a [`Communicator::reduce`].
    pub fn reduce<T: Data>(
        &'scope self,
        data: &'scope mut [T],
        op: impl Operation<T> + 'static,
        root: usize,
    ) -> Result<ScopedRequest<'scope, &'scope mut [T]>> {
        self.start(|it| it.plan_reduce(data, op, root))
    }

    /// Starts a [`Communicator::scan`].
    pub fn scan<T: Data>(
        &'scope self,
        data: &'scope mut [T],
        op: impl Operation<T> + 'static,
    ) -> Result<ScopedRequest<'scope, &'scope mut [T]>> {
        self.start(|it| it.plan_scan(data, op, true))
    }

    /// Starts a [`Communicator::exclusive_scan`].
    pub fn exclusive_scan<T: Data>(
        &'scope self,
        data: &'scope mut [T],
        op: impl Operation<T> + 'static,
    ) -> Result<ScopedRequest<'scope, &'scope mut [T]>> {
        self.start(|it| it.plan_scan(data, op, false))
    }

    /// Starts a [`Communicator::reduce_scatter`].
    pub fn reduce_scatter<T: Data>(
        &'scope self,
        all: &'scope [T],
        own: &'scope mut [T],
        op: impl Operation<T> + 'static,
    ) -> Result<ScopedRequest<'scope, &'scope mut [T]>> {
        self.start(|it| it.plan_reduce_scatter(all, own, op))
    }

    /// Starts a [`Communicator::gather`].
    pub fn gather<T: Data>(
        &'scope self,
        own: &'scope [T],
        all: &'scope mut [T],
        root: usize,
    ) -> Result<ScopedRequest<'scope, &'scope mut [T]>> {
        self.start(|it| it.plan_gather(own, all, None, root))
    }

    /// Starts a [`Communicator::gather_varying`].
    pub fn gather_varying<T: Data>(
        &'scope self,
        own: &'scope [T],
        all: &'scope mut [T],
        counts: &[usize],
        root: usize,
    ) -> Result<ScopedRequest<'scope, &'scope mut [T]>> {
        self.start(|it| it.plan_gather(own, all, Some(counts), root))
    }

    /// Starts a [`Communicator::scatter`].
    pub fn scatter<T: Data>(
        &'scope self,
        all: &'scope [T],
        own: &'scope mut [T],
        root: usize,
    ) -> Result<ScopedRequest<'scope, &'scope mut [T]>> {
        self.start(|it| it.plan_scatter(all, None, own, root))
    }

    /// Starts a [`Communicator::scatter_varying`].
    pub fn scatter_varying<T: Data>(
        &'scope self,
        all: &'scope [T],
        counts: &[usize],
        own: &'scope mut [T],
        root: usize,
    ) -> Result<ScopedRequest<'scope, &'scope mut [T]>> {
        self.start(|it| it.plan_scatter(all, Some(counts), own, root))
    }

    /// Starts a [`Communicator::all_gather_varying`].
    pub fn all_gather_varying<T: Data>(
        &'scope self,
        own: &'scope [T],
        all: &'scope mut [T],
        counts: &[usize],
    ) -> Result<ScopedRequest<'scope, &'scope mut [T]>> {
        self.start(|it| it.plan_all_gather(own, all, Some(counts)))
    }

    /// Starts a [`Communicator::all_to_all_varying`].
    pub fn all_to_all_varying<T: Data>(
        &'scope self,
        data: &'scope [T],
        data_counts: &[usize],
        buffer: &'scope mut [T],
        buffer_counts: &[usize],
    ) -> Result<ScopedRequest<'scope, &'scope mut [T]>> {
        self.start(|it| it.plan_all_to_all_varying((data, data_counts), (buffer, buffer_counts)))
    }

    fn start<T: Data, C: Collective>(
        &'scope self,
        plan: impl FnOnce(&Communicator) -> Result<Plan<C, T>>,
    ) -> Result<ScopedRequest<'scope, &'scope mut [T]>> {
        let plan = self.communicator.plan_or_forgo(Form::Nonblocking, || plan(self.communicator))?;
        let inbox = plan.output.inbox;
        Ok(self.keep_lent(self.communicator.begin(plan)?, inbox, |output, _| output))
    }
}

impl<T> ScopedRequest<'_, T> {
    /// Blocks until the call has ended.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let mut numbers = [1];
    /// let sum = world.scope(|scope| Ok(scope.all_reduce(&mut numbers, rankwire::op::Sum)?.wait()?[0]))?;
    /// assert_eq!(sum, 2);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn wait(self) -> Result<T> {
        let result = self.transfer.wait();
        self.open.borrow_mut().remove(&self.number);
        result.map(self.finish)
    }

    /// Makes some progress, and tells whether [`wait`](Self::wait) would return at once.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// let mut buffer = [0];
    /// world.scope(|scope| {
    ///     assert!(!scope.receive(&mut buffer, 0, 0)?.is_complete());
    ///     world.send(&[1], 0, 0)
    /// })?;
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn is_complete(&self) -> bool {
        self.transfer.poll().is_some()
    }

    /// As [`Request::cancel`](crate::Request::cancel).
    pub fn cancel(&self) -> bool {
        self.transfer.withdraw()
    }

    /// As [`Request::wait_any`](crate::Request::wait_any).
    pub fn wait_any(requests: &mut Vec<Self>) -> Option<(usize, Result<T>)> {
        let index = Transfer::await_any(requests.iter().map(|request| &*request.transfer))?;
        Some((index, requests.remove(index).wait()))
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for ScopedRequest<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("ScopedRequest").finish_non_exhaustive()
    }
}
