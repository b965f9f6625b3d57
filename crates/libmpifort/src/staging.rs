//! Contiguous copies of array sections, where no datatype will do. Counts, datatypes and displacements then mean
//! what the standard says, whatever the call.

use std::ptr;

use crate::abi::MPI_SUCCESS;
use crate::section::{Runs, Section};

/// Whoever makes one vouches that the section lasts as long as it does.
struct Copy {
    runs: Runs,
    number_bytes: usize,
    /// Aligned for any type that a reduction may meet. The library writes it through a pointer.
    memory: Vec<u128>,
    /// What the section held when it was read. `None` if the call only reads.
    original: Option<Vec<u128>>,
    is_on_device: bool,
}

impl Copy {
    fn bytes(&mut self) -> *mut u8 {
        self.memory.as_mut_ptr().cast()
    }

    /// Has the library read the section, or write those ranges of it. Returns false if it is in host memory.
    fn copy_on_device(&mut self, changed: Option<&[[usize; 2]]>) -> bool {
        let (copy, Runs { first, run_bytes, steps }) = (self.bytes(), &self.runs);
        let (ranges, len) = changed.map_or((ptr::null(), 0), |ranges| (ranges.as_ptr(), ranges.len()));
        // SAFETY: see the type. The copy has room for all runs.
        unsafe {
            rankwire_fortran_copy_on_device(
                *first,
                *run_bytes,
                steps.as_ptr(),
                steps.len(),
                copy,
                ranges,
                len,
            )
        }
    }

    fn read_section(&mut self) {
        self.is_on_device = self.copy_on_device(None);
        match self.runs.run_bytes.trailing_zeros() {
            _ if self.is_on_device => {}
            0 | 1 => self.read_as::<u8>(),
            2 => self.read_as::<u32>(),
            _ => self.read_as::<u64>(),
        }
        if let Some(original) = &mut self.original {
            original.clone_from(&self.memory);
        }
    }

    fn read_as<T>(&mut self) {
        let copy = self.bytes().cast::<T>();
        // SAFETY: see the type. The copy has room for all runs, and no operation is using it yet.
        self.runs.for_each::<T>(|number, place| unsafe { copy.add(number).write(place.read_unaligned()) });
    }

    /// Only the numbers that changed: the others may be the program's, or another operation's, to write.
    fn write_section(&mut self) {
        match self.number_bytes.trailing_zeros() {
            0 | 1 => self.write_as::<u8>(),
            2 => self.write_as::<u32>(),
            _ => self.write_as::<u64>(),
        }
    }

    fn write_as<T: PartialEq + std::marker::Copy>(&mut self) {
        let copy = self.bytes().cast::<T>();
        let Some(original) = &mut self.original else { return };
        let original = original.as_mut_ptr().cast::<T>();
        // SAFETY: both copies have room for all runs, and the operation is over.
        let changed = |number: usize| unsafe {
            let new = copy.add(number).read();
            (original.add(number).replace(new) != new).then_some(new)
        };
        if !self.is_on_device {
            return self.runs.for_each::<T>(|number, place| {
                if let Some(new) = changed(number) {
                    // SAFETY: see the type.
                    unsafe { place.write_unaligned(new) }
                }
            });
        }
        let (size, mut ranges) = (size_of::<T>(), Vec::<[usize; 2]>::new());
        for start in (0..self.runs.bytes()).step_by(size).filter(|start| changed(start / size).is_some()) {
            match ranges.last_mut() {
                Some([_, end]) if *end == start => *end += size,
                _ => ranges.push([start, start + size]),
            }
        }
        self.copy_on_device(Some(&ranges));
    }
}

/// A buffer as C gets it.
pub struct Stage {
    address: *mut u8,
    copy: Option<Box<Copy>>,
}

impl Stage {
    /// For a buffer that needs no copy, and has its address from elsewhere.
    pub const NONE: Stage = Stage { address: ptr::null_mut(), copy: None };

    #[inline(always)]
    pub unsafe fn new(section: Section, is_written: bool) -> Stage {
        match section.runs() {
            None => Stage { address: section.first(), copy: None },
            Some(runs) => Stage::copied(runs, section.number_bytes(), is_written),
        }
    }

    fn copied(runs: Runs, number_bytes: usize, is_written: bool) -> Stage {
        let memory = vec![0; runs.bytes().div_ceil(size_of::<u128>())];
        let mut copy = Box::new(Copy {
            runs,
            number_bytes,
            memory,
            original: is_written.then(Vec::new),
            is_on_device: false,
        });
        copy.read_section();
        Stage { address: copy.bytes(), copy: Some(copy) }
    }

    pub fn c(&mut self) -> *mut u8 {
        self.address
    }
}

type Step = extern "C" fn(*mut Copy);

unsafe extern "C" {
    fn rankwire_fortran_copy_on_device(
        first: *mut u8,
        run_bytes: usize,
        steps: *const [isize; 2],
        dimensions: usize,
        copy: *mut u8,
        changed: *const [usize; 2],
        changes: usize,
    ) -> bool;

    #[allow(improper_ctypes, reason = "the library only passes the pointer back")]
    fn rankwire_fortran_stage(
        request: *mut u8,
        copy: *mut Copy,
        start: Step,
        finish: Step,
        release: Step,
    ) -> i32;
}

// SAFETY, for the three: the library passes the pointer that it was given, in one thread at a time,
// and `release` comes last.
extern "C" fn start(copy: *mut Copy) {
    // SAFETY: see above.
    unsafe { (*copy).read_section() }
}

extern "C" fn finish(copy: *mut Copy) {
    // SAFETY: see above.
    unsafe { (*copy).write_section() }
}

extern "C" fn release(copy: *mut Copy) {
    // SAFETY: see above.
    drop(unsafe { Box::from_raw(copy) });
}

/// Writes the copy back, or leaves that to the request if the call has made one. Returns the code of any new error.
#[inline(always)]
pub unsafe fn unstage(stage: Stage, request_or_null: *mut u8, code: i32) -> i32 {
    let Some(mut copy) = stage.copy else { return MPI_SUCCESS };
    if request_or_null.is_null() || code != MPI_SUCCESS {
        copy.write_section();
        return MPI_SUCCESS;
    }
    // SAFETY: the call has stored a request there.
    unsafe { rankwire_fortran_stage(request_or_null, Box::into_raw(copy), start, finish, release) }
}
