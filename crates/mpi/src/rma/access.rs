//! Put, get, accumulate and the atomic operations.

use std::borrow::Cow;
use std::ops::Range;

use rankwire_datatype::{Buffer, Kernel, LongDouble, Named, Operator};
use rankwire_engine::Access;

use super::place::{Place, Target};
use super::remote::Action;
use super::update::Update;
use super::{Path, Shape, Window};
use crate::request::Promise;
use crate::scratch::lend;
use crate::{Result, ensure, error};

/// The largest operand of one element: a compare-and-swap of 16 bytes, or a complex number of 32.
const LARGEST_OPERAND: usize = 32;

#[inline(always)]
fn check_fit(from: &str, len: usize, to: &str, room: usize) -> Result {
    ensure!(len <= room, Truncate, "{from}_count makes {len} bytes, but {to}_count makes room for {room}");
    Ok(())
}

/// The integers that programs count in. Other sums look their kernel up.
#[inline(always)]
fn is_usual_counter(element: Named) -> bool {
    use Named::*;
    matches!(element, Int | Unsigned | Long | UnsignedLong | LongLongInt | UnsignedLongLong)
        || matches!(element, Int32T | Uint32T | Int64T | Uint64T | Aint | Integer | Integer8)
}

impl Window {
    /// `None` if only that rank knows it, as in a dynamic window.
    #[inline(always)]
    pub fn shape_of(&self, rank: usize) -> Result<Option<Shape>> {
        match &self.path {
            Path::Shared(shared) => {
                let (span, unit) = shared.part(rank);
                Ok(Some(Shape { size: span.len(), unit }))
            }
            Path::Remote(remote) => remote.shape_of(rank),
        }
    }

    #[inline]
    fn locate<'a>(&self, target: Target<'a>) -> Result<Place<'a>> {
        let shape = self.shape_of(target.rank)?;
        let offset = match shape {
            Some(shape) => target.offset_in(shape).ok_or_else(|| target.outside(shape))?,
            // Only the target knows what it has attached.
            None => target.disp,
        };
        Ok(Place { target, offset })
    }

    /// Whether a put or get is complete when its call returns.
    pub fn copies_at_once(&self) -> bool {
        matches!(self.path, Path::Shared(_))
    }

    /// Waits until the data of the gets from that rank is here. Their errors come when the program completes them.
    pub fn await_gets(&self, rank: usize) {
        if let Path::Remote(remote) = &self.path {
            remote.settle(rank);
        }
    }

    /// Whether the rank is this one and its memory is known, so that a copy needs no message.
    fn is_own_part(&self, rank: usize) -> bool {
        rank == self.comm.rank() && self.memory.len() > 0
    }

    /// The target knows no types, so the origin converts its data to and from the target's format.
    #[inline(always)]
    fn as_stored_at<'a>(&self, target: Target, buffer: &'a Buffer) -> Cow<'a, Buffer> {
        buffer.stored_as(target.datatype, || {
            self.formats.get(target.rank).copied().unwrap_or(LongDouble::NATIVE)
        })
    }

    pub fn put(&self, origin: &Buffer, target: Target) -> Result {
        self.epochs.check_access(target.rank)?;
        let origin = &*self.as_stored_at(target, origin);
        let len = origin.len();
        check_fit("origin", len, "target", target.len()?)?;
        match &self.path {
            _ if len == 0 => {}
            Path::Shared(shared) => target.items_in(shared.part(target.rank))?.copy_from(origin, len),
            _ if self.is_own_part(target.rank) => {
                target.items_in((self.memory, self.unit))?.copy_from(origin, len)
            }
            Path::Remote(remote) => {
                remote.start_action(Action::Put, [origin; 2], self.locate(target)?, 0..len)
            }
        }
        Ok(())
    }

    pub fn get(&self, origin: &Buffer, target: Target) -> Result {
        self.epochs.check_access(target.rank)?;
        let (origin, len) = (&*self.as_stored_at(target, origin), target.len()?);
        check_fit("target", len, "origin", origin.len())?;
        match &self.path {
            _ if len == 0 => {}
            Path::Shared(shared) => origin.copy_from(&target.items_in(shared.part(target.rank))?, len),
            _ if self.is_own_part(target.rank) => {
                origin.copy_from(&target.items_in((self.memory, self.unit))?, len)
            }
            Path::Remote(remote) => {
                remote.start_action(Action::Get, [origin; 2], self.locate(target)?, 0..len)
            }
        }
        Ok(())
    }

    /// Combines the origin's elements into the target's, whose old values go to `result`.
    pub fn accumulate(
        &self,
        origin: &Buffer,
        result: Option<&Buffer>,
        target: Target,
        operator: Operator,
    ) -> Result {
        self.epochs.check_access(target.rank)?;
        let (len, changed) = (target.len()?, if operator == Operator::NoOp { 0 } else { origin.len() });
        check_fit("origin", changed, "target", len)?;
        result.map_or(Ok(()), |result| check_fit("target", len, "result", result.len()))?;
        if len == 0 {
            return Ok(());
        }
        let element = target.datatype.element();
        let element =
            element.ok_or_else(|| error!(Type, "target_datatype is made of several predefined types"))?;
        ensure!(
            changed.is_multiple_of(element.size()),
            Type,
            "origin_count makes {changed} bytes, which is no whole number of {}",
            element.name()
        );
        let (update, place) = (Update::combine(operator, element)?, self.locate(target)?);
        let (origin, result) =
            (&*self.as_stored_at(target, origin), result.map(|it| self.as_stored_at(target, it)));
        let result = result.as_deref();
        self.update(update, origin, result, place, 0..changed)?;
        if result.is_some() {
            self.update(Update::combine(Operator::NoOp, element)?, origin, result, place, changed..len)?;
            self.note_spin();
        }
        Ok(())
    }

    fn update(
        &self,
        update: Update,
        origin: &Buffer,
        result: Option<&Buffer>,
        place: Place,
        bytes: Range<usize>,
    ) -> Result {
        match &self.path {
            _ if bytes.is_empty() => {}
            Path::Shared(shared) => shared.update(update, origin, result, place, bytes)?,
            Path::Remote(remote) => {
                let action = Action::Update { update, fetches: result.is_some() };
                remote.start_action(action, [origin, result.unwrap_or(origin)], place, bytes)
            }
        }
        Ok(())
    }

    /// The short path of [`Window::put`] and [`Window::get`], for a run of bytes on both sides. Returns `None`, having done
    /// nothing, if anything is wrong or unusual.
    #[inline(always)]
    pub fn try_copy(&self, access: Access, origin: &Buffer, (rank, disp): (usize, isize)) -> Option<Result> {
        let len = Some(origin.len()).filter(|&len| len > 0 && self.epochs.check_access(rank).is_ok())?;
        match &self.path {
            Path::Shared(shared) => {
                let (span, unit) = shared.part(rank);
                let target = span.part((disp as usize).checked_mul(unit)?, len)?.buffer();
                if access == Access::Put {
                    target.copy_from(origin, len)
                } else {
                    origin.copy_from(&target, len)
                }
                Some(Ok(()))
            }
            _ if rank == self.comm.rank() => None,
            Path::Remote(remote) => remote.try_add(
                if access == Access::Put { Action::Put } else { Action::Get },
                origin,
                (rank, disp),
            ),
        }
    }

    /// The short path of [`Window::accumulate`], for dense elements of one type on both sides. Returns `None`, having done
    /// nothing, if anything is wrong.
    #[inline(always)]
    pub fn try_accumulate(
        &self,
        origin: &Buffer,
        kernel: Kernel,
        (rank, disp): (usize, isize),
    ) -> Option<Result> {
        let (update, len) = (Update::of(kernel), origin.len());
        self.epochs.check_access(rank).ok().filter(|()| len > 0)?;
        match &self.path {
            Path::Shared(shared) => shared.try_update(update, origin.as_slice(0..len)?, (rank, disp)),
            Path::Remote(remote) => {
                remote.try_add(Action::Update { update, fetches: false }, origin, (rank, disp))
            }
        }
    }

    /// The short path of [`Window::fetch_and_op`]: a load or a store, on an element of `SIZE` bytes in shared
    /// memory. Returns `None`, having done nothing, if that will not do.
    #[inline(always)]
    pub fn try_fetch_and_op<const SIZE: usize>(
        &self,
        (origin, result): (&Buffer, &Buffer),
        element: Named,
        (rank, disp): (usize, isize),
        operator: Operator,
    ) -> Option<Result> {
        let Path::Shared(shared) = &self.path else { return None };
        // It calls nothing while it may still decline, so the caller need not save its arguments.
        let target = shared.element(rank, disp, SIZE)?;
        let is_sum = operator == Operator::Sum && is_usual_counter(element);
        if !(is_sum || matches!(operator, Operator::Replace | Operator::NoOp)) {
            return None;
        }
        if let Err(error) = self.epochs.check_access(rank) {
            return Some(Err(error));
        }
        let old = if operator == Operator::NoOp {
            target.read()
        } else {
            let mut operand = [0; 8];
            origin.pack(0, &mut operand[..SIZE]);
            let operand = u64::from_le_bytes(operand);
            target.update(|old| Some(if is_sum { old.wrapping_add(operand) } else { operand }))
        };
        Some(old.map(|old| {
            result.unpack(0, &old.to_le_bytes()[..SIZE]);
            self.note_spin();
        }))
    }

    /// Each buffer holds one element, except that `MPI_NO_OP` needs no origin.
    pub fn fetch_and_op(
        &self,
        (origin, result): (&Buffer, &Buffer),
        element: Named,
        (rank, disp): (usize, isize),
        operator: Operator,
    ) -> Result {
        let (update, mut operand) = (Update::combine(operator, element)?, [0; LARGEST_OPERAND]);
        let operand = &mut operand[..update.operand_len(element.size())];
        let target = Target { rank, disp, count: 1, datatype: &element.into() };
        self.as_stored_at(target, origin).pack(0, operand);
        self.update_one(update, operand, &self.as_stored_at(target, result), rank, disp)
    }

    /// Each buffer holds one element.
    #[inline(always)]
    pub fn compare_and_swap(
        &self,
        (origin, expected, result): (&Buffer, &Buffer, &Buffer),
        element: Named,
        (rank, disp): (usize, isize),
    ) -> Result {
        let (update, mut operand) = (Update::compare_and_swap(element)?, [0; LARGEST_OPERAND]);
        let size = element.size();
        origin.pack(0, &mut operand[..size]);
        expected.pack(0, &mut operand[size..2 * size]);
        self.update_one(update, &operand[..2 * size], result, rank, disp)
    }

    #[inline(always)]
    fn update_one(
        &self,
        update: Update,
        operand: &[u8],
        result: &Buffer,
        rank: usize,
        disp: isize,
    ) -> Result {
        self.epochs.check_access(rank)?;
        let size = update.element.size();
        if let Path::Shared(shared) = &self.path
            && let Some(target) = shared.element(rank, disp, size)
        {
            let old = match update.only_reads() {
                true => target.read()?,
                false => target.update(|old| update.compute_word(old, operand))?,
            };
            result.unpack(0, &old.to_le_bytes()[..size]);
        } else {
            self.update_any_one(update, operand, result, rank, disp)?;
        }
        self.note_spin();
        Ok(())
    }

    #[inline(never)]
    fn update_any_one(
        &self,
        update: Update,
        operand: &[u8],
        result: &Buffer,
        rank: usize,
        disp: isize,
    ) -> Result {
        let (datatype, mut copy) = (update.element.into(), [0; LARGEST_OPERAND]);
        copy[..operand.len()].copy_from_slice(operand);
        let place = self.locate(Target { rank, disp, count: 1, datatype: &datatype })?;
        // Both paths have copied the operand when they return.
        self.update(update, &lend(&mut copy[..operand.len()]), Some(result), place, 0..datatype.size())
    }

    /// Resolves once the operations so far on that rank are complete here. `None` if they are already.
    pub fn completion(&self, rank: usize) -> Option<Promise> {
        rankwire_sys::completion::of_loads();
        match &self.path {
            Path::Shared(_) => None,
            Path::Remote(remote) => remote.completion(rank),
        }
    }
}
