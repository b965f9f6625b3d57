//! The blocking calls on views.

use rankwire_mpi::coll::{self, Collective, Form, Items, Reduction};
use rankwire_mpi::p2p::Mode;

use crate::memory::{Inbox, blanks};
use crate::op::Operation;
use crate::recording::{Call, call};
use crate::view::Place;
use crate::{Communicator, Data, Result, Source, Status, Tag, View, ViewMut};

/// A view's items in a row, which collectives can divide: where they are, or else in a copy.
struct Row<T> {
    items: Items,
    /// The copy may hold bits that are no `T`, so it is never read as one.
    copy: Option<Vec<T>>,
}

impl<T: Data> Row<T> {
    fn of(place: &Place<T>) -> Result<Row<T>> {
        place.as_row().map_or_else(|| Row::copy_of(place), |items| Ok(Row { items, copy: None }))
    }

    fn copy_of(place: &Place<T>) -> Result<Row<T>> {
        let mut copy = blanks::<T>(place.len)?;
        let (items, data) = (Inbox::new(&mut copy).items(), place.buffer());
        items.buffer().copy_from(&data, data.len());
        Ok(Row { items, copy: Some(copy) })
    }

    /// The end of a call that has written the row.
    fn store(self, place: &Place<T>, outcome: Result) -> Result {
        if self.copy.is_some() {
            let data = self.items.buffer();
            place.buffer().copy_from(&data, data.len());
        }
        place.check(outcome)
    }
}

/// # Views
///
/// Each is the call of the same name on slices, which the other ranks may use instead. A collective works on a copy
/// of a view whose items lie apart, if it reduces that view or divides it among the ranks.
/// A [`Scope`](crate::Scope) has nonblocking sends and receives.
impl Communicator {
    /// [`send`](Self::send) from a view.
    pub fn send_view<'a, T: Data>(&self, data: impl Into<View<'a, T>>, to: usize, tag: u32) -> Result {
        let (call, place) = (call!("send_view", Some(&self.core)), data.into().place()?);
        let sent = self.send_in_mode(call, &place.buffer(), (to, tag), Mode::Standard);
        place.check_read().and(sent)
    }

    /// [`receive`](Self::receive) into a view.
    pub fn receive_view<'a, T: Data>(
        &self,
        buffer: impl Into<ViewMut<'a, T>>,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Status> {
        let (mut call, place) = (call!("receive_view", Some(&self.core)), buffer.into().place()?);
        let (from, tag) = self.pattern(from.into(), tag.into())?;
        let status = place.status_of(&self.core()?.receive(&place.buffer(), from, tag));
        call.received::<T>(status.as_ref().ok());
        status
    }

    /// [`send_receive`](Self::send_receive) on views.
    pub fn send_receive_view<'a, T: Data, U: Data>(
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
        let status = self.exchange::<U>(call, send, receive, tag, |message| place.status_of(message));
        data.check_read().and(status)
    }

    /// [`broadcast`](Self::broadcast) on a view.
    pub fn broadcast_view<'a, T: Data>(&self, data: impl Into<ViewMut<'a, T>>, root: usize) -> Result {
        let call = call!("broadcast_view", Some(&self.core));
        let place = self.plan_or_forgo(Form::Blocking, || data.into().place())?;
        let broadcast = self.broadcast_of(place.buffer(), root)?;
        place.check(self.run_recorded(call, place.buffer().len(), &broadcast))
    }

    /// [`all_reduce`](Self::all_reduce) on a view.
    pub fn all_reduce_view<'a, T: Data>(
        &self,
        data: impl Into<ViewMut<'a, T>>,
        op: impl Operation<T>,
    ) -> Result {
        let call = call!("all_reduce_view", Some(&self.core));
        let place = self.plan_or_forgo(Form::Blocking, || data.into().place())?;
        // Between two groups the core cannot work in place.
        let (row, copy) = (Row::of(&place)?, self.core.is_inter().then(|| Row::copy_of(&place)).transpose()?);
        let (op, operands) = op.prepare(self.core.runtime)?;
        let reduction = Reduction { input: copy.as_ref().unwrap_or(&row).items.clone(), op };
        let all_reduce = coll::Allreduce { reduction, output: row.items.clone() };
        row.store(&place, self.run_recorded(call, place.buffer().len(), &all_reduce)).and(operands.check())
    }

    /// [`reduce`](Self::reduce) on a view.
    pub fn reduce_view<'a, T: Data>(
        &self,
        data: impl Into<ViewMut<'a, T>>,
        op: impl Operation<T>,
        root: usize,
    ) -> Result {
        let call = call!("reduce_view", Some(&self.core));
        let place = self.plan_or_forgo(Form::Blocking, || data.into().place())?;
        let (row, (op, operands)) = (Row::of(&place)?, op.prepare(self.core.runtime)?);
        let reduce =
            self.reduce_of::<T>(root)?(Reduction { input: row.items.clone(), op }, row.items.clone());
        row.store(&place, self.run_recorded(call, place.buffer().len(), &reduce)).and(operands.check())
    }

    /// [`gather`](Self::gather) on views.
    pub fn gather_view<'a, T: Data>(
        &self,
        own: impl Into<View<'a, T>>,
        all: impl Into<ViewMut<'a, T>>,
        root: usize,
    ) -> Result {
        let call = call!("gather_view", Some(&self.core));
        let (own, all) = self.places(own.into(), all.into())?;
        let row = Row::of(&all)?;
        let ends = || self.ends((own.buffer(), own.len), row.items.clone(), None, root);
        let gather = coll::Gather(self.plan_or_forgo(Form::Blocking, ends)?);
        row.store(&all, self.run_recorded(call, own.buffer().len(), &gather)).and(own.check_read())
    }

    /// [`scatter`](Self::scatter) on views.
    pub fn scatter_view<'a, T: Data>(
        &self,
        all: impl Into<View<'a, T>>,
        own: impl Into<ViewMut<'a, T>>,
        root: usize,
    ) -> Result {
        let call = call!("scatter_view", Some(&self.core));
        let (all, own) = self.places(all.into(), own.into())?;
        let row = Row::of(&all)?;
        let ends = || self.ends((own.buffer(), own.len), row.items.clone(), None, root);
        let scatter = coll::Scatter(self.plan_or_forgo(Form::Blocking, ends)?);
        own.check(self.run_recorded(call, own.buffer().len(), &scatter)).and(all.check_read())
    }

    /// [`all_gather`](Self::all_gather) on views.
    pub fn all_gather_view<'a, T: Data>(
        &self,
        own: impl Into<View<'a, T>>,
        all: impl Into<ViewMut<'a, T>>,
    ) -> Result {
        let call = call!("all_gather_view", Some(&self.core));
        let (own, all) = self.places(own.into(), all.into())?;
        let row = Row::of(&all)?;
        let blocks = self.plan_or_forgo(Form::Blocking, || self.blocks("all", row.items.clone(), own.len))?;
        let all_gather = coll::Allgather { own: Some(own.buffer()), all: blocks };
        row.store(&all, self.run_recorded(call, own.buffer().len(), &all_gather)).and(own.check_read())
    }

    /// [`all_to_all`](Self::all_to_all) on views.
    pub fn all_to_all_view<'a, T: Data>(
        &self,
        data: impl Into<View<'a, T>>,
        buffer: impl Into<ViewMut<'a, T>>,
    ) -> Result {
        let call = call!("all_to_all_view", Some(&self.core));
        let (data, buffer) = self.places(data.into(), buffer.into())?;
        let (sent, row) = (Row::of(&data)?, Row::of(&buffer)?);
        let plan = || self.all_to_all_of(sent.items.clone(), row.items.clone());
        let all_to_all = self.plan_or_forgo(Form::Blocking, plan)?;
        let outcome = self.run_recorded(call, data.buffer().len() / self.peers(), &all_to_all);
        row.store(&buffer, outcome).and(data.check_read())
    }

    fn places<T: Data>(&self, input: View<T>, output: ViewMut<T>) -> Result<(Place<T>, Place<T>)> {
        self.plan_or_forgo(Form::Blocking, || Ok((input.place()?, output.place()?)))
    }

    fn run_recorded(&self, call: Call, bytes: usize, collective: &impl Collective) -> Result {
        call.collective(&self.core, Some(bytes as u64), || self.in_turn(|core| core.run(collective)))
    }
}
