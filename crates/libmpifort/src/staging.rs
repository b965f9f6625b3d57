//! Contiguous copies of array sections. Counts, datatypes and displacements then mean what the standard
//! says, whatever the call.

use std::slice;

use crate::abi::MPI_SUCCESS;
use crate::section::{Runs, Section};

/// Whoever makes one vouches that the section lasts as long as it does.
struct Copy {
    runs: Runs,
    /// Aligned for any type that a reduction may meet. The library writes it through a pointer.
    memory: Vec<u128>,
    /// What the section held when it was read. `None` if the call only reads.
    original: Option<Vec<u8>>,
}

impl Copy {
    fn bytes(&mut self) -> *mut u8 {
        self.memory.as_mut_ptr().cast()
    }

    fn read_section(&mut self) {
        let (copy, run) = (self.bytes(), self.runs.run_bytes);
        for (index, offset) in self.runs.offsets().enumerate() {
            // SAFETY: see the type. The copy has room for all runs.
            unsafe { copy.add(index * run).copy_from_nonoverlapping(self.runs.first.offset(offset), run) };
        }
        if let Some(original) = &mut self.original {
            original.clear();
            // SAFETY: no operation is using the copy yet.
            original.extend_from_slice(unsafe { slice::from_raw_parts(copy, self.runs.count() * run) });
        }
    }

    /// Only the bytes that changed: the others may be the program's, or another operation's, to write.
    fn write_section(&mut self) {
        let (copy, run) = (self.bytes(), self.runs.run_bytes);
        let Some(original) = &mut self.original else { return };
        // SAFETY: the operation is over.
        let copy = unsafe { slice::from_raw_parts(copy, original.len()) };
        for ((new, old), offset) in copy.chunks(run).zip(original.chunks_mut(run)).zip(self.runs.offsets()) {
            for (index, (&new, old)) in
                new.iter().zip(old).enumerate().filter(|(_, (new, old))| **new != **old)
            {
                // SAFETY: see the type.
                unsafe { self.runs.first.offset(offset).add(index).write(new) };
                *old = new;
            }
        }
    }
}

/// A buffer as C gets it.
pub struct Stage {
    address: *mut u8,
    copy: Option<Box<Copy>>,
}

impl Stage {
    #[inline(always)]
    pub unsafe fn new(section: Section, is_written: bool) -> Stage {
        match section.runs() {
            None => Stage { address: section.first(), copy: None },
            Some(runs) => Stage::copied(runs, is_written),
        }
    }

    fn copied(runs: Runs, is_written: bool) -> Stage {
        let memory = vec![0; (runs.count() * runs.run_bytes).div_ceil(size_of::<u128>())];
        let mut copy = Box::new(Copy { runs, memory, original: is_written.then(Vec::new) });
        copy.read_section();
        Stage { address: copy.bytes(), copy: Some(copy) }
    }

    pub fn c(&mut self) -> *mut u8 {
        self.address
    }
}

type Step = extern "C" fn(*mut Copy);

unsafe extern "C" {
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

/// Writes the copies back, or leaves that to the request if the call has made one. Returns the call's code.
#[inline(always)]
pub unsafe fn unstage<const N: usize>(stages: [Stage; N], request_or_null: *mut u8, mut code: i32) -> i32 {
    let has_request = !request_or_null.is_null() && code == MPI_SUCCESS;
    for mut copy in stages.into_iter().filter_map(|stage| stage.copy) {
        if has_request {
            // SAFETY: the call has stored a request there.
            code = code.max(unsafe {
                rankwire_fortran_stage(request_or_null, Box::into_raw(copy), start, finish, release)
            });
        } else {
            copy.write_section();
        }
    }
    code
}
