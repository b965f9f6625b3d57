//! The constructors that select part of a multidimensional array.

use std::ops::RangeInclusive;

use super::Datatype;
use super::blocks::scaled;
use super::layout::{Concatenation, TypeMap};
use crate::error::{TypeError, check};

/// Which index of an array varies fastest in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last.
    C,
    /// The first.
    Fortran,
}

/// How one dimension is dealt out to processes. An argument of `None` is `MPI_DISTRIBUTE_DFLT_DARG`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// One block each, by default the smallest that covers the dimension.
    Block(Option<i64>),
    /// Blocks in turn, by default of one item.
    Cyclic(Option<i64>),
    /// Not divided.
    None,
}

/// The indices chosen from `0..size`: blocks of `length`, `period` apart from `start`, cut off at the end.
#[derive(Clone, Copy)]
struct Selection {
    size: i64,
    start: i64,
    length: i64,
    period: i64,
}

impl Datatype {
    /// `MPI_Type_create_subarray`. A subsize may be 0.
    pub fn subarray(
        sizes: &[i64],
        subsizes: &[i64],
        starts: &[i64],
        order: Order,
        old: &Datatype,
    ) -> Result<Datatype, TypeError> {
        check("array_of_subsizes", subsizes.len(), sizes.len())?;
        check("array_of_starts", starts.len(), sizes.len())?;
        for i in 0..sizes.len() {
            let size = entry("array_of_sizes", i, sizes[i], 1..=i64::MAX)?;
            let length = entry("array_of_subsizes", i, subsizes[i], 0..=size)?;
            entry("array_of_starts", i, starts[i], 0..=size - length)?;
        }
        let selection =
            |i| Selection { size: sizes[i], start: starts[i], length: subsizes[i], period: sizes[i] };
        select(sizes.len(), selection, order, old)
    }

    /// `MPI_Type_create_darray`: the part of a distributed array that `rank` of `size` processes holds.
    pub fn darray(
        size: i64,
        rank: i64,
        gsizes: &[i64],
        distributions: &[Distribution],
        psizes: &[i64],
        order: Order,
        old: &Datatype,
    ) -> Result<Datatype, TypeError> {
        check("array_of_distribs", distributions.len(), gsizes.len())?;
        check("array_of_psizes", psizes.len(), gsizes.len())?;
        let mut processes = 1i64;
        for (i, &psize) in psizes.iter().enumerate() {
            let psize = entry("array_of_psizes", i, psize, 1..=i64::MAX)?;
            processes = processes.checked_mul(psize).ok_or(TypeError::Overflow)?;
        }
        if size != processes {
            return Err(TypeError::argument(
                "size",
                size,
                format!("{processes}, the product of array_of_psizes"),
            ));
        }
        if !(0..size).contains(&rank) {
            return Err(TypeError::argument("rank", rank, format!("from 0 to {}", size - 1)));
        }
        // The process grid is in row-major order, whatever the array's order.
        let selections = (0..gsizes.len()).map(|i| {
            let size = entry("array_of_gsizes", i, gsizes[i], 0..=i64::MAX)?;
            let length = distributions[i].block_length(i, size, psizes[i])?;
            processes /= psizes[i];
            let coordinate = rank / processes % psizes[i];
            // Whatever saturates lies past the end of the dimension.
            let (start, period) = (coordinate.saturating_mul(length), psizes[i].saturating_mul(length));
            Ok(Selection { size, start, length, period })
        });
        let selections: Vec<_> = selections.collect::<Result<_, _>>()?;
        select(selections.len(), |i| selections[i], order, old)
    }
}

impl Distribution {
    fn block_length(self, dimension: usize, size: i64, processes: i64) -> Result<i64, TypeError> {
        let covering = (size as u64).div_ceil(processes as u64).max(1) as i64;
        let (argument, least) = match self {
            Distribution::Block(argument) => (argument, covering),
            Distribution::Cyclic(argument) => (argument, 1),
            Distribution::None => return Ok(size),
        };
        entry("array_of_dargs", dimension, argument.unwrap_or(least), least..=i64::MAX)
    }
}

impl Selection {
    /// Turns the map of an item of that extent into that of the chosen items. The whole array's extent must fit.
    #[inline(always)]
    fn apply(self, map: &mut TypeMap, extent: isize) -> Result<(), TypeError> {
        let Selection { size, start, length, period } = self;
        if start >= size || length == 0 {
            map.repeat(0, 0, extent)
        } else if period >= size - start {
            map.repeat(start as isize * extent, length.min(size - start) as usize, extent)
        } else {
            self.apply_in_blocks(map, extent)
        }
    }

    /// The same where there are several blocks.
    fn apply_in_blocks(self, map: &mut TypeMap, extent: isize) -> Result<(), TypeError> {
        let Selection { size, start, length, period } = self;
        let earlier = (size - start - 1) / period;
        let last_start = start + earlier * period;
        let last_length = length.min(size - last_start);
        let whole = earlier + i64::from(last_length == length);
        let item = map.clone();
        map.repeat(0, length as usize, extent)?;
        map.repeat(start as isize * extent, whole as usize, period as isize * extent)?;
        if last_length < length {
            let mut parts = Concatenation::with_capacity(2);
            parts.push_blocks((map, 0), [Ok((1, 0))])?;
            parts.push_blocks((&item, extent), [Ok((last_length as usize, last_start as isize * extent))])?;
            *map = parts.finish();
        }
        Ok(())
    }
}

/// Applies the selection of each dimension, the fastest first.
fn select(
    dimensions: usize,
    selection_of: impl Fn(usize) -> Selection,
    order: Order,
    old: &Datatype,
) -> Result<Datatype, TypeError> {
    if dimensions == 0 {
        return Err(TypeError::argument("ndims", 0, "at least 1"));
    }
    let (mut map, mut extent) = (old.layout().map.clone(), old.extent());
    for turn in 0..dimensions {
        let selection = selection_of(if order == Order::C { dimensions - 1 - turn } else { turn });
        let whole_extent = scaled(selection.size, extent)?;
        selection.apply(&mut map, extent)?;
        map.bounds.remove_markers();
        extent = whole_extent;
    }
    map.bounds.set_markers(0, extent);
    Datatype::derived(map)
}

#[inline(always)]
fn entry(array: &str, index: usize, value: i64, range: RangeInclusive<i64>) -> Result<i64, TypeError> {
    if range.contains(&value) { Ok(value) } else { Err(outside(array, index, value, range)) }
}

#[cold]
fn outside(array: &str, index: usize, value: i64, range: RangeInclusive<i64>) -> TypeError {
    let expected = match range.into_inner() {
        (least, i64::MAX) => format!("at least {least}"),
        (least, most) => format!("from {least} to {most}"),
    };
    TypeError::argument(format_args!("{array}[{index}]"), value, expected)
}
