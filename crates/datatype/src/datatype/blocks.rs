//! The constructors that place blocks of items.
//!
//! Counts, and displacements in items, are `MPI_Count`. Displacements in bytes are `MPI_Aint`.

use std::fmt::Display;
use std::sync::Arc;

use super::Datatype;
use super::layout::Concatenation;
use crate::error::{TypeError, check, narrow};

impl Datatype {
    /// `MPI_Type_contiguous`.
    pub fn contiguous(count: i64, old: &Datatype) -> Result<Datatype, TypeError> {
        Datatype::hvector(count, 1, old.extent(), old)
    }

    /// `MPI_Type_vector`: the stride is in extents of `old`.
    pub fn vector(count: i64, blocklength: i64, stride: i64, old: &Datatype) -> Result<Datatype, TypeError> {
        let stride = if count > 1 && blocklength > 0 { scaled(stride, old.extent())? } else { 0 };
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
        let length = check_blocklength(|| "blocklength", blocklength)?;
        let mut map = old.layout().map.clone();
        map.repeat(0, length, old.extent())?;
        map.repeat(0, count, stride)?;
        Datatype::derived(map)
    }

    /// `MPI_Type_indexed`: displacements are in extents of `old`.
    pub fn indexed(
        blocklengths: &[i64],
        displacements: &[i64],
        old: &Datatype,
    ) -> Result<Datatype, TypeError> {
        check("array_of_displacements", displacements.len(), blocklengths.len())?;
        let extent = old.extent();
        old.place(blocklengths.len(), |i| {
            Ok((blocklength_at(blocklengths, i)?, scaled(displacements[i], extent)?))
        })
    }

    /// `MPI_Type_create_hindexed`: displacements are in bytes.
    pub fn hindexed(
        blocklengths: &[i64],
        displacements: &[isize],
        old: &Datatype,
    ) -> Result<Datatype, TypeError> {
        check("array_of_displacements", displacements.len(), blocklengths.len())?;
        old.place(blocklengths.len(), |i| Ok((blocklength_at(blocklengths, i)?, displacements[i])))
    }

    /// `MPI_Type_create_indexed_block`: displacements are in extents of `old`.
    pub fn indexed_block(
        blocklength: i64,
        displacements: &[i64],
        old: &Datatype,
    ) -> Result<Datatype, TypeError> {
        let length = check_blocklength(|| "blocklength", blocklength)?;
        let extent = old.extent();
        old.place(displacements.len(), |i| Ok((length, scaled(displacements[i], extent)?)))
    }

    /// `MPI_Type_create_hindexed_block`: displacements are in bytes.
    pub fn hindexed_block(
        blocklength: i64,
        displacements: &[isize],
        old: &Datatype,
    ) -> Result<Datatype, TypeError> {
        let length = check_blocklength(|| "blocklength", blocklength)?;
        old.place(displacements.len(), |i| Ok((length, displacements[i])))
    }

    /// `MPI_Type_create_struct`.
    pub fn structure(
        blocklengths: &[i64],
        displacements: &[isize],
        types: &[Datatype],
    ) -> Result<Datatype, TypeError> {
        check("array_of_displacements", displacements.len(), blocklengths.len())?;
        check("array_of_types", types.len(), blocklengths.len())?;
        let (mut all, mut start) = (Concatenation::with_capacity(types.len()), 0);
        for alike in types.chunk_by(|a, b| Arc::ptr_eq(a.layout(), b.layout())) {
            let blocks = (start..start + alike.len())
                .map(|i| Ok((blocklength_at(blocklengths, i)?, displacements[i])));
            all.push_blocks((&alike[0].layout().map, alike[0].extent()), blocks)?;
            start += alike.len();
        }
        Datatype::derived(all.finish())
    }

    /// `MPI_Type_create_resized`. The new bounds carry over into every type built from the result.
    pub fn resized(old: &Datatype, lb: isize, extent: isize) -> Result<Datatype, TypeError> {
        let ub = lb.checked_add(extent).ok_or(TypeError::Overflow)?;
        let mut map = old.layout().map.clone();
        map.bounds.set_markers(lb, ub);
        Datatype::derived(map)
    }

    /// Builds a type from `count` blocks of this one, each given as its length and its displacement in bytes.
    fn place(
        &self,
        count: usize,
        block_at: impl Fn(usize) -> Result<(usize, isize), TypeError>,
    ) -> Result<Datatype, TypeError> {
        let mut all = Concatenation::with_capacity(count);
        all.push_blocks((&self.layout().map, self.extent()), (0..count).map(block_at))?;
        Datatype::derived(all.finish())
    }
}

/// So many extents, in bytes.
#[inline(always)]
pub(super) fn scaled(extents: i64, extent: isize) -> Result<isize, TypeError> {
    narrow(extents as i128 * extent as i128)
}

fn check_count(count: i64) -> Result<usize, TypeError> {
    usize::try_from(count).map_err(|_| TypeError::Count(count))
}

#[inline(always)]
fn check_blocklength<D: Display>(argument: impl FnOnce() -> D, length: i64) -> Result<usize, TypeError> {
    usize::try_from(length).map_err(|_| TypeError::argument(argument(), length, "at least 0"))
}

#[inline(always)]
fn blocklength_at(blocklengths: &[i64], i: usize) -> Result<usize, TypeError> {
    check_blocklength(move || format!("array_of_blocklengths[{i}]"), blocklengths[i])
}
