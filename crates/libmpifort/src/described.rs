//! Array sections as datatypes, so that the library reads and writes them where they lie.

use crate::abi::MPI_DATATYPE_NULL;
use crate::section::{Runs, Section};
use crate::staging::Stage;

unsafe extern "C" {
    fn rankwire_fortran_describe(
        item: i32,
        count: i64,
        run_bytes: usize,
        steps: *const [isize; 2],
        dimensions: usize,
        repeats: bool,
        is_temporary: &mut bool,
    ) -> i32;
    safe fn rankwire_fortran_free_type(datatype: i32);
}

/// A buffer, count and datatype for C.
pub struct Described {
    pub address: *mut u8,
    pub count: i64,
    pub datatype: i32,
    is_temporary: bool,
}

impl Described {
    #[inline(always)]
    fn unchanged(address: *mut u8, count: i64, datatype: i32) -> Described {
        Described { address, count, datatype, is_temporary: false }
    }

    /// `None` if an item would straddle a gap, or the section has too few. If it `repeats`, the call takes `count`
    /// items for each rank, and those must all have one shape.
    #[inline(always)]
    pub fn new(section: Section, count: i64, datatype: i32, repeats: bool) -> Option<Described> {
        match section.runs() {
            Some(runs) if count > 0 => Described::with_gaps(&runs, count, datatype, repeats),
            _ => Some(Described::unchanged(section.first(), count, datatype)),
        }
    }

    /// The same, but a section that no datatype can describe is copied.
    #[inline(always)]
    pub unsafe fn or_staged(
        section: Section,
        count: i64,
        datatype: i32,
        repeats: bool,
        is_written: bool,
    ) -> (Described, Stage) {
        match Described::new(section, count, datatype, repeats) {
            Some(described) => (described, Stage::NONE),
            None => {
                // SAFETY: the contract.
                let mut stage = unsafe { Stage::new(section, is_written) };
                (Described::unchanged(stage.c(), count, datatype), stage)
            }
        }
    }

    fn with_gaps(runs: &Runs, count: i64, item: i32, repeats: bool) -> Option<Described> {
        let (Runs { first, run_bytes, steps }, mut is_temporary) = (runs, false);
        // SAFETY: there are that many steps.
        let datatype = unsafe {
            rankwire_fortran_describe(
                item,
                count,
                *run_bytes,
                steps.as_ptr(),
                steps.len(),
                repeats,
                &mut is_temporary,
            )
        };
        if datatype == item {
            return Some(Described::unchanged(*first, count, item));
        }
        (datatype != MPI_DATATYPE_NULL as i32).then(|| Described {
            address: *first,
            count: 1,
            datatype,
            is_temporary,
        })
    }
}

impl Drop for Described {
    /// The operation keeps what it needs of the type.
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_temporary {
            rankwire_fortran_free_type(self.datatype);
        }
    }
}
