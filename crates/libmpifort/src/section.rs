//! The buffers of `mpi_f08`, which come as gfortran's own array descriptors. Their layout dates from gfortran 8.

use std::ffi::{CStr, c_char};
use std::slice;

use crate::sentinels;

#[repr(C)]
struct Descriptor {
    first: *mut u8,
    offset: isize,
    element_bytes: usize,
    version: i32,
    rank: u8,
    element_type: u8,
    attributes: u16,
    /// The unit of the strides, in bytes.
    span: isize,
}

/// The descriptor is followed by as many as its rank.
#[repr(C)]
struct Dimension {
    stride: isize,
    lower: isize,
    upper: isize,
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

    pub fn element_bytes(self) -> usize {
        self.descriptor.element_bytes
    }

    /// Its address, unless it has gaps.
    #[inline(always)]
    pub fn contiguous(self) -> Option<*mut u8> {
        self.runs().is_none().then(|| self.first())
    }

    /// `None` if it has no gaps.
    #[inline(always)]
    pub fn runs(self) -> Option<Runs> {
        let step = |dimension: &Dimension| dimension.stride.wrapping_mul(self.descriptor.span);
        // The last dimension of an array of assumed size has a negative extent.
        let extent = |dimension: &Dimension| (dimension.upper - dimension.lower + 1).max(0) as usize;
        let mut run_bytes = self.element_bytes();
        for (index, dimension) in self.dimensions.iter().enumerate() {
            if extent(dimension) > 1 && step(dimension) != run_bytes as isize && run_bytes > 0 {
                let steps: Vec<_> =
                    self.dimensions[index..].iter().map(|each| (extent(each), step(each))).collect();
                let runs = Runs { first: self.descriptor.first, run_bytes, steps };
                return Some(runs).filter(|runs| runs.count() > 0);
            }
            run_bytes *= extent(dimension);
        }
        None
    }
}

/// A section with gaps, as stretches of one length.
pub struct Runs {
    pub first: *mut u8,
    pub run_bytes: usize,
    /// For each dimension that is not within a run, how many steps it has, and of how many bytes.
    steps: Vec<(usize, isize)>,
}

impl Runs {
    pub fn count(&self) -> usize {
        self.steps.iter().map(|(extent, _)| extent).product()
    }

    /// Where each begins, from the first, in the order of the array's elements.
    pub fn offsets(&self) -> impl Iterator<Item = isize> {
        let (extent, step) = self.steps[0];
        (0..self.count() / extent).flat_map(move |line| {
            let (mut rest, mut start) = (line, 0);
            for &(extent, step) in &self.steps[1..] {
                start += (rest % extent) as isize * step;
                rest /= extent;
            }
            (0..extent as isize).map(move |index| start + index * step)
        })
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
