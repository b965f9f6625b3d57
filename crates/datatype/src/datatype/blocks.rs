//! The constructors that place blocks of items.
//!
//! Counts, and displacements in items, are `MPI_Count`. Displacements in bytes are `MPI_Aint`.

use std::fmt::Display;
use std::sync::Arc;

use super::Datatype;
use super::layout::{Concatenation, TypeMap};
use crate::error::{TypeError, check, narrow};

impl Datatype {
    /// `MPI_Type_contiguous`.
    pub fn contiguous(count: i64, old: &Datatype) -> Result<Datatype, TypeError> {
        Datatype::derived(old.block(check_count(count)?)?)
    }

    /// `MPI_Type_vector`: the stride is in extents of `old`.
    pub fn vector(count: i64, blocklength: i64, stride: i64, old: &Datatype) -> Result<Datatype, TypeError> {
        let stride = if count > 1 && blocklength > 0 { old.extents_to_bytes(stride)? } else { 0 };
        Datatype::hvector(count, blocklength, stride, old)
    }

    /// `MPI_Type_create_hvector`: the stride is in bytes.
    pub fn hvector(
        count: i64,
        blocklength: i64,
        stride: isize,
        old: &Datatype,
    ) -> Result<Datatype, TypeError> {
        let count = check_count(count)?;
        let block = old.block(check_blocklength("blocklength", blocklength)?)?;
        Datatype::derived(block.repeated(count, stride)?)
    }

    /// `MPI_Type_indexed`: displacements are in extents of `old`.
    pub fn indexed(
        blocklengths: &[i64],
        displacements: &[i64],
        old: &Datatype,
    ) -> Result<Datatype, TypeError> {
        check("array_of_displacements", displacements.len(), blocklengths.len())?;
        place(blocklengths.len(), |i| {
            Ok((blocklength_at(blocklengths, i)?, old.extents_to_bytes(displacements[i])?, old))
        })
    }

    /// `MPI_Type_create_hindexed`: displacements are in bytes.
    pub fn hindexed(
        blocklengths: &[i64],
        displacements: &[isize],
        old: &Datatype,
    ) -> Result<Datatype, TypeError> {
        check("array_of_displacements", displacements.len(), blocklengths.len())?;
        place(blocklengths.len(), |i| Ok((blocklength_at(blocklengths, i)?, displacements[i], old)))
    }

    /// `MPI_Type_create_indexed_block`: displacements are in extents of `old`.
    pub fn indexed_block(
        blocklength: i64,
        displacements: &[i64],
        old: &Datatype,
    ) -> Result<Datatype, TypeError> {
        let length = check_blocklength("blocklength", blocklength)?;
        place(displacements.len(), |i| Ok((length, old.extents_to_bytes(displacements[i])?, old)))
    }

    /// `MPI_Type_create_hindexed_block`: displacements are in bytes.
    pub fn hindexed_block(
        blocklength: i64,
        displacements: &[isize],
        old: &Datatype,
    ) -> Result<Datatype, TypeError> {
        let length = check_blocklength("blocklength", blocklength)?;
        place(displacements.len(), |i| Ok((length, displacements[i], old)))
    }

    /// `MPI_Type_create_struct`.
    pub fn structure(
        blocklengths: &[i64],
        displacements: &[isize],
        types: &[Datatype],
    ) -> Result<Datatype, TypeError> {
        check("array_of_displacements", displacements.len(), blocklengths.len())?;
        check("array_of_types", types.len(), blocklengths.len())?;
        place(types.len(), |i| Ok((blocklength_at(blocklengths, i)?, displacements[i], &types[i])))
    }

    /// `MPI_Type_create_resized`. The new bounds carry over into every type built from the result.
    pub fn resized(old: &Datatype, lb: isize, extent: isize) -> Result<Datatype, TypeError> {
        let ub = lb.checked_add(extent).ok_or(TypeError::Overflow)?;
        let map = old.layout().map.clone();
        Datatype::derived(TypeMap { bounds: map.bounds.with_markers(lb, ub), ..map })
    }

    fn block(&self, length: usize) -> Result<TypeMap, TypeError> {
        self.layout().map.repeated(length, self.extent())
    }

    pub(super) fn extents_to_bytes(&self, extents: i64) -> Result<isize, TypeError> {
        narrow(extents as i128 * self.extent() as i128)
    }
}

/// Builds a type from `count` blocks, each given as its length, its displacement in bytes and its type.
fn place<'a>(
    count: usize,
    block_at: impl Fn(usize) -> Result<(usize, isize, &'a Datatype), TypeError>,
) -> Result<Datatype, TypeError> {
    let mut blocks = Concatenation::with_capacity(count);
    // Like blocks in a row share one plan, which is how their regularity is seen later.
    let mut previous = None;
    for i in 0..count {
        let (length, displacement, datatype) = block_at(i)?;
        if length == 0 {
            continue;
        }
        let key = (length, Arc::as_ptr(datatype.layout()));
        let block = match previous {
            Some((previous_key, block)) if previous_key == key => block,
            _ => datatype.block(length)?,
        };
        blocks.push(&block, displacement)?;
        previous = Some((key, block));
    }
    Datatype::derived(blocks.finish())
}

fn check_count(count: i64) -> Result<usize, TypeError> {
    usize::try_from(count).map_err(|_| TypeError::Count(count))
}

fn check_blocklength(argument: impl Display, length: i64) -> Result<usize, TypeError> {
    usize::try_from(length).map_err(|_| TypeError::argument(argument, length, "at least 0"))
}

fn blocklength_at(blocklengths: &[i64], i: usize) -> Result<usize, TypeError> {
    check_blocklength(format_args!("array_of_blocklengths[{i}]"), blocklengths[i])
}
