//! The standard's rules for the lower and upper bounds of a type map.

use crate::Named;
use crate::error::{TypeError, narrow};

/// All that the bounds of a type map, and of any map built from it, depend on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    data_start: Option<isize>,
    data_end: Option<isize>,
    lb_marker: Option<isize>,
    ub_marker: Option<isize>,
    /// A power of two.
    alignment: usize,
}

impl Bounds {
    pub const EMPTY: Bounds =
        Bounds { data_start: None, data_end: None, lb_marker: None, ub_marker: None, alignment: 1 };

    /// The bounds of a predefined type whose data ends at `end`.
    pub fn named(named: Named, end: usize) -> Bounds {
        match named {
            Named::Lb => Bounds { lb_marker: Some(0), ..Bounds::EMPTY },
            Named::Ub => Bounds { ub_marker: Some(0), ..Bounds::EMPTY },
            _ => Bounds {
                data_start: Some(0),
                data_end: Some(end as isize),
                alignment: named.alignment(),
                ..Bounds::EMPTY
            },
        }
    }

    #[inline]
    pub fn set_markers(&mut self, lb: isize, ub: isize) {
        (self.lb_marker, self.ub_marker) = (Some(lb), Some(ub));
    }

    #[inline]
    pub fn remove_markers(&mut self) {
        (self.lb_marker, self.ub_marker) = (None, None);
    }

    /// Makes them the bounds of copies whose lowest and highest origins are these.
    #[inline(always)]
    pub fn spread(&mut self, lowest: i128, highest: i128) -> Result<(), TypeError> {
        let shift = |bound: &mut Option<isize>, by: i128| match bound {
            Some(at) => narrow(*at as i128 + by).map(|shifted| *at = shifted),
            None => Ok(()),
        };
        shift(&mut self.data_start, lowest)?;
        shift(&mut self.data_end, highest)?;
        shift(&mut self.lb_marker, lowest)?;
        shift(&mut self.ub_marker, highest)
    }

    #[inline]
    pub fn union(self, other: Bounds) -> Bounds {
        let lowest = |a: Option<isize>, b: Option<isize>| a.into_iter().chain(b).min();
        Bounds {
            data_start: lowest(self.data_start, other.data_start),
            data_end: self.data_end.max(other.data_end),
            lb_marker: lowest(self.lb_marker, other.lb_marker),
            ub_marker: self.ub_marker.max(other.ub_marker),
            alignment: self.alignment.max(other.alignment),
        }
    }

    /// Markers outrank data. Without an upper marker the extent is padded to the strictest alignment.
    #[inline(always)]
    pub fn extents(&self) -> Result<Extents, TypeError> {
        let true_lb = self.data_start.unwrap_or(0);
        let true_ub = self.data_end.unwrap_or(0) as i128;
        let lb = self.lb_marker.unwrap_or(true_lb);
        let ub = match self.ub_marker {
            Some(marker) => marker,
            None => narrow(true_ub + ((lb as i128 - true_ub) & (self.alignment as i128 - 1)))?,
        };
        Ok(Extents {
            lb,
            extent: narrow(ub as i128 - lb as i128)?,
            true_lb,
            true_extent: narrow(true_ub - true_lb as i128)?,
        })
    }
}

/// The bounds as a user sees them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extents {
    pub lb: isize,
    pub extent: isize,
    pub true_lb: isize,
    pub true_extent: isize,
}
