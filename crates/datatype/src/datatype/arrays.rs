//! The constructors that select part of a multidimensional array.

use std::ops::RangeInclusive;

use super::Datatype;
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
        let selections = (0..sizes.len()).map(|i| {
            let size = entry("array_of_sizes", i, sizes[i], 1..=i64::MAX)?;
            let length = entry("array_of_subsizes", i, subsizes[i], 0..=size)?;
            let start = entry("array_of_starts", i, starts[i], 0..=size - length)?;
            Ok(Selection { size, start, length, period: size })
        });
        select(selections.collect::<Result<_, _>>()?, order, old)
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
        select(selections.collect::<Result<_, _>>()?, order, old)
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
    /// The chosen items of an array of `item`, with the bounds of the whole array.
    fn of(&self, item: &Datatype) -> Result<Datatype, TypeError> {
        let extent = item.extents_to_bytes(self.size)?;
        let mut parts = Concatenation::with_capacity(2);
        if self.start < self.size && self.length > 0 {
            let earlier = (self.size - self.start - 1) / self.period;
            let last_start = self.start + earlier * self.period;
            let last_length = self.length.min(self.size - last_start);
            let whole = earlier + i64::from(last_length == self.length);
            if whole > 0 {
                let blocks = Datatype::vector(whole, self.length, self.period, item)?;
                parts.push(&blocks.layout().map, item.extents_to_bytes(self.start)?)?;
            }
            if last_length < self.length {
                let rest = Datatype::contiguous(last_length, item)?;
                parts.push(&rest.layout().map, item.extents_to_bytes(last_start)?)?;
            }
        }
        let map = parts.finish();
        Datatype::derived(TypeMap { bounds: map.bounds.with_markers(0, extent), ..map })
    }
}

fn select(mut selections: Vec<Selection>, order: Order, old: &Datatype) -> Result<Datatype, TypeError> {
    if selections.is_empty() {
        return Err(TypeError::argument("ndims", 0, "at least 1"));
    }
    if order == Order::C {
        selections.reverse();
    }
    selections.iter().try_fold(old.clone(), |item, selection| selection.of(&item))
}

fn entry(array: &str, index: usize, value: i64, range: RangeInclusive<i64>) -> Result<i64, TypeError> {
    if range.contains(&value) {
        return Ok(value);
    }
    let expected = match range.into_inner() {
        (least, i64::MAX) => format!("at least {least}"),
        (least, most) => format!("from {least} to {most}"),
    };
    Err(TypeError::argument(format_args!("{array}[{index}]"), value, expected))
}
