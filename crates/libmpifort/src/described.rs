//! Array sections as datatypes, for the calls whose access some later call ends.

use crate::entry_points::c;
use crate::place;
use crate::section::{Runs, Section};

/// A buffer, count and datatype for C.
pub struct Described {
    pub address: *mut u8,
    pub count: i64,
    pub datatype: i32,
    is_ours: bool,
}

impl Described {
    /// `None` if an item would straddle a gap, or the section has too few.
    #[inline(always)]
    pub fn new(section: Section, count: i64, datatype: i32) -> Option<Described> {
        match section.runs() {
            Some(runs) if count > 0 => Described::with_gaps(&runs, count, datatype),
            _ => Some(Described { address: section.first(), count, datatype, is_ours: false }),
        }
    }

    fn with_gaps(runs: &Runs, count: i64, item: i32) -> Option<Described> {
        let (mut lower, mut extent, mut data_start, mut data_bytes) = (0i64, 0i64, 0i64, 0i64);
        // SAFETY: each result has its place. An error leaves an extent of 0.
        unsafe {
            c::PMPI_Type_get_extent(item, place(&mut lower), place(&mut extent));
            c::PMPI_Type_get_true_extent(item, place(&mut data_start), place(&mut data_bytes));
        }
        let run_bytes = runs.run_bytes as i64;
        if extent <= 0 || run_bytes % extent != 0 || data_start < 0 || data_start + data_bytes > extent {
            return None;
        }
        let per_run = run_bytes / extent;
        let mut lengths: Vec<i64> = (0..count)
            .step_by(per_run as usize)
            .take(runs.count())
            .map(|done| per_run.min(count - done))
            .collect();
        if lengths.iter().sum::<i64>() < count {
            return None;
        }
        let mut offsets: Vec<isize> = runs.offsets().take(lengths.len()).collect();
        let (blocks, mut datatype) = (lengths.len() as i64, 0);
        // SAFETY: both arrays have that many entries.
        unsafe {
            let (lengths, offsets) = (place(&mut lengths[..]), place(&mut offsets[..]));
            c::PMPI_Type_create_hindexed_c(blocks, lengths, offsets, item, place(&mut datatype));
            c::PMPI_Type_commit(place(&mut datatype));
        }
        Some(Described { address: runs.first, count: 1, datatype, is_ours: true })
    }
}

impl Drop for Described {
    fn drop(&mut self) {
        if self.is_ours {
            // SAFETY: it is a handle. The operation keeps what it needs of the type.
            unsafe { c::PMPI_Type_free(place(&mut self.datatype)) };
        }
    }
}
