//! Roles that are numbers.

pub use rankwire_mpi::coll::Root;
pub use rankwire_mpi::p2p::Source;
use rankwire_mpi::p2p::{ANY_TAG, Destination};
use rankwire_mpi::{Class, Error, Result};

use super::{Arg, Comm};
use crate::abi;

/// Whether this is the large-count form of the call. It is no parameter in C.
pub type Form = bool;
pub type Int = i32;
pub type Flag = bool;
/// An `int` that is not negative.
pub type Size = usize;
/// The same, but a negative one is an error of the class `MPI_ERR_COUNT`.
pub type Length = usize;
pub type Count = usize;
/// A count that the callee checks.
pub type RawCount = i64;
/// `int`, or `MPI_Aint` in the large-count form.
pub type Displacement = isize;
/// `MPI_Aint`, or `MPI_Count` in the large-count form.
pub type Extent = isize;
pub type Aint = isize;
pub type Offset = i64;
/// A count that is `MPI_Count` in every form.
pub type BigCount = usize;
pub type Tag = i32;
pub type RecvTag = i32;
pub type Dest = Destination;
/// A rank in the local group.
pub type Rank = usize;

#[inline(always)]
pub fn form(is_large: bool) -> Result<Form> {
    Ok(is_large)
}

#[inline(always)]
pub fn int(number: Arg) -> Result<Int> {
    Ok(number.value as i32)
}

#[inline(always)]
pub fn flag(flag: Arg) -> Result<Flag> {
    Ok(flag.value != 0)
}

#[inline(always)]
pub fn raw_count(count: Arg) -> Result<RawCount> {
    Ok(count.value)
}

pub use raw_count as offset;

#[inline(always)]
pub fn aint(address: Arg) -> Result<Aint> {
    Ok(address.value as isize)
}

pub use {aint as displacement, aint as extent};

#[inline(always)]
pub fn not_negative(number: Arg, class: Class) -> Result<usize> {
    #[cold]
    #[inline(never)]
    fn negative(value: i64, name: &str, class: Class) -> Error {
        class.error(format_args!("{name} is {value}, but must not be negative"))
    }
    usize::try_from(number.value).map_err(|_| negative(number.value, number.name, class))
}

#[inline(always)]
pub fn size(size: Arg) -> Result<Size> {
    not_negative(size, Class::Arg)
}

#[inline(always)]
pub fn count(count: Arg) -> Result<Count> {
    not_negative(count, Class::Count)
}

pub use {count as big_count, count as length};

#[inline(always)]
pub fn tag(tag: Arg) -> Result<Tag> {
    Ok(not_negative(tag, Class::Tag)? as i32)
}

#[inline(always)]
pub fn recv_tag(given: Arg) -> Result<RecvTag> {
    if given.value as i32 == abi::MPI_ANY_TAG { Ok(ANY_TAG) } else { tag(given) }
}

#[inline(always)]
pub fn rank_below(rank: Arg, size: usize, class: Class) -> Result<usize> {
    #[cold]
    #[inline(never)]
    fn outside(value: i64, name: &str, size: usize, class: Class) -> Error {
        class.error(format_args!("{name} is {value}, but the ranks are 0 to {}", size as i64 - 1))
    }
    if (rank.value as usize) < size {
        Ok(rank.value as usize)
    } else {
        Err(outside(rank.value, rank.name, size, class))
    }
}

#[inline(always)]
pub fn rank(rank: Arg, comm: &Comm) -> Result<Rank> {
    rank_below(rank, comm.size(), Class::Rank)
}

#[inline(always)]
pub fn dest(rank: Arg, comm: &Comm) -> Result<Dest> {
    match rank.value as i32 {
        abi::MPI_PROC_NULL => Ok(None),
        _ => rank_below(rank, comm.peers().len(), Class::Rank).map(Some),
    }
}

#[inline(always)]
pub fn source(rank: Arg, comm: &Comm) -> Result<Source> {
    match rank.value as i32 {
        abi::MPI_PROC_NULL => Ok(Source::Nobody),
        abi::MPI_ANY_SOURCE => Ok(Source::Any),
        _ => rank_below(rank, comm.peers().len(), Class::Rank).map(Source::Rank),
    }
}

#[inline(always)]
pub fn root(rank: Arg, comm: &Comm) -> Result<Root> {
    match rank.value as i32 {
        abi::MPI_ROOT if comm.is_inter() => Ok(Root::Here),
        abi::MPI_PROC_NULL if comm.is_inter() => Ok(Root::Beside),
        _ => rank_below(rank, comm.peers().len(), Class::Root).map(Root::Rank),
    }
}

/// A root in the local group.
pub type RootRank = usize;

pub fn root_rank(rank: Arg, comm: &Comm) -> Result<RootRank> {
    rank_below(rank, comm.size(), Class::Root)
}
