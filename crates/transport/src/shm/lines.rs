//! Payloads in shared memory, as arrays of cache lines.

use rankwire_sys::memory::Shareable;

pub const LINE: usize = 64;

/// One line of a data ring, a baton, a block or a collective buffer.
#[repr(C, align(64))]
pub struct Line(pub(super) std::cell::UnsafeCell<[u8; LINE]>);

// SAFETY: a line belongs to whoever holds the slot or cell that points at it.
unsafe impl Sync for Line {}
// SAFETY: bytes in a cell.
unsafe impl Shareable for Line {}

/// The address of `len` bytes at `offset`, which may have come from a peer.
#[inline(always)]
pub fn bytes_in(lines: &[Line], offset: usize, len: usize) -> *mut u8 {
    assert!(offset.saturating_add(len) <= size_of_val(lines), "shared memory is corrupt");
    lines.as_ptr().cast::<u8>().cast_mut().wrapping_add(offset)
}
