//! A reduction whose one operand arrives in chunks, and is never stored.

use std::sync::atomic::{AtomicUsize, Ordering};

use rankwire_gpu::{Device, Pending, Region};

use super::Kernel;
use crate::MemoryKind;

/// It takes chunks from the start of the operand, for as long as they come in order and hold whole items.
pub struct Fold {
    kernel: Kernel,
    ours: *const u8,
    out: *mut u8,
    /// Of both.
    kind: MemoryKind,
    len: usize,
    theirs_first: bool,
    /// In bytes.
    done: AtomicUsize,
}

// SAFETY: whoever makes it vouches for its memory on every thread that uses it.
unsafe impl Send for Fold {}
// SAFETY: as above, and `done` gives each range to one call.
unsafe impl Sync for Fold {}

impl Fold {
    /// `None` for a type with padding, whose packed form is no array.
    ///
    /// # Safety
    /// Whenever it takes a chunk, `ours` and `out` are as [`Kernel::apply`] needs them for `count` items.
    pub unsafe fn new(
        kernel: Kernel,
        (ours, out, kind): (*const u8, *mut u8, MemoryKind),
        count: usize,
        theirs_first: bool,
    ) -> Option<Fold> {
        let len = count * kernel.named.size();
        kernel.named.is_dense().then(|| Fold { kernel, ours, out, kind, len, theirs_first, done: 0.into() })
    }

    /// Returns false, having done nothing, if it cannot use the chunk.
    pub fn take(&self, offset: usize, chunk: &[u8]) -> bool {
        let (size, end) = (self.kernel.named.size(), offset.saturating_add(chunk.len()));
        let is_next = self.kind == MemoryKind::Host
            && end <= self.len
            && chunk.len().is_multiple_of(size)
            && self.done.compare_exchange(offset, end, Ordering::Relaxed, Ordering::Relaxed).is_ok();
        if is_next {
            let (ours, theirs) = (self.ours.wrapping_add(offset), chunk.as_ptr());
            let (left, right) = if self.theirs_first { (theirs, ours) } else { (ours, theirs) };
            // SAFETY: the range holds whole items of both arrays, and the chunk, being borrowed, is no part of `out`.
            unsafe { self.kernel.apply(left, right, self.out.wrapping_add(offset), chunk.len() / size) }
        }
        is_next
    }

    /// Starts to reduce the whole operand where it lies on a device, if it can.
    pub(crate) fn take_all(&self, device: Device, theirs: &Region, len: usize) -> Option<Pending> {
        let address =
            theirs.as_run().filter(|_| self.kind == MemoryKind::Device(device) && len == self.len)?;
        let (ours, out, count) = (self.ours.addr(), self.out.addr(), len / self.kernel.named.size());
        let arrays = if self.theirs_first { [out, address, ours] } else { [out, ours, address] };
        // SAFETY: all three hold that many items, and the operand is another process's.
        let pending =
            unsafe { device.start_reducing(self.kernel.arithmetic()?, arrays, count, Some(theirs.clone())) }?;
        self.done.store(len, Ordering::Relaxed);
        Some(pending)
    }

    /// How many items of the result it has made.
    pub fn items_done(&self) -> usize {
        self.done.load(Ordering::Relaxed) / self.kernel.named.size()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Named, Operator};

    #[test]
    fn it_stops_for_good_at_the_first_chunk_that_it_cannot_use() {
        let (ours, mut out) = ([1i32, 2, 3, 4], [0i32; 4]);
        let theirs = [10i32, 20, 30, 40, 50].map(i32::to_ne_bytes).concat();
        let kernel = Kernel::find(Operator::Sum, Named::Int).unwrap();
        // SAFETY: both arrays have four items, and outlive it.
        let fold = unsafe {
            Fold::new(kernel, (ours.as_ptr().cast(), out.as_mut_ptr().cast(), MemoryKind::Host), 4, true)
        }
        .unwrap();
        let taken = [0..8, 0..8, 8..20, 8..10, 12..16].map(|bytes| fold.take(bytes.start, &theirs[bytes]));
        assert_eq!((taken, fold.items_done()), ([true, false, false, false, false], 2));
        assert_eq!(out, [11, 22, 0, 0]);
    }
}
