//! Lending a program's slices to the core, whose buffers do not borrow.
//!
//! One rule keeps this sound, and every user in this crate follows it: a slice stays borrowed, or owned
//! and untouched, until the core has done with it and its [`Inbox`] has been checked. Blocking calls end
//! within the borrow, a `Request` owns its vectors, and scopes and epochs wait before they return.

use std::any::type_name;
use std::mem::MaybeUninit;

use rankwire_datatype::{Buffer, Datatype, MemoryKind};
use rankwire_mpi::coll::Items;

use crate::data::{Measures, datatype, measures};
use crate::error::{ensure, error};
use crate::{Data, Error, Result};

#[inline(always)]
fn items_at<T: Data>(start: *mut T, count: usize) -> Items {
    // SAFETY: the datatype covers only the fields of a `T`, and the items stay by the rule above.
    unsafe { Items::new(start.cast(), count, datatype::<T>()) }
}

#[inline(always)]
fn buffer_at<T: Data>(start: *mut T, count: usize) -> Buffer {
    if !measures::<T>().is_dense {
        return items_at(start, count).buffer();
    }
    // SAFETY: the items have no padding, and stay by the rule above.
    unsafe { Buffer::bytes(start.cast(), count * size_of::<T>()) }
}

/// For the core to read.
#[inline(always)]
pub fn buffer_of<T: Data>(data: &[T]) -> Buffer {
    buffer_at(data.as_ptr().cast_mut(), data.len())
}

/// For the core to read.
#[inline(always)]
pub fn items_of<T: Data>(data: &[T]) -> Items {
    items_at(data.as_ptr().cast_mut(), data.len())
}

pub fn no_items(datatype: &Datatype) -> Items {
    // SAFETY: they cover no memory.
    unsafe { Items::new(std::ptr::dangling_mut::<u128>().cast(), 0, datatype.clone()) }
}

/// Items for the core to write. Until they have been checked, they may hold bits that are no `T`.
#[derive(Clone, Copy)]
pub struct Inbox<T> {
    start: *mut T,
    count: usize,
}

// SAFETY: it stands for a `&mut [T]`.
unsafe impl<T: Data> Send for Inbox<T> {}
// SAFETY: as above.
unsafe impl<T: Data> Sync for Inbox<T> {}

impl<T: Data> Inbox<T> {
    #[inline(always)]
    pub fn new(items: &mut [T]) -> Inbox<T> {
        Inbox { start: items.as_mut_ptr(), count: items.len() }
    }

    pub fn count(self) -> usize {
        self.count
    }

    /// The part with that index, of that many even ones.
    pub fn part(self, index: usize, parts: usize) -> Inbox<T> {
        assert!(index < parts);
        let count = self.count / parts;
        Inbox { start: self.start.wrapping_add(index * count), count }
    }

    #[inline(always)]
    pub fn buffer(self) -> Buffer {
        buffer_at(self.start, self.count)
    }

    #[inline(always)]
    pub fn items(self) -> Items {
        items_at(self.start, self.count)
    }

    /// Makes values of the items that the first `bytes` of a message have reached.
    #[inline(always)]
    pub fn check_first(self, bytes: usize) -> Result {
        if !measures::<T>().is_restricted {
            return Ok(());
        }
        let reached = bytes.div_ceil(measures::<T>().packed).min(self.count);
        // SAFETY: the items are ours by the rule above, and the core writes only initialised bytes.
        let invalid = (0..reached).filter(|&index| !unsafe { T::repair(self.start.add(index)) }).min();
        invalid.map_or(Ok(()), |index| Err(not_valid(index, type_name::<T>())))
    }

    /// Makes values of all items, whether or not the call that wrote them has succeeded.
    #[inline(always)]
    pub fn check(self, outcome: Result) -> Result {
        outcome.and(self.check_first(usize::MAX))
    }

    /// # Safety
    /// The inbox has been checked, and its slice is borrowed for `'a` and not otherwise used.
    pub unsafe fn into_slice<'a>(self) -> &'a mut [T] {
        // SAFETY: passed on from the caller.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.count) }
    }

    /// # Safety
    /// The items are valid values, and stay unchanged for `'a`.
    pub unsafe fn into_shared<'a>(self) -> &'a [T] {
        // SAFETY: passed on from the caller.
        unsafe { std::slice::from_raw_parts(self.start, self.count) }
    }
}

#[cold]
pub fn not_valid(index: usize, name: &str) -> Error {
    error!(Type, "item {index} is no valid `{name}`")
}

/// A copy from or to a GPU cannot tell of its failure, so a call on device memory asks at its end.
pub fn check_gpu(kind: MemoryKind) -> Result {
    let failure = kind.device().and_then(|_| rankwire_gpu::take_failure());
    failure.map_or(Ok(()), |failure| Err(rankwire_mpi::Error::from(failure).into()))
}

/// Copies one item but for the padding at its ends, for which the core's scratch has no room.
///
/// # Safety
/// The bytes from the first field to the last are readable at `from`, writable at `to`, and do not overlap.
#[inline(always)]
pub unsafe fn copy_item<T: Data>(from: *const T, to: *mut T) {
    let Measures { start, end, .. } = measures::<T>();
    let (from, to) = (from.cast::<u8>().wrapping_add(start), to.cast::<u8>().wrapping_add(start));
    // SAFETY: passed on from the caller.
    unsafe { to.copy_from_nonoverlapping(from, end - start) }
}

/// Some value, to be overwritten.
#[inline(always)]
pub fn blank<T: Data>() -> T {
    let mut item = MaybeUninit::zeroed();
    // SAFETY: the fields are initialised, and `repair` makes a value of them.
    unsafe {
        T::repair(item.as_mut_ptr());
        item.assume_init()
    }
}

/// That many of them. The count may come from another rank.
pub fn blanks<T: Data>(count: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    ensure!(items.try_reserve_exact(count).is_ok(), NoMem, "cannot allocate {count} `{}`", type_name::<T>());
    items.resize(count, blank());
    Ok(items)
}
