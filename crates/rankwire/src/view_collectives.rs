//! Collectives on views. Each is planned once, and gets a blocking form and one in a scope.

use rankwire_datatype::Buffer;
use rankwire_mpi::coll::{self, Collective, Form, Items, Reduction, Rooted};

use crate::error::ensure;
use crate::op::Operation;
use crate::op::sealed::Operands;
use crate::place::{Place, Room};
use crate::recording::{Call, call};
use crate::{Communicator, Item, Result, Scope, ScopedRequest, View, ViewMut};

/// The views of a call, and its copies of them. It is kept until the core has done with them.
#[derive(Default)]
struct Loans {
    read: Vec<Place>,
    written: Vec<Place>,
    /// Copies that the call writes, and the views that they go back to.
    returns: Vec<(Items, Buffer)>,
    rooms: Vec<Room>,
    operands: Operands,
    /// The size of the call, for the recorder.
    bytes: usize,
}

impl Loans {
    fn end(&self, outcome: Result) -> Result {
        self.returns.iter().for_each(|(copy, view)| view.copy_from(&copy.buffer(), view.len()));
        let outcome = self.written.iter().fold(outcome, |outcome, place| place.check(outcome));
        self.read.iter().map(Place::check_read).fold(outcome, Result::and).and(self.operands.check())
    }
}

/// Its methods that are named for a collective take that one's arguments.
struct Planner<'c> {
    on: &'c Communicator,
    loans: Loans,
}

impl Planner<'_> {
    fn input<T: Item>(&mut self, view: View<T>) -> Result<Place> {
        view.place().inspect(|place| self.loans.read.push(place.clone()))
    }

    fn output<T: Item>(&mut self, view: ViewMut<T>) -> Result<Place> {
        view.place().inspect(|place| self.loans.written.push(place.clone()))
    }

    fn sized(&mut self, place: Place) -> Place {
        self.loans.bytes = place.bytes();
        place
    }

    fn copy(&mut self, place: &Place, like: &Place) -> Result<Items> {
        let (room, row) = place.copy_as(like)?;
        self.loans.rooms.push(room);
        Ok(row)
    }

    /// The items in a row, which the core can divide and reduce: where they are, or else in a copy.
    fn row(&mut self, place: &Place) -> Result<Items> {
        place.as_row().map_or_else(|| self.copy(place, place), Ok)
    }

    /// The same to write to.
    fn row_mut(&mut self, place: &Place) -> Result<Items> {
        place.as_row().map_or_else(|| self.copy_mut(place, place), Ok)
    }

    fn copy_mut(&mut self, place: &Place, like: &Place) -> Result<Items> {
        self.copy(place, like).inspect(|row| self.loans.returns.push((row.clone(), place.buffer())))
    }

    /// The core takes the input's type for that of a result too.
    fn result(&mut self, output: &Place, input: &Place) -> Result<Items> {
        if output.has_type_of(input) { self.row_mut(output) } else { self.copy_mut(output, input) }
    }

    fn reduction<T: Item>(&mut self, input: Items, op: impl Operation<T>) -> Result<Reduction> {
        let (op, operands) = op.prepare(self.on.core.runtime, || input.datatype().clone())?;
        self.loans.operands = operands;
        Ok(Reduction { input, op })
    }

    /// A reduction that overwrites its input, and the items of its result.
    fn in_place<T: Item>(&mut self, data: ViewMut<T>, op: impl Operation<T>) -> Result<(Reduction, Items)> {
        let data = self.output(data).map(|data| self.sized(data))?;
        let row = self.row_mut(&data)?;
        // Between two groups the core cannot work in place.
        let input = if self.on.core.is_inter() { self.copy(&data, &data)? } else { row.clone() };
        Ok((self.reduction(input, op)?, row))
    }

    /// This rank's block, and the number of its items in the type of `all`.
    fn own(&mut self, own: Place, all: &Place, is_compared: bool) -> Result<(Buffer, usize)> {
        let len = if is_compared && !self.on.core.is_inter() { own.len_in(all)? } else { own.len };
        Ok((self.sized(own).buffer(), len))
    }

    fn ends(
        &mut self,
        own: Place,
        all: (&Place, Items),
        counts: Option<&[usize]>,
        root: usize,
    ) -> Result<Rooted> {
        let own = self.own(own, all.0, self.on.is_root(root))?;
        self.on.ends(own, all.1, counts, root)
    }

    fn broadcast<T: Item>(&mut self, data: ViewMut<T>, root: usize) -> Result<coll::Bcast> {
        let data = self.output(data)?;
        self.on.broadcast_of(self.sized(data).buffer(), root)
    }

    fn reduce<T: Item>(
        &mut self,
        data: ViewMut<T>,
        op: impl Operation<T>,
        root: usize,
    ) -> Result<coll::Reduce> {
        let (reduction, output) = self.in_place(data, op)?;
        Ok(self.on.reduce_of(root)?(reduction, output))
    }

    fn all_reduce<T: Item>(&mut self, data: ViewMut<T>, op: impl Operation<T>) -> Result<coll::Allreduce> {
        self.in_place(data, op).map(|(reduction, output)| coll::Allreduce { reduction, output })
    }

    fn scan<T: Item>(
        &mut self,
        data: ViewMut<T>,
        op: impl Operation<T>,
        is_inclusive: bool,
    ) -> Result<coll::Scan> {
        let scan = self.on.scan_of(is_inclusive)?;
        self.in_place(data, op).map(|(reduction, output)| scan(reduction, output))
    }

    fn reduce_scatter<T: Item>(
        &mut self,
        all: View<T>,
        own: ViewMut<T>,
        op: impl Operation<T>,
    ) -> Result<coll::ReduceScatter> {
        let (all, own) = (self.input(all)?, self.output(own).map(|own| self.sized(own))?);
        let (input, output) = (self.row(&all)?, self.result(&own, &all)?);
        let scatter = self.on.reduce_scatter_of(input.clone(), output.count())?;
        Ok(scatter(self.reduction(input, op)?, output))
    }

    fn gather<T: Item>(
        &mut self,
        own: View<T>,
        all: ViewMut<T>,
        counts: Option<&[usize]>,
        root: usize,
    ) -> Result<coll::Gather> {
        let (own, all) = (self.input(own)?, self.output(all)?);
        let row = self.row_mut(&all)?;
        self.ends(own, (&all, row), counts, root).map(coll::Gather)
    }

    fn scatter<T: Item>(
        &mut self,
        all: View<T>,
        counts: Option<&[usize]>,
        own: ViewMut<T>,
        root: usize,
    ) -> Result<coll::Scatter> {
        let (all, own) = (self.input(all)?, self.output(own)?);
        let row = self.row(&all)?;
        self.ends(own, (&all, row), counts, root).map(coll::Scatter)
    }

    fn all_gather<T: Item>(
        &mut self,
        own: View<T>,
        all: ViewMut<T>,
        counts: Option<&[usize]>,
    ) -> Result<coll::Allgather> {
        let (own, all) = (self.input(own)?, self.output(all)?);
        let (own, len) = self.own(own, &all, true)?;
        Ok(coll::Allgather { own: Some(own), all: self.on.blocks_of(self.row_mut(&all)?, counts, len)? })
    }

    /// `counts` are those of `data` and of `buffer`.
    fn all_to_all<T: Item>(
        &mut self,
        data: View<T>,
        buffer: ViewMut<T>,
        counts: Option<(&[usize], &[usize])>,
    ) -> Result<coll::Alltoall> {
        let (data, buffer) = (self.input(data)?, self.output(buffer)?);
        let (sent, received) = (self.row(&data)?, self.row_mut(&buffer)?);
        self.loans.bytes = data.bytes() / self.on.peers();
        match counts {
            Some(counts) => self.on.all_to_all_varying_of((sent, counts.0), (received, counts.1)),
            None => self.on.all_to_all_of(sent, received),
        }
    }
}

impl Communicator {
    fn plan_views<C>(&self, form: Form, plan: impl FnOnce(&mut Planner) -> Result<C>) -> Result<(C, Loans)> {
        let mut planner = Planner { on: self, loans: Loans::default() };
        Ok((self.plan_or_forgo(form, || plan(&mut planner))?, planner.loans))
    }

    fn run_views<C: Collective>(&self, call: Call, plan: impl FnOnce(&mut Planner) -> Result<C>) -> Result {
        let (collective, loans) = self.plan_views(Form::Blocking, plan)?;
        let run = || loans.end(self.in_turn(|core| core.run(&collective)));
        call.collective(&self.core, Some(loans.bytes as u64), run)
    }

    /// Sets each item of `right` to `left op right`. It involves no other rank.
    pub fn reduce_local<'a, T: Item>(
        &self,
        left: impl Into<View<'a, T>>,
        right: impl Into<ViewMut<'a, T>>,
        op: impl Operation<T>,
    ) -> Result {
        self.core()?;
        let mut planner = Planner { on: self, loans: Loans::default() };
        let (left, right) = (planner.input(left.into())?, planner.output(right.into())?);
        let (bytes, room) = (left.bytes(), right.bytes());
        ensure!(bytes == room, Count, "left has {bytes} bytes, but right has {room}");
        let (input, output) = (planner.row(&left)?, planner.result(&right, &left)?);
        let Reduction { input, op } = planner.reduction(input, op)?;
        op.apply(&input, &output);
        planner.loans.end(Ok(()))
    }
}

impl<'a> Scope<'a, '_> {
    fn start_views<C: Collective>(
        &'a self,
        plan: impl FnOnce(&mut Planner) -> Result<C>,
    ) -> Result<ScopedRequest<'a, ()>> {
        let (collective, loans) = self.communicator.plan_views(Form::Nonblocking, plan)?;
        let bytes = loans.bytes as u64;
        Ok(self.keep(self.communicator.begin_checked(collective, bytes, move |end| loans.end(end))?, |_| ()))
    }
}

/// A row has the name of the call on slices, its own name and parameters, and its plan. An operation follows a `;`.
macro_rules! forms {
    ($($plain:ident $name:ident($($arg:ident: $type:ty),* $(; $op:ident $(, $root:ident)?)?) => $plan:ident $args:tt;)*) => {
        /// # Collectives on views
        ///
        /// Each is the call of the same name on slices, which the other ranks may use instead. It works on a copy of a
        /// view whose items lie apart, if it reduces that view or divides it among the ranks.
        impl Communicator {$(
            #[doc = concat!("[`", stringify!($plain), "`](Self::", stringify!($plain), ") on views.")]
            pub fn $name<'a, T: Item>(
                &self, $($arg: $type,)* $($op: impl Operation<T>, $($root: usize)?)?
            ) -> Result {
                self.run_views(call!(stringify!($name), Some(&self.core)), |planner| planner.$plan $args)
            }
        )*}

        impl<'a> Scope<'a, '_> {$(
            #[doc = concat!("Starts a [`Communicator::", stringify!($name), "`].")]
            pub fn $name<T: Item>(
                &'a self, $($arg: $type,)* $($op: impl Operation<T> + 'static, $($root: usize)?)?
            ) -> Result<ScopedRequest<'a, ()>> {
                self.start_views(|planner| planner.$plan $args)
            }
        )*}
    };
}

forms! {
    broadcast broadcast_view(data: impl Into<ViewMut<'a, T>>, root: usize) => broadcast(data.into(), root);
    reduce reduce_view(data: impl Into<ViewMut<'a, T>>; op, root) => reduce(data.into(), op, root);
    all_reduce all_reduce_view(data: impl Into<ViewMut<'a, T>>; op) => all_reduce(data.into(), op);
    scan scan_view(data: impl Into<ViewMut<'a, T>>; op) => scan(data.into(), op, true);
    exclusive_scan exclusive_scan_view(data: impl Into<ViewMut<'a, T>>; op) => scan(data.into(), op, false);
    reduce_scatter reduce_scatter_view(all: impl Into<View<'a, T>>, own: impl Into<ViewMut<'a, T>>; op)
        => reduce_scatter(all.into(), own.into(), op);
    gather gather_view(own: impl Into<View<'a, T>>, all: impl Into<ViewMut<'a, T>>, root: usize)
        => gather(own.into(), all.into(), None, root);
    gather_varying gather_varying_view(
        own: impl Into<View<'a, T>>, all: impl Into<ViewMut<'a, T>>, counts: &[usize], root: usize
    ) => gather(own.into(), all.into(), Some(counts), root);
    scatter scatter_view(all: impl Into<View<'a, T>>, own: impl Into<ViewMut<'a, T>>, root: usize)
        => scatter(all.into(), None, own.into(), root);
    scatter_varying scatter_varying_view(
        all: impl Into<View<'a, T>>, counts: &[usize], own: impl Into<ViewMut<'a, T>>, root: usize
    ) => scatter(all.into(), Some(counts), own.into(), root);
    all_gather all_gather_view(own: impl Into<View<'a, T>>, all: impl Into<ViewMut<'a, T>>)
        => all_gather(own.into(), all.into(), None);
    all_gather_varying all_gather_varying_view(
        own: impl Into<View<'a, T>>, all: impl Into<ViewMut<'a, T>>, counts: &[usize]
    ) => all_gather(own.into(), all.into(), Some(counts));
    all_to_all all_to_all_view(data: impl Into<View<'a, T>>, buffer: impl Into<ViewMut<'a, T>>)
        => all_to_all(data.into(), buffer.into(), None);
    all_to_all_varying all_to_all_varying_view(
        data: impl Into<View<'a, T>>, data_counts: &[usize], buffer: impl Into<ViewMut<'a, T>>, buffer_counts: &[usize]
    ) => all_to_all(data.into(), buffer.into(), Some((data_counts, buffer_counts)));
}
