//! Nonblocking calls that own their buffers.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use rankwire_mpi::coll::Form;
use rankwire_mpi::p2p::Mode;

use crate::error::error;
use crate::memory::{Inbox, blanks, buffer_of};
use crate::op::Operation;
use crate::transfer::Transfer;
use crate::{Communicator, Data, Result, Source, Status, Tag, job, waking};

/// How long a future has itself polled again at once. A thread's help costs more than so short a wait.
const EAGER: Duration = Duration::from_millis(1);

/// A call that has started and owns its buffers. [`wait`](Self::wait) for it, or await it in any executor.
///
/// ```
/// # rankwire::launch(2, |world| {
/// let other = 1 - world.rank();
/// let receive = world.start_receive(vec![0; 2], other, 0)?;
/// let send = world.start_send(vec![world.rank(); 2], other, 0)?;
/// let (numbers, _status) = futures_lite::future::block_on(async {
///     send.await?;
///     receive.await
/// })?;
/// assert_eq!(numbers, [other; 2]);
/// # Ok(()) }).unwrap();
/// ```
///
/// Dropping a request never blocks. A send or a collective runs on. A receive is withdrawn, and if it has
/// matched already, its message is lost. Forgetting a request leaks its buffers.
#[must_use = "a request that is dropped gives no result, and a receive is withdrawn"]
pub struct Request<T: Send + 'static> {
    pub(crate) transfer: Arc<Transfer>,
    /// Owns the buffers, and makes the result of them. `None` once it has.
    finish: Option<Box<dyn FnOnce(Status) -> T + Send + Sync>>,
    first_polled: Option<Instant>,
}

impl<T: Send + 'static> Request<T> {
    pub(crate) fn new(
        transfer: Arc<Transfer>,
        finish: impl FnOnce(Status) -> T + Send + Sync + 'static,
    ) -> Request<T> {
        Request { transfer, finish: Some(Box::new(finish)), first_polled: None }
    }

    fn finish(&mut self, status: Status) -> Result<T> {
        let finish =
            self.finish.take().ok_or_else(|| error!(Other, "the request has given its result already"))?;
        Ok(finish(status))
    }

    /// Blocks until the call has ended.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let request = world.start_broadcast(vec![world.rank()], 0)?;
    /// assert_eq!(request.wait()?, [0]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn wait(mut self) -> Result<T> {
        self.transfer.wait_in_job().and_then(|status| self.finish(status))
    }

    /// Makes some progress, and tells whether [`wait`](Self::wait) would return at once.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// let request = world.start_receive(vec![0], 0, 0)?;
    /// assert!(!request.is_complete());
    /// world.send(&[1], 0, 0)?;
    /// while !request.is_complete() {}
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn is_complete(&self) -> bool {
        self.transfer.poll().is_some()
    }

    /// Blocks until one of the requests has ended, and removes it. Returns the index that it had and its
    /// result, or `None` if there are no requests.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// let mut requests = vec![world.start_receive(vec![0], 0, 0)?, world.start_receive(vec![0], 0, 1)?];
    /// world.send(&[7], 0, 1)?;
    /// let (index, result) = rankwire::Request::wait_any(&mut requests).unwrap();
    /// assert_eq!((index, result?.0, requests.len()), (1, vec![7], 1));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn wait_any(requests: &mut Vec<Request<T>>) -> Option<(usize, Result<T>)> {
        let index = Transfer::await_any(requests.iter().map(|request| &*request.transfer))?;
        let mut request = requests.remove(index);
        let result = match request.transfer.result() {
            Some(result) => result.and_then(|status| request.finish(status)),
            None => request.wait(),
        };
        Some((index, result))
    }

    /// Withdraws a send or a receive that has not matched, and tells whether it has. Otherwise the call runs to its end.
    /// Either way, [`wait`](Self::wait) then gives the buffer back at once. A withdrawn receive has no items.
    ///
    /// A short standard send has ended as soon as it has started. For a collective this does nothing.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// let request = world.start_send_synchronous(vec![1], 0, 0)?;
    /// assert!(request.cancel() && world.try_probe::<i32>(0, 0)?.is_none());
    /// assert_eq!(request.wait()?, [1]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn cancel(&self) -> bool {
        self.transfer.withdraw()
    }
}

impl<T: Send + 'static> Future for Request<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<T>> {
        if let Some(result) = self.transfer.poll() {
            return Poll::Ready(result.and_then(|status| self.finish(status)));
        }
        job::ensure_running()?;
        let now = Instant::now();
        match now - *self.first_polled.get_or_insert(now) < EAGER {
            true => context.waker().wake_by_ref(),
            false => waking::wake_at_end(&self.transfer, context.waker()),
        }
        Poll::Pending
    }
}

impl<T: Send + 'static> Drop for Request<T> {
    fn drop(&mut self) {
        if let Some(buffers) = self.finish.take() {
            self.transfer.clone().abandon(buffers);
        }
    }
}

impl<T: Send + 'static> fmt::Debug for Request<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}

/// # Nonblocking calls that own their buffers
///
/// Each starts at once, and its [`Request`] gives the buffer back. To lend a slice instead, open a
/// [`scope`](Self::scope).
impl Communicator {
    /// Starts a [`send`](Self::send).
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// let request = world.start_send(vec![1, 2], 0, 0)?;
    /// assert_eq!(world.receive_vec::<i32>(0, 0)?.0, request.wait()?);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn start_send<T: Data>(&self, data: Vec<T>, to: usize, tag: u32) -> Result<Request<Vec<T>>> {
        Ok(Request::new(self.begin_send(&buffer_of(&data), to, tag, Mode::Standard)?, |_| data))
    }

    /// Like [`send`](Self::send), but never waits: it sends a copy, in the background. A later failure is not reported.
    pub fn send_buffered<T: Data>(&self, data: &[T], to: usize, tag: u32) -> Result {
        self.start_send(data.to_vec(), to, tag).map(drop)
    }

    /// Starts a [`send_synchronous`](Self::send_synchronous).
    pub fn start_send_synchronous<T: Data>(
        &self,
        data: Vec<T>,
        to: usize,
        tag: u32,
    ) -> Result<Request<Vec<T>>> {
        Ok(Request::new(self.begin_send(&buffer_of(&data), to, tag, Mode::Synchronous)?, |_| data))
    }

    /// Starts a [`receive`](Self::receive) of up to `buffer.len()` items. The buffer keeps its length.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// let request = world.start_receive(vec![0; 3], 0, 0)?;
    /// world.send(&[1, 2], 0, 0)?;
    /// let (buffer, status) = request.wait()?;
    /// assert_eq!((buffer, status.count), (vec![1, 2, 0], 2));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn start_receive<T: Data>(
        &self,
        mut buffer: Vec<T>,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Request<(Vec<T>, Status)>> {
        let transfer = self.begin_receive(Inbox::new(&mut buffer), from.into(), tag.into())?;
        Ok(Request::new(transfer, |status| (buffer, status)))
    }

    /// Starts a [`barrier`](Self::barrier). A nonblocking collective never matches a blocking one.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// let all_have_come = world.start_barrier()?;
    /// println!("rank {} goes on meanwhile", world.rank());
    /// all_have_come.wait()?;
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn start_barrier(&self) -> Result<Request<()>> {
        Ok(Request::new(self.begin(self.plan_barrier())?, |_| ()))
    }

    /// Starts a [`broadcast`](Self::broadcast).
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// assert_eq!(world.start_broadcast(vec![world.rank()], 1)?.wait()?, [1]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn start_broadcast<T: Data>(&self, mut data: Vec<T>, root: usize) -> Result<Request<Vec<T>>> {
        Ok(Request::new(self.begin(self.plan_broadcast(&mut data, root)?)?, |_| data))
    }

    /// Starts an [`all_reduce`](Self::all_reduce). A closure may run on any thread that makes progress.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// assert_eq!(world.start_all_reduce(vec![3, 4], |a, b| a * b)?.wait()?, [9, 16]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn start_all_reduce<T: Data>(
        &self,
        mut data: Vec<T>,
        op: impl Operation<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        Ok(Request::new(self.begin(self.plan_all_reduce(&mut data, op)?)?, |_| data))
    }

    /// Starts an [`all_gather`](Self::all_gather). The request gives the blocks of all ranks.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// assert_eq!(world.start_all_gather(vec![world.rank()])?.wait()?, [0, 1]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn start_all_gather<T: Data>(&self, own: Vec<T>) -> Result<Request<Vec<T>>> {
        let mut all = blanks(own.len().saturating_mul(self.peers()))?;
        Ok(Request::new(self.begin(self.plan_all_gather(&own, &mut all, None)?)?, replacing(own, all)))
    }

    /// Starts an [`all_to_all`](Self::all_to_all). The request gives the blocks that have arrived.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// assert_eq!(world.start_all_to_all(vec![0, 1])?.wait()?, [world.rank(); 2]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn start_all_to_all<T: Data>(&self, data: Vec<T>) -> Result<Request<Vec<T>>> {
        let mut buffer = blanks(data.len())?;
        let plan = self.plan_or_forgo(Form::Nonblocking, || self.plan_all_to_all(&data, &mut buffer))?;
        Ok(Request::new(self.begin(plan)?, replacing(data, buffer)))
    }
}

/// Keeps the input until the end, and gives the output.
fn replacing<T>(input: Vec<T>, output: Vec<T>) -> impl FnOnce(Status) -> Vec<T> {
    move |_| {
        drop(input);
        output
    }
}
