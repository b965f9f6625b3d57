//! The buffers that messages pass through, and what the provider must be able to reach while it has one.

use std::io;
use std::ptr::{null_mut, slice_from_raw_parts_mut};

use libc::iovec;

use super::abi::*;
use rankwire_sys::region::Region;

/// The arguments of one operation. A provider may use them until the operation completes.
#[repr(C)]
pub struct Operation {
    context: fi_context2,
    pub vector: iovec,
    pub local: Any,
    pub target: fi_rma_iov,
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
    count: usize,
    stride: usize,
}

impl Descriptors {
    pub fn new(count: usize, size: usize) -> io::Result<Descriptors> {
        let stride = size.next_multiple_of(64);
        let operations = Region::private(count * size_of::<Operation>(), 1)?;
        Ok(Descriptors { operations, buffers: Region::private(count * stride, 1)?, count, stride })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn all_buffers(&self) -> *mut [u8] {
        self.buffers.bytes()
    }

    pub fn part_of_buffer(&self, descriptor: usize, start: usize, len: usize) -> *mut [u8] {
        assert!(descriptor < self.count && start + len <= self.stride);
        let buffers = self.all_buffers().cast::<u8>();
        slice_from_raw_parts_mut(buffers.wrapping_add(descriptor * self.stride + start), len)
    }

    pub fn has_buffer(&self, arrival: &Arrival) -> bool {
        arrival.bytes.addr().wrapping_sub(self.all_buffers().addr()) < self.all_buffers().len()
    }

    /// Fills in a descriptor's operation. Its address is the context that its completion will carry.
    ///
    /// # Safety
    /// The provider does not have the descriptor.
    pub unsafe fn prepare(&self, descriptor: usize, bytes: *mut [u8], local: Any) -> *mut Operation {
        assert!(descriptor < self.count);
        let operation = self.operations.bytes().cast::<Operation>().wrapping_add(descriptor);
        let fresh = Operation {
            context: fi_context2 { internal: [null_mut(); 8] },
            vector: iovec { iov_base: bytes.cast(), iov_len: bytes.len() },
            local,
            target: fi_rma_iov { addr: 0, len: 0, key: 0 },
        };
        // SAFETY: it lies in the region, which begins on a page, and nobody else is using it.
        unsafe { operation.write(fresh) };
        operation
    }

    /// The descriptor that a completion is for. Some errors are for none.
    pub fn of_context(&self, context: Any) -> Option<usize> {
        let descriptor = context.addr().checked_sub(self.operations.bytes().addr())? / size_of::<Operation>();
        (descriptor < self.count).then_some(descriptor)
    }
}
