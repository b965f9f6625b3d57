//! Types that are known only at run time.

use std::fmt;

use rankwire_datatype::{Datatype as Core, TypeError};

use crate::data::datatype;
use crate::error::{error, narrow};
use crate::{Data, Result};

/// What a [`View`](crate::View) holds: any [`Data`], or [`Dynamic`].
pub trait Item: sealed::Item + 'static {}

impl<T: sealed::Item + 'static> Item for T {}

mod sealed {
    pub trait Item {}

    impl<T: crate::Data> Item for T {}
    impl Item for super::Dynamic {}
}

/// Stands for the items of a view whose [`Datatype`] is known only at run time.
#[derive(Clone, Copy, Debug)]
pub enum Dynamic {}

/// Where the numbers of an item lie in memory. Offsets, strides and extents are in bytes.
///
/// ```
/// use rankwire::{Datatype, View};
///
/// # rankwire::launch(1, |world| {
/// // Records of 8 bytes, of which two fields are sent.
/// let fields = Datatype::structure(&[(0, 1, &Datatype::of::<u8>()), (4, 2, &Datatype::of::<u16>())])?;
/// let records = [7u8; 24];
/// world.send_view(View::dynamic(&records, 3, &fields.resized(0, 8)?), 0, 0)?;
/// assert_eq!(world.probe::<u8>(0, 0)?.count, 15);
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct Datatype(pub(crate) Core);

fn made(core: Result<Core, TypeError>) -> Result<Datatype> {
    core.map(Datatype).map_err(|cause| error!(Arg, "the datatype cannot be made: {cause}"))
}

impl Datatype {
    /// That of a `T`.
    pub fn of<T: Data>() -> Datatype {
        Datatype(datatype::<T>())
    }

    /// Fields of any types, which travel in this order. Each has an offset, a number of items and their type.
    pub fn structure(fields: &[(isize, usize, &Datatype)]) -> Result<Datatype> {
        let counts = fields.iter().map(|field| narrow("a count", field.1)).collect::<Result<Vec<_>>>()?;
        let (offsets, types): (Vec<_>, Vec<_>) = fields.iter().map(|it| (it.0, it.2.0.clone())).unzip();
        made(Core::structure(&counts, &offsets, &types))
    }

    /// That many of these in a row.
    pub fn repeated(&self, count: usize) -> Result<Datatype> {
        made(Core::contiguous(narrow("count", count)?, &self.0))
    }

    /// That many `blocks` of `block_len` of these, which start `stride` bytes apart.
    pub fn strided(&self, blocks: usize, block_len: usize, stride: isize) -> Result<Datatype> {
        made(Core::hvector(narrow("blocks", blocks)?, narrow("block_len", block_len)?, stride, &self.0))
    }

    /// The same numbers, in an item that starts at the offset `lower_bound` and has that [`extent`](Self::extent).
    pub fn resized(&self, lower_bound: isize, extent: isize) -> Result<Datatype> {
        made(Core::resized(&self.0, lower_bound, extent))
    }

    /// The bytes of an item in a message.
    pub fn size(&self) -> usize {
        self.0.size()
    }

    /// The distance from one item in memory to the next.
    pub fn extent(&self) -> isize {
        self.0.extent()
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
