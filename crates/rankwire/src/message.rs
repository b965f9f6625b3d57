//! Matched probes.

use std::fmt;
use std::sync::Arc;

use rankwire_datatype::Buffer;
use rankwire_mpi::Comm;
use rankwire_mpi::p2p::{self, Claim};

use crate::data::measures;
use crate::memory::Inbox;
use crate::point_to_point::receive_claimed;
use crate::recording::{Call, call};
use crate::transfer::{PROGRAM, Transfer};
use crate::{Communicator, Data, Item, Request, Result, Source, Status, Tag, ViewMut};

/// A message that no other receive can take, on any thread. If it is dropped, it is lost, and its sender may wait for
/// ever.
#[must_use = "a message that is not received is lost"]
pub struct Message<'a> {
    pub(crate) communicator: &'a Communicator,
    pub(crate) claim: Claim,
    found: p2p::Status,
}

/// # Matched probes
impl Communicator {
    /// Waits for a message, and reserves it.
    pub fn claim(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Message<'_>> {
        let _call = call!("claim", Some(&self.core));
        let (from, tag) = self.pattern(from.into(), tag.into())?;
        self.message(self.core()?.await_probe(from, tag, Comm::claim))
    }

    /// Like [`claim`](Self::claim), but returns `None` if no such message has come yet.
    pub fn try_claim(&self, from: impl Into<Source>, tag: impl Into<Tag>) -> Result<Option<Message<'_>>> {
        let _call = call!("try_claim", Some(&self.core));
        let (core, (from, tag)) = (self.core()?, self.pattern(from.into(), tag.into())?);
        core.lane().progress_politely();
        core.claim(from, tag).map(|claimed| self.message(claimed)).transpose()
    }

    fn message(&self, (claim, found): (Option<Claim>, p2p::Status)) -> Result<Message<'_>> {
        Ok(Message { communicator: self, claim: claim.ok_or_else(|| p2p::failure(found))?, found })
    }
}

impl Message<'_> {
    /// Describes it as items of `T`. Any message is whole `u8`s.
    pub fn status<T: Data>(&self) -> Result<Status> {
        Status::of::<T>(&self.found)
    }

    /// Receives it into the start of `buffer`.
    pub fn receive<T: Data>(self, buffer: &mut [T]) -> Result<Status> {
        let (call, inbox) = (call!("Message::receive", Some(&self.communicator.core)), Inbox::new(buffer));
        self.receive_into(call, inbox.buffer(), measures::<T>().packed, |it| Status::of_received(inbox, it))
    }

    /// Receives it into a view. If that is out of range, the message is lost.
    pub fn receive_view<'a, T: Item>(self, buffer: impl Into<ViewMut<'a, T>>) -> Result<Status> {
        let (call, place) =
            (call!("Message::receive_view", Some(&self.communicator.core)), buffer.into().place()?);
        self.receive_into(call, place.buffer(), place.item.size(), |it| place.status_of(it))
    }

    /// Here and below, `finish` checks what has arrived, as items of that many bytes.
    fn receive_into(
        self,
        mut call: Call,
        buffer: Buffer,
        item: usize,
        finish: impl FnOnce(&p2p::Status) -> Result<Status>,
    ) -> Result<Status> {
        self.communicator.core()?;
        let status = finish(&self.claim.receive(buffer, 0).wait());
        call.received_items(status.as_ref().ok(), item);
        status
    }

    pub(crate) fn begin_receive(
        self,
        buffer: Buffer,
        item: usize,
        finish: impl Fn(&p2p::Status) -> Result<Status> + Send + 'static,
    ) -> Result<Arc<Transfer>> {
        let Message { communicator, claim, found } = self;
        let core = communicator.core()?;
        let (call, receive) = (call!("Message::start_receive", Some(core)), claim.receive(buffer, PROGRAM));
        Ok(communicator.follow_receive(call, receive, item, (found.source, found.tag), finish))
    }

    /// Starts to receive it into the start of `buffer`, which keeps its length.
    pub fn start_receive<T: Data>(self, mut buffer: Vec<T>) -> Result<Request<(Vec<T>, Status)>> {
        let inbox = Inbox::new(&mut buffer);
        let finish = move |message: &_| Status::of_received(inbox, message);
        let transfer = self.begin_receive(inbox.buffer(), measures::<T>().packed, finish)?;
        Ok(Request::new(transfer, |status| (buffer, status)))
    }

    /// Receives it, whatever its length.
    pub fn receive_vec<T: Data>(self) -> Result<(Vec<T>, Status)> {
        let core = self.communicator.core()?;
        receive_claimed(Some(self.claim), self.found, &mut call!("Message::receive_vec", Some(core)))
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Message").finish_non_exhaustive()
    }
}
