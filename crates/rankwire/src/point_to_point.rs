//! Blocking sends and receives, and the checks that the other forms share.

use std::slice;

use rankwire_datatype::Buffer;
use rankwire_mpi::p2p::{self, ANY_TAG, Mode};
use rankwire_mpi::recorder::{self, Receipt};

use crate::data::{measures, size_and_name};
use crate::error::{ensure, error};
use crate::memory::{Inbox, blank, blanks, buffer_of};
use crate::recording::{Call, call};
use crate::{Communicator, Data, Error, Result, job};

/// In a receive or a probe: any source, or any tag.
///
/// ```
/// # rankwire::launch(1, |world| {
/// world.send(&[1], 0, 7)?;
/// assert_eq!(world.receive(&mut [0], rankwire::Any, rankwire::Any)?.tag, 7);
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Any;

/// Whom to receive from. It converts from a `usize` and from [`Any`].
///
/// ```
/// # rankwire::launch(1, |world| {
/// world.send(&[1], 0, 0)?;
/// for from in [rankwire::Source::from(0), rankwire::Any.into()] {
///     assert_eq!(world.probe::<i32>(from, 0)?.source, 0);
/// }
/// # world.receive(&mut [0], 0, 0)?;
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source(Option<usize>);

/// Which tag to receive. It converts from a `u32` and from [`Any`].
///
/// ```
/// # rankwire::launch(1, |world| {
/// world.send(&[1], 0, 7)?;
/// for tag in [rankwire::Tag::from(7), rankwire::Any.into()] {
///     assert_eq!(world.probe::<i32>(0, tag)?.tag, 7);
/// }
/// # world.receive(&mut [0], 0, 7)?;
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(Option<u32>);

macro_rules! one_or_any {
    ($($filter:ident $number:ident),*) => {$(
        impl From<$number> for $filter {
            #[inline]
            fn from(number: $number) -> $filter {
                $filter(Some(number))
            }
        }

        impl From<Any> for $filter {
            #[inline]
            fn from(_: Any) -> $filter {
                $filter(None)
            }
        }
    )*};
}

one_or_any!(Source usize, Tag u32);

/// Describes a message.
///
/// ```
/// # rankwire::launch(1, |world| {
/// world.send(&[1, 2], 0, 7)?;
/// let status = world.receive(&mut [0; 5], 0, 7)?;
/// assert_eq!((status.source, status.tag, status.count), (0, 7, 2));
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The rank that has sent it.
    pub source: usize,
    /// Its tag.
    pub tag: u32,
    /// The number of its items.
    pub count: usize,
}

impl Status {
    #[inline(always)]
    pub(crate) fn of<T: Data>(message: &p2p::Status) -> Result<Status> {
        Status::of_items(message, size_and_name::<T>())
    }

    /// The message's items have that many bytes, and that name.
    #[inline(always)]
    fn of_items(message: &p2p::Status, (item, name): (usize, &str)) -> Result<Status> {
        let p2p::Status { source, tag, len, fault: None, .. } = *message else {
            return Err(p2p::failure(*message).into());
        };
        #[cold]
        fn not_whole(source: i32, len: usize, name: &str) -> Error {
            error!(
                Type,
                "the message from rank {source} has {len} bytes, which is no whole number of `{name}`"
            )
        }
        match len.is_multiple_of(item) {
            true => Ok(Status { source: source as usize, tag: tag as u32, count: len / item }),
            false => Err(not_whole(source, len, name)),
        }
    }

    /// For the recorder. The message's items have that many bytes.
    pub(crate) fn receipt(&self, item: usize) -> Receipt {
        Receipt { source: self.source as i32, tag: self.tag as i32, bytes: (self.count * item) as u64 }
    }

    #[inline(always)]
    pub(crate) fn of_received<T: Data>(inbox: Inbox<T>, message: &p2p::Status) -> Result<Status> {
        // A message that has failed may have arrived in part, whatever its length says.
        let reached = if message.fault.is_some() { usize::MAX } else { message.len };
        Status::of_checked(inbox.check_first(reached), inbox.count(), message, size_and_name::<T>())
    }

    /// Where every receive ends. `values` is the outcome of checking a buffer with `room` for that many items.
    #[inline(always)]
    pub(crate) fn of_checked(
        values: Result,
        room: usize,
        message: &p2p::Status,
        item: (usize, &str),
    ) -> Result<Status> {
        #[cold]
        fn truncated(Status { source, tag, count }: Status, room: usize) -> Error {
            error!(
                Truncate,
                "the message from rank {source} with tag {tag} has {count} items, but the buffer holds {room}"
            )
        }
        let status = Status::of_items(message, item)?;
        if status.count > room {
            return Err(truncated(status, room));
        }
        values.map(|()| status)
    }
}

impl Call {
    /// `how` is the recorder's method for a receive or a probe.
    #[inline(always)]
    fn found(
        &mut self,
        status: Option<&Status>,
        item: usize,
        how: fn(&mut recorder::Call, &recorder::Receive, Receipt),
    ) {
        self.note(|call| {
            if let Some(receipt) = status.map(|status| status.receipt(item))
                && let Some(receive) = call.receive(receipt.source, receipt.tag)
            {
                how(call, &receive, receipt);
            }
        });
    }

    #[inline(always)]
    pub(crate) fn received<T: Data>(&mut self, status: Option<&Status>) {
        self.received_items(status, measures::<T>().packed);
    }

    /// Each has that many bytes.
    #[inline(always)]
    pub(crate) fn received_items(&mut self, status: Option<&Status>, item: usize) {
        self.found(status, item, recorder::Call::received);
    }
}

#[inline(always)]
pub(crate) fn checked_tag(tag: u32) -> Result<i32> {
    #[cold]
    fn too_large(tag: u32) -> Error {
        error!(Tag, "tag is {tag}, but must be at most {}", i32::MAX)
    }
    i32::try_from(tag).map_err(|_| too_large(tag))
}

/// Receives a message that has been claimed, or gives the error that the claim has ended with.
pub(crate) fn receive_claimed<T: Data>(
    claim: Option<p2p::Claim>,
    message: p2p::Status,
    call: &mut Call,
) -> Result<(Vec<T>, Status)> {
    let mut items = blanks(message.len / measures::<T>().packed);
    // Even with no room for it, the message must be taken, or its sender would wait for ever.
    let inbox = Inbox::new(items.as_deref_mut().unwrap_or_default());
    let message = claim.map_or(message, |claim| claim.receive(inbox.buffer(), 0).wait());
    let status = Status::of_received(inbox, &message);
    call.received::<T>(status.as_ref().ok());
    Ok((items?, status?))
}

/// # Point-to-point
impl Communicator {
    #[inline(always)]
    pub(crate) fn address(&self, to: usize, tag: u32) -> Result<(p2p::Destination, i32)> {
        Ok((Some(self.checked("the destination", to)?), checked_tag(tag)?))
    }

    #[inline(always)]
    pub(crate) fn pattern(&self, Source(from): Source, Tag(tag): Tag) -> Result<(p2p::Source, i32)> {
        let from = match from {
            Some(rank) => p2p::Source::Rank(self.checked("the source", rank)?),
            None => p2p::Source::Any,
        };
        Ok((from, tag.map_or(Ok(ANY_TAG), checked_tag)?))
    }

    /// Sends `data` to the rank `to`, with a tag of up to 2³¹ − 1. It may wait for the receive.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// if world.rank() == 0 {
    ///     world.send(&[1.5, 2.5], 1, 7)?;
    /// } else {
    ///     let mut numbers = [0.0; 4];
    ///     let status = world.receive(&mut numbers, 0, rankwire::Any)?;
    ///     assert_eq!((status.tag, &numbers[..status.count]), (7, &[1.5, 2.5][..]));
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    #[inline]
    pub fn send<T: Data>(&self, data: &[T], to: usize, tag: u32) -> Result {
        if !job::is_plain() {
            return self.send_recorded(data, to, tag);
        }
        let (core, (to, tag), data) = (&self.core, self.address(to, tag)?, buffer_of(data));
        // Only the clone needs a place in memory.
        if to.is_some_and(|rank| core.short_path().try_send_tiny(&data, core.peers().peer(rank), tag)) {
            return Ok(());
        }
        let data = data.clone();
        if !core.try_send(&data, to, tag) {
            core.send(&data, to, tag, Mode::Standard)?;
        }
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn send_recorded<T: Data>(&self, data: &[T], to: usize, tag: u32) -> Result {
        self.send_in_mode(call!("send", Some(&self.core)), &buffer_of(data), (to, tag), Mode::Standard)
    }

    pub(crate) fn send_in_mode(
        &self,
        mut call: Call,
        data: &Buffer,
        (to, tag): (usize, u32),
        mode: Mode,
    ) -> Result {
        let address = self.address(to, tag)?;
        self.core()?.send(data, address.0, address.1, mode)?;
        call.sent(data.len(), to, tag, None);
        Ok(())
    }

    /// Like [`send`](Self::send), but always waits until the receive has started.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// match world.rank() {
    ///     0 => world.send_synchronous(&['a'], 1, 0)?,
    ///     _ => assert_eq!(world.receive_value::<char>(0, 0)?.0, 'a'),
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn send_synchronous<T: Data>(&self, data: &[T], to: usize, tag: u32) -> Result {
        self.send_in_mode(
            call!("send_synchronous", Some(&self.core)),
            &buffer_of(data),
            (to, tag),
            Mode::Synchronous,
        )
    }

    /// A [`send`](Self::send) whose receive is known to have started. See [`SendMode::Ready`](crate::SendMode::Ready).
    #[inline]
    pub fn send_ready<T: Data>(&self, data: &[T], to: usize, tag: u32) -> Result {
        self.send(data, to, tag)
    }

    /// Receives a message into the start of `buffer`. A longer message is an error, and is used up.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// world.send(&[1, 2, 3], 0, 0)?;
    /// let error = world.receive(&mut [0; 2], 0, 0).unwrap_err();
    /// assert_eq!(error.kind(), rankwire::ErrorKind::Truncated);
    /// # Ok(()) }).unwrap();
    /// ```
    #[inline]
    pub fn receive<T: Data>(
        &self,
        buffer: &mut [T],
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Status> {
        let ((from, tag), inbox) = (self.pattern(from.into(), tag.into())?, Inbox::new(buffer));
        if !job::is_plain() {
            return self.receive_recorded(inbox, from, tag);
        }
        let core = &self.core;
        if let rankwire_mpi::p2p::Source::Rank(rank) = from
            && let Some(outcome) = core.short_path().try_receive_tiny(
                &inbox.buffer(),
                Some((rank as i32, core.peers().peer(rank))),
                tag,
            )
        {
            return Status::of_received(inbox, &outcome);
        }
        Status::of_received(inbox, &core.receive(&inbox.buffer(), from, tag))
    }

    #[cold]
    #[inline(never)]
    fn receive_recorded<T: Data>(&self, inbox: Inbox<T>, from: p2p::Source, tag: i32) -> Result<Status> {
        let mut call = call!("receive", Some(&self.core));
        let status = Status::of_received(inbox, &self.core()?.receive(&inbox.buffer(), from, tag));
        call.received::<T>(status.as_ref().ok());
        status
    }

    /// Receives a message of exactly one item.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// world.send(&[2.5], 0, 7)?;
    /// let (number, status) = world.receive_value::<f64>(rankwire::Any, rankwire::Any)?;
    /// assert_eq!((number, status.source, status.tag), (2.5, 0, 7));
    /// # Ok(()) }).unwrap();
    /// ```
    #[inline]
    pub fn receive_value<T: Data>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Status)> {
        let mut value = blank();
        let status = self.receive(slice::from_mut(&mut value), from, tag)?;
        ensure!(status.count == 1, Type, "the message from rank {} is empty", status.source);
        Ok((value, status))
    }

    /// Receives a message of any length.
    ///
    /// ```
    /// # rankwire::launch(2, |world| {
    /// match world.rank() {
    ///     0 => world.send(b"hello", 1, 0)?,
    ///     _ => assert_eq!(world.receive_vec::<u8>(0, 0)?.0, b"hello"),
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn receive_vec<T: Data>(
        &self,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(Vec<T>, Status)> {
        let mut call = call!("receive_vec", Some(&self.core));
        let (core, (from, tag)) = (self.core()?, self.pattern(from.into(), tag.into())?);
        let (claim, message) = core.await_probe(from, tag, rankwire_mpi::Comm::claim);
        receive_claimed(claim, message, &mut call)
    }

    /// Sends and receives at once, so that a ring of these cannot deadlock. Either rank may be `None`, as
    /// at the edge of a [`Grid`](crate::Grid). The status is `None` if `from` is.
    ///
    /// ```
    /// # rankwire::launch(3, |world| {
    /// let (left, right, mut heard) = ((world.rank() + 2) % 3, (world.rank() + 1) % 3, [0]);
    /// world.send_receive(&[world.rank()], right, &mut heard, left, 0)?;
    /// assert_eq!(heard, [left]);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn send_receive<T: Data, U: Data>(
        &self,
        data: &[T],
        to: impl Into<Option<usize>>,
        buffer: &mut [U],
        from: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<Option<Status>> {
        let (call, inbox) = (call!("send_receive", Some(&self.core)), Inbox::new(buffer));
        let finish = |message: &_| Status::of_received(inbox, message);
        self.exchange(
            call,
            (Some(&buffer_of(data)), to.into()),
            (inbox.buffer(), from.into()),
            tag,
            measures::<U>().packed,
            finish,
        )
    }

    /// [`send_receive`](Self::send_receive) with one buffer, which is sent and then overwritten.
    pub fn send_receive_replace<T: Data>(
        &self,
        buffer: &mut [T],
        to: impl Into<Option<usize>>,
        from: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<Option<Status>> {
        let (call, inbox) = (call!("send_receive_replace", Some(&self.core)), Inbox::new(buffer));
        let finish = |message: &_| Status::of_received(inbox, message);
        let item = measures::<T>().packed;
        self.exchange(call, (None, to.into()), (inbox.buffer(), from.into()), tag, item, finish)
    }

    /// With no `data`, it sends what `buffer` holds. `finish` checks what has arrived, as items of that many bytes.
    #[inline]
    pub(crate) fn exchange(
        &self,
        mut call: Call,
        (data, to): (Option<&Buffer>, Option<usize>),
        (buffer, from): (Buffer, Option<usize>),
        tag: u32,
        item: usize,
        finish: impl FnOnce(&p2p::Status) -> Result<Status>,
    ) -> Result<Option<Status>> {
        let (core, tag, bytes) = (self.core()?, checked_tag(tag)?, data.unwrap_or(&buffer).len());
        let to = to.map(|to| self.checked("the destination", to)).transpose()?;
        let from = from.map(|from| self.checked("the source", from)).transpose()?;
        let source = from.map_or(p2p::Source::Nobody, p2p::Source::Rank);
        let message = core.lane().block_on(core.exchange((data, to, tag), (buffer, source, tag)));
        let status = match from {
            Some(_) => Some(finish(&message)?),
            // The send may have failed.
            None => p2p::check(&message).map(|()| None)?,
        };
        to.into_iter().for_each(|to| call.sent(bytes, to, tag as u32, None));
        call.received_items(status.as_ref(), item);
        Ok(status)
    }

    /// Waits for a message, and describes it as items of `T` without receiving it. Any message is whole `u8`s.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// world.send(&[1u16, 2, 3], 0, 0)?;
    /// assert_eq!((world.probe::<u16>(0, 0)?.count, world.probe::<u8>(0, 0)?.count), (3, 6));
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn probe<T: Data>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Status> {
        let mut call = call!("probe", Some(&self.core));
        let (core, (from, tag)) = (self.core()?, self.pattern(from.into(), tag.into())?);
        let status = Status::of::<T>(&core.await_probe(from, tag, rankwire_mpi::Comm::probe));
        call.found(status.as_ref().ok(), measures::<T>().packed, recorder::Call::probed);
        status
    }

    /// Like [`probe`](Self::probe), but returns `None` if no such message has come yet.
    ///
    /// ```
    /// # rankwire::launch(1, |world| {
    /// assert!(world.try_probe::<u8>(rankwire::Any, rankwire::Any)?.is_none());
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn try_probe<T: Data>(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Status>> {
        let _call = call!("try_probe", Some(&self.core));
        let (core, (from, tag)) = (self.core()?, self.pattern(from.into(), tag.into())?);
        core.lane().progress_politely();
        core.probe(from, tag).as_ref().map(Status::of::<T>).transpose()
    }
}
