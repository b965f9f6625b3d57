//! Datatypes, and what can be asked of one.

mod arrays;
mod blocks;
mod bounds;
mod layout;
mod runs;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

pub use arrays::{Distribution, Order};
pub(crate) use layout::{Conversion, Layout, OnDevice};

use crate::signature::Signature;
use crate::{Named, Strip, TypeError};
use layout::TypeMap;
use runs::Runs;

/// A predefined or derived datatype. It is immutable, and cheap to clone.
#[derive(Clone)]
pub struct Datatype(Kind);

#[derive(Clone)]
enum Kind {
    Named(Named),
    Derived(Arc<Layout>),
}

impl Datatype {
    /// A predefined datatype.
    #[inline]
    pub const fn named(named: Named) -> Datatype {
        Datatype(Kind::Named(named))
    }

    fn derived(map: TypeMap) -> Result<Datatype, TypeError> {
        Ok(Datatype(Kind::Derived(Layout::new(map)?)))
    }

    #[inline]
    pub(crate) fn layout(&self) -> &Arc<Layout> {
        match &self.0 {
            Kind::Named(named) => Layout::named(*named),
            Kind::Derived(layout) => layout,
        }
    }

    pub(crate) fn signature(&self) -> &Signature {
        &self.layout().map.signature
    }

    /// The predefined type that this is. Any constructor's result is `None`.
    #[inline]
    pub const fn as_named(&self) -> Option<Named> {
        match self.0 {
            Kind::Named(named) => Some(named),
            Kind::Derived(_) => None,
        }
    }

    /// The bytes of data in one item. At most `isize::MAX`.
    #[inline]
    pub fn size(&self) -> usize {
        match &self.0 {
            Kind::Named(named) => named.size(),
            Kind::Derived(layout) => layout.size(),
        }
    }

    /// The lower bound.
    pub fn lb(&self) -> isize {
        self.layout().extents.lb
    }

    /// The upper bound.
    pub fn ub(&self) -> isize {
        self.lb() + self.extent()
    }

    /// The distance between the items of an array, which may be negative.
    #[inline]
    pub fn extent(&self) -> isize {
        match &self.0 {
            Kind::Named(named) => named.extent() as isize,
            Kind::Derived(layout) => layout.extents.extent,
        }
    }

    /// The offset of the lowest byte of data.
    pub fn true_lb(&self) -> isize {
        self.layout().extents.true_lb
    }

    /// The distance from the lowest byte of data to just past the highest.
    pub fn true_extent(&self) -> isize {
        self.layout().extents.true_extent
    }

    /// The one predefined type that all the data is made of, a pair counting as one.
    /// `None` if there are several, or if there is no data.
    #[inline]
    pub fn element(&self) -> Option<Named> {
        match &self.0 {
            Kind::Named(named) => (named.size() > 0).then_some(*named),
            Kind::Derived(layout) => layout.map.signature.element(),
        }
    }

    /// The basic elements in the first `bytes` packed bytes of an array, a pair counting as two.
    /// `None` if the bytes end inside an element.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.signature().elements_in(bytes)
    }

    /// The packed bytes that hold the first `elements` basic elements of an array. Saturates.
    pub fn bytes_of_elements(&self, elements: usize) -> usize {
        self.signature().bytes_of_elements(elements)
    }

    /// Visits, in order, each run of like basic elements in one item. Pairs are taken apart.
    pub fn try_for_each_element<E>(&self, visit: impl FnMut(Named, usize) -> Result<(), E>) -> Result<(), E> {
        let periods = self.size().checked_div(self.signature().period().bytes);
        self.signature().try_for_each_run(periods.unwrap_or(0), visit)
    }

    /// The offset and length of each run of memory that holds these bytes of an endless array's packed
    /// stream, in the stream's order. Runs that touch are joined. A type without data has none.
    pub fn runs(&self, bytes: Range<usize>) -> impl Iterator<Item = (isize, usize)> + Send + use<> {
        Runs::new(self.layout().clone(), bytes)
    }

    /// Visits the memory that holds these bytes of an endless array's packed stream, in the stream's order.
    /// Offsets are from the array's origin. No strip is empty, and runs that touch may not be joined.
    pub fn for_each_strip(&self, bytes: Range<usize>, visit: impl FnMut(Strip)) {
        self.layout().for_each_strip(bytes, visit)
    }

    /// The lowest offset and the length of the memory that `count` items touch. Both saturate.
    pub fn span(&self, count: usize) -> (isize, usize) {
        if count == 0 || self.size() == 0 {
            return (0, 0);
        }
        let extents = &self.layout().extents;
        let reach = (count - 1).saturating_mul(extents.extent.unsigned_abs());
        let below = if extents.extent < 0 { reach } else { 0 };
        (extents.true_lb.saturating_sub_unsigned(below), reach.saturating_add(extents.true_extent as usize))
    }
}

impl From<Named> for Datatype {
    #[inline]
    fn from(named: Named) -> Datatype {
        Datatype::named(named)
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Named(named) => f.write_str(named.name()),
            Kind::Derived(_) => f
                .debug_struct("Datatype")
                .field("size", &self.size())
                .field("lb", &self.lb())
                .field("extent", &self.extent())
                .finish_non_exhaustive(),
        }
    }
}
