//! A contiguous copy of one of Fortran's array sections.

use std::sync::Mutex;

use crate::table::lock;

pub type Step = extern "C" fn(usize);

/// The copy, and libmpifort's functions for it.
pub struct SectionCopy {
    pub copy: Mutex<usize>,
    pub read_section: Step,
    pub write_section: Step,
    pub release: Step,
}

impl SectionCopy {
    pub fn refresh(&self) {
        (self.read_section)(*lock(&self.copy));
    }

    pub fn write_back(&self) {
        (self.write_section)(*lock(&self.copy));
    }
}

impl Drop for SectionCopy {
    fn drop(&mut self) {
        (self.release)(*lock(&self.copy));
    }
}
