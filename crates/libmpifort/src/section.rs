//! The buffers of `mpi_f08`, which come as gfortran's own array descriptors. Their layout dates from gfortran 8.
//! Those of flang are translated first.

use std::ffi::{CStr, c_char};
use std::slice;

use crate::sentinels;

// The codes of the elements' types.
pub const INTEGER: u8 = 1;
const LOGICAL: u8 = 2;
const REAL: u8 = 3;
pub const COMPLEX: u8 = 4;
pub const DERIVED: u8 = 5;

#[repr(C)]
pub struct Descriptor {
    pub first: *mut u8,
    pub offset: isize,
    pub element_bytes: usize,
    pub version: i32,
    pub rank: u8,
    pub element_type: u8,
    pub attributes: u16,
    /// The unit of the strides, in bytes.
    pub span: isize,
}

/// The descriptor is followed by as many as its rank.
#[repr(C)]
pub struct Dimension {
    pub stride: isize,
    pub lower: isize,
    pub upper: isize,
}

/// A buffer, for as long as the call lasts.
#[derive(Clone, Copy)]
pub struct Section<'a> {
    descriptor: &'a Descriptor,
    dimensions: &'a [Dimension],
}

impl Section<'_> {
    #[inline(always)]
    pub unsafe fn at(descriptor: *mut u8) -> Self {
        let start = descriptor.cast::<Descriptor>();
        // SAFETY: the contract.
        unsafe {
            Section {
                descriptor: &*start,
                dimensions: slice::from_raw_parts(start.add(1).cast(), (*start).rank.into()),
            }
        }
    }

    #[inline(always)]
    pub fn first(self) -> *mut u8 {
        sentinels::buffer(self.descriptor.first)
    }

    #[inline(always)]
    pub fn element_bytes(self) -> usize {
        self.descriptor.element_bytes
    }

    /// Its address, unless it has gaps.
    #[inline(always)]
    pub fn contiguous(self) -> Option<*mut u8> {
        self.runs().is_none().then(|| self.first())
    }

    /// The size of the numbers that its elements consist of, or 1 if they are of another type.
    pub fn number_bytes(self) -> usize {
        match self.descriptor.element_type {
            INTEGER | LOGICAL | REAL => self.element_bytes(),
            COMPLEX => self.element_bytes() / 2,
            _ => 1,
        }
    }

    /// `None` if it has no gaps.
    #[inline(always)]
    pub fn runs(self) -> Option<Runs> {
        let mut run_bytes = self.element_bytes();
        for (index, dimension) in self.dimensions.iter().enumerate() {
            let [extent, step] = self.step(dimension);
            if extent > 1 && step != run_bytes as isize && run_bytes > 0 {
                return self.runs_from(index, run_bytes);
            }
            run_bytes *= extent as usize;
        }
        None
    }

    /// `first` is the first dimension that is not within a run.
    fn runs_from(self, first: usize, run_bytes: usize) -> Option<Runs> {
        let mut steps = Vec::with_capacity(self.dimensions.len());
        for dimension in &self.dimensions[first..] {
            match self.step(dimension) {
                [0, _] => return None,
                [1, _] => {}
                step => steps.push(step),
            }
        }
        Some(Runs { first: self.descriptor.first, run_bytes, steps })
    }

    #[inline(always)]
    fn step(self, dimension: &Dimension) -> [isize; 2] {
        // The last dimension of an array of assumed size has a negative extent.
        [(dimension.upper - dimension.lower + 1).max(0), dimension.stride.wrapping_mul(self.descriptor.span)]
    }
}

/// A section with gaps, as stretches of one length.
pub struct Runs {
    pub first: *mut u8,
    pub run_bytes: usize,
    /// For each dimension that is not within a run, how many steps it has, at least two, and of how many bytes.
    pub steps: Vec<[isize; 2]>,
}

impl Runs {
    pub fn bytes(&self) -> usize {
        self.steps.iter().map(|[extent, _]| extent).product::<isize>() as usize * self.run_bytes
    }

    /// Visits each `T` in the order of the array's elements, with its number. A run consists of whole ones.
    #[inline(always)]
    pub fn for_each<T>(&self, mut visit: impl FnMut(usize, *mut T)) {
        let ([runs, step], per_run) = (self.steps[0], self.run_bytes / size_of::<T>());
        let (mut line, mut number, all) = (0, 0, self.bytes() / size_of::<T>());
        // This crate is optimised for size, which leaves the calls of iterators in place.
        while number < all {
            let (mut run, line_end) = (self.line_start(line), number + runs as usize * per_run);
            while number < line_end {
                let (mut place, run_end) = (run.cast::<T>(), number + per_run);
                while number < run_end {
                    visit(number, place);
                    (place, number) = (place.wrapping_add(1), number + 1);
                }
                run = run.wrapping_offset(step);
            }
            line += 1;
        }
    }

    /// Where that line of runs along the first dimension begins.
    fn line_start(&self, mut line: isize) -> *mut u8 {
        let mut start = self.first;
        for &[extent, step] in &self.steps[1..] {
            (start, line) = (start.wrapping_offset(line % extent * step), line / extent);
        }
        start
    }
}

unsafe extern "C" {
    fn rankwire_fortran_refuse_section(call: *const c_char, buffer: *const c_char, owner: u32) -> i32;
}

/// Raises the error of a call that cannot take this section.
#[cold]
pub fn refuse_section(call: &'static CStr, buffer: &'static CStr, owner: u32) -> i32 {
    // SAFETY: both are strings.
    unsafe { rankwire_fortran_refuse_section(call.as_ptr(), buffer.as_ptr(), owner) }
}
