//! The buffers that messages pass through, and what the provider must be able to reach while it has one.

use std::io;
use std::iter::repeat_n;
use std::ptr::slice_from_raw_parts_mut;

use libc::iovec;

use super::abi::*;
use rankwire_sys::region::Region;

/// A message may have a tail, which is sent from the program's memory.
const MOST_RUNS: usize = 2;

const LINE: usize = 64;

/// The arguments of one operation. A provider may use them until the operation completes.
#[repr(C)]
struct Operation {
    /// The provider's scratch space.
    context: fi_context2,
    runs: [iovec; MOST_RUNS],
    locals: [Any; MOST_RUNS],
    target: fi_rma_iov,
}

/// Where the fields of a descriptor's operation are.
pub struct Arguments {
    /// What its completion will carry.
    pub context: Any,
    pub runs: *mut iovec,
    pub locals: *mut Any,
    pub target: *mut fi_rma_iov,
}

/// A message in a receive descriptor, which takes no other until this is given back.
#[must_use]
pub struct Arrival {
    pub(super) descriptor: usize,
    pub(super) bytes: *mut [u8],
}

/// Numbered descriptors, each an operation and a buffer, at addresses that never change.
pub struct Descriptors {
    operations: Region,
    buffers: Region,
    /// Where each buffer starts, and where the last one ends.
    bounds: Vec<usize>,
}

impl Descriptors {
    /// Each kind is a number of descriptors and their size. Only the pages that are touched cost memory.
    pub fn new(kinds: &[(usize, usize)]) -> io::Result<Descriptors> {
        let (mut bounds, mut end) = (vec![0], 0);
        for size in kinds.iter().flat_map(|&(count, size)| repeat_n(size, count)) {
            // An odd number of lines spreads the buffers' starts over the sets of a cache.
            end += (size.div_ceil(LINE) | 1) * LINE;
            bounds.push(end);
        }
        let operations = Region::private((bounds.len() - 1) * size_of::<Operation>(), 1)?;
        Ok(Descriptors { operations, buffers: Region::private(end, 1)?, bounds })
    }

    fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn all_buffers(&self) -> *mut [u8] {
        self.buffers.bytes()
    }

    pub fn part_of_buffer(&self, descriptor: usize, start: usize, len: usize) -> *mut [u8] {
        let start = self.bounds[descriptor] + start;
        assert!(start + len <= self.bounds[descriptor + 1]);
        let buffers = self.all_buffers().cast::<u8>();
        slice_from_raw_parts_mut(buffers.wrapping_add(start), len)
    }

    pub fn has_buffer(&self, arrival: &Arrival) -> bool {
        arrival.bytes.addr().wrapping_sub(self.all_buffers().addr()) < self.all_buffers().len()
    }

    /// Fills in a descriptor's operation, on runs of the region that the provider calls `local`.
    ///
    /// # Safety
    /// The provider does not have the descriptor.
    pub unsafe fn prepare(&self, descriptor: usize, runs: &[*mut [u8]], local: Any) -> Arguments {
        assert!(descriptor < self.count());
        let operation = self.operations.bytes().cast::<Operation>().wrapping_add(descriptor);
        // SAFETY: it lies in the region, which begins on a page and as zeroes, and nobody else is using it.
        unsafe {
            let fields = &mut *operation;
            for (place, run) in runs.iter().enumerate() {
                fields.runs[place] = iovec { iov_base: run.cast(), iov_len: run.len() };
                fields.locals[place] = local;
            }
            Arguments {
                context: operation.cast(),
                runs: (&raw mut (*operation).runs).cast(),
                locals: (&raw mut (*operation).locals).cast(),
                target: &raw mut (*operation).target,
            }
        }
    }

    /// The descriptor that a completion is for. Some errors are for none.
    pub fn of_context(&self, context: Any) -> Option<usize> {
        let descriptor = context.addr().checked_sub(self.operations.bytes().addr())? / size_of::<Operation>();
        (descriptor < self.count()).then_some(descriptor)
    }
}
