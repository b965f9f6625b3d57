//! Groups.

use rankwire_mpi::group::Likeness;
use rankwire_mpi::{Class, Result};

use crate::objects::GROUPS;
use crate::roles::*;
use crate::{abi, process};

pub fn MPI_Group_size(group: Group, size: Out<Size>) -> Result {
    size.set(group.len())
}

pub fn MPI_Group_rank(group: Group, rank: Out<Size>) -> Result {
    rank.set_or_undefined(group.rank_of(process::runtime()?.me))
}

pub fn MPI_Group_translate_ranks(
    group1: Group,
    n: Size,
    ranks1: Array<Int>,
    group2: Group,
    ranks2: OutArray<Int>,
) -> Result {
    let find = group2.finder();
    let translate = |index| match ranks1.raw(index)? {
        rank if rank.value == i64::from(abi::MPI_PROC_NULL) => Ok(abi::MPI_PROC_NULL),
        rank => {
            let peer = group1.peer(rank_below(rank, group1.len(), Class::Rank)?);
            Ok(find(peer).map_or(abi::MPI_UNDEFINED, |rank| rank as i32))
        }
    };
    ranks2.write(n, (0..n).map(translate).collect::<Result<Vec<i32>>>()?)
}

pub fn MPI_Group_compare(group1: Group, group2: Group, result: Out<Int>) -> Result {
    result.set(match group1.compare(&group2) {
        Likeness::Identical => abi::MPI_IDENT,
        Likeness::Similar => abi::MPI_SIMILAR,
        Likeness::Unequal => abi::MPI_UNEQUAL,
    })
}

pub fn MPI_Group_union(group1: Group, group2: Group, newgroup: Out<Group>) -> Result {
    newgroup.create(group1.union(&group2))
}

pub fn MPI_Group_intersection(group1: Group, group2: Group, newgroup: Out<Group>) -> Result {
    newgroup.create(group1.intersection(&group2))
}

pub fn MPI_Group_difference(group1: Group, group2: Group, newgroup: Out<Group>) -> Result {
    newgroup.create(group1.difference(&group2))
}

pub fn MPI_Group_incl(group: Group, n: Size, ranks: Array<Int>, newgroup: Out<Group>) -> Result {
    newgroup.create(group.include(&ranks.read(n)?)?)
}

pub fn MPI_Group_excl(group: Group, n: Size, ranks: Array<Int>, newgroup: Out<Group>) -> Result {
    newgroup.create(group.exclude(&ranks.read(n)?)?)
}

pub fn MPI_Group_range_incl(group: Group, n: Size, ranges: Ranges, newgroup: Out<Group>) -> Result {
    newgroup.create(group.include(&group.expand_ranges(ranges.read(3 * n)?.as_chunks().0)?)?)
}

pub fn MPI_Group_range_excl(group: Group, n: Size, ranges: Ranges, newgroup: Out<Group>) -> Result {
    newgroup.create(group.exclude(&group.expand_ranges(ranges.read(3 * n)?.as_chunks().0)?)?)
}

/// `MPI_GROUP_EMPTY` may be freed, for any constructor may have returned it.
pub fn MPI_Group_free(group: InOut<Group>) -> Result {
    GROUPS.free(group.value.handle);
    group.give(abi::MPI_GROUP_NULL)
}
