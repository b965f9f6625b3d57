//! Where in a window an access goes.

use std::ops::Range;

use rankwire_datatype::{Buffer, Datatype, Named};

use super::Shape;
use super::span::Span;
use crate::{Error, Result, error};

/// Items in a rank's part of a window.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub rank: usize,
    pub disp: isize,
    pub count: usize,
    pub datatype: &'a Datatype,
}

/// A target that lies within its rank's part, as far as the origin can know.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub target: Target<'a>,
    /// The displacement in bytes.
    pub offset: isize,
}

impl Place<'_> {
    /// The offsets from the lowest byte of data to the highest.
    pub fn reach(&self) -> Range<usize> {
        let (lowest, len) = self.target.datatype.span(self.target.count);
        let start = self.offset.wrapping_add(lowest) as usize;
        start..start.saturating_add(len)
    }

    /// The offset of the data, if that is one run.
    #[inline]
    pub fn run(&self) -> Option<isize> {
        let Target { count, datatype, .. } = self.target;
        if datatype.as_named().is_some_and(Named::is_dense) {
            return Some(self.offset);
        }
        let len = count * datatype.size();
        self.runs(0..len).next().filter(|&(_, first)| first == len).map(|(offset, _)| offset as isize)
    }

    /// The offset and length of each run of memory that holds these bytes of the packed items.
    pub fn runs(&self, bytes: Range<usize>) -> impl Iterator<Item = (usize, usize)> + use<> {
        let offset = self.offset;
        self.target.datatype.runs(bytes).map(move |(start, len)| (offset.wrapping_add(start) as usize, len))
    }
}

impl Target<'_> {
    #[inline(always)]
    pub(super) fn len(&self) -> Result<usize> {
        let Target { count, datatype, .. } = *self;
        let len = count.checked_mul(datatype.size()).filter(|&len| len <= isize::MAX as usize);
        len.ok_or_else(|| error!(Count, "target_count is {count}, which is more bytes than memory can hold"))
    }

    /// The displacement in bytes, if the items lie within a part of that shape.
    #[inline(always)]
    pub(super) fn offset_in(&self, shape: Shape) -> Option<isize> {
        let offset = self.disp.checked_mul(shape.unit as isize).filter(|&offset| offset >= 0)?;
        let (lowest, len) = self.datatype.span(self.count);
        (len <= shape.size.checked_sub(offset.checked_add(lowest)? as usize)?).then_some(offset)
    }

    #[cold]
    pub(super) fn outside(&self, Shape { size, unit }: Shape) -> Error {
        let Target { rank, disp, count, datatype } = *self;
        if disp < 0 {
            return error!(Disp, "target_disp is {disp}, but must not be negative");
        }
        let (lowest, len) = datatype.span(count);
        let first = disp as i128 * unit as i128 + lowest as i128;
        let last = first + len as i128 - 1;
        error!(
            RmaRange,
            "target_disp is {disp} and target_count is {count}, which reach bytes {first} to {last}, but the \
             window of rank {rank} has {size} bytes"
        )
    }

    /// The items in a part that this process has mapped.
    #[inline(always)]
    pub(super) fn items_in(&self, (span, unit): (Span, usize)) -> Result<Buffer> {
        let offset = self.disp.checked_mul(unit as isize).filter(|&offset| offset >= 0);
        let items = offset.and_then(|offset| span.items(offset, self.count, self.datatype));
        items.ok_or_else(|| self.outside(Shape { size: span.len(), unit }))
    }
}
