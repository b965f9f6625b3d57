//! Sends and receives of views.

use std::sync::Arc;

use rankwire_mpi::p2p::Mode;

use crate::place::Place;
use crate::recording::{Call, call};
use crate::transfer::Transfer;
use crate::{Communicator, Item, Message, Result, Scope, ScopedRequest, Source, Status, Tag, View, ViewMut};

/// When a send ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// When the data may be changed, which may take the receive.
    Standard,
    /// At once. A copy is sent in the background, and a later failure is not reported.
    Buffered,
    /// Not before the receive has started.
    Synchronous,
    /// The program knows that the receive has started. It is a standard send, so it also works if that is wrong.
    Ready,
}

impl SendMode {
    /// Of the send that carries the data.
    fn core(self) -> Mode {
        if self == SendMode::Synchronous { Mode::Synchronous } else { Mode::Standard }
    }
}

/// # Sends and receives of views
///
/// Each is the call of the same name on slices, which the other rank may use instead.
impl Communicator {
    /// [`send`](Self::send) from a view.
    pub fn send_view<'a, T: Item>(&self, data: impl Into<View<'a, T>>, to: usize, tag: u32) -> Result {
        self.send_place(
            call!("send_view", Some(&self.core)),
            SendMode::Standard,
            data.into().place()?,
            to,
            tag,
        )
    }

    /// [`send_view`](Self::send_view) in that mode.
    pub fn send_with<'a, T: Item>(
        &self,
        mode: SendMode,
        data: impl Into<View<'a, T>>,
        to: usize,
        tag: u32,
    ) -> Result {
        self.send_place(call!("send_with", Some(&self.core)), mode, data.into().place()?, to, tag)
    }

    fn send_place(&self, call: Call, mode: SendMode, place: Place, to: usize, tag: u32) -> Result {
        if mode == SendMode::Buffered {
            return self.send_copy(&place, to, tag).map(drop);
        }
        let sent = self.send_in_mode(call, &place.buffer(), (to, tag), mode.core());
        place.check_read().and(sent)
    }

    /// Returns a transfer that has ended.
    fn send_copy(&self, place: &Place, to: usize, tag: u32) -> Result<Arc<Transfer>> {
        let (room, copy) = place.copy_as(place)?;
        place.check_read()?;
        self.begin_send(&copy.buffer(), to, tag, Mode::Standard)?.abandon(room);
        Ok(self.transfer_that_has_ended())
    }

    /// [`receive`](Self::receive) into a view.
    pub fn receive_view<'a, T: Item>(
        &self,
        buffer: impl Into<ViewMut<'a, T>>,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Status> {
        let (mut call, place) = (call!("receive_view", Some(&self.core)), buffer.into().place()?);
        let (from, tag) = self.pattern(from.into(), tag.into())?;
        let status = place.status_of(&self.core()?.receive(&place.buffer(), from, tag));
        call.received_items(status.as_ref().ok(), place.item.size());
        status
    }

    /// [`send_receive`](Self::send_receive) on views.
    pub fn send_receive_view<'a, T: Item, U: Item>(
        &self,
        data: impl Into<View<'a, T>>,
        to: impl Into<Option<usize>>,
        buffer: impl Into<ViewMut<'a, U>>,
        from: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<Option<Status>> {
        let call = call!("send_receive_view", Some(&self.core));
        let (data, place) = (data.into().place()?, buffer.into().place()?);
        let (send, receive) = ((Some(&data.buffer()), to.into()), (place.buffer(), from.into()));
        let status = self.exchange(call, send, receive, tag, place.item.size(), |it| place.status_of(it));
        data.check_read().and(status)
    }

    /// [`send_receive_replace`](Self::send_receive_replace) on a view.
    pub fn send_receive_replace_view<'a, T: Item>(
        &self,
        buffer: impl Into<ViewMut<'a, T>>,
        to: impl Into<Option<usize>>,
        from: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<Option<Status>> {
        let (call, place) = (call!("send_receive_replace_view", Some(&self.core)), buffer.into().place()?);
        let (send, receive) = ((None, to.into()), (place.buffer(), from.into()));
        self.exchange(call, send, receive, tag, place.item.size(), |it| place.status_of(it))
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Starts a [`Communicator::send_view`].
    pub fn send_view<T: Item>(
        &'scope self,
        data: impl Into<View<'scope, T>>,
        to: usize,
        tag: u32,
    ) -> Result<ScopedRequest<'scope, ()>> {
        self.send_with(SendMode::Standard, data, to, tag)
    }

    /// Starts a [`Communicator::send_with`].
    pub fn send_with<T: Item>(
        &'scope self,
        mode: SendMode,
        data: impl Into<View<'scope, T>>,
        to: usize,
        tag: u32,
    ) -> Result<ScopedRequest<'scope, ()>> {
        let place = data.into().place()?;
        let transfer = match mode {
            SendMode::Buffered => self.communicator.send_copy(&place, to, tag),
            _ => self.communicator.begin_send(&place.buffer(), to, tag, mode.core()),
        };
        Ok(self.keep(transfer?, |_| ()))
    }

    /// Starts a [`Communicator::receive_view`].
    pub fn receive_view<T: Item>(
        &'scope self,
        buffer: impl Into<ViewMut<'scope, T>>,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<ScopedRequest<'scope, Status>> {
        let (place, from, tag) = (buffer.into().place()?, from.into(), tag.into());
        let (buffer, item) = (place.buffer(), place.item.size());
        let transfer =
            self.communicator.begin_receive_into(buffer, item, from, tag, move |it| place.status_of(it))?;
        Ok(self.keep(transfer, |status| status))
    }

    /// Starts a [`Message::receive_view`].
    pub fn receive_message<T: Item>(
        &'scope self,
        message: Message,
        buffer: impl Into<ViewMut<'scope, T>>,
    ) -> Result<ScopedRequest<'scope, Status>> {
        let place = buffer.into().place()?;
        let (buffer, item) = (place.buffer(), place.item.size());
        Ok(self.keep(message.begin_receive(buffer, item, move |it| place.status_of(it))?, |status| status))
    }
}
