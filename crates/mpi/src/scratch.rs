//! Temporary memory that sends and receives can use.
//!
//! A [`Buffer`] does not borrow. What keeps this sound is a rule that every user in this crate
//! follows: declare the scratch before the operations on it, which end or withdraw when dropped.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::NonNull;

use rankwire_datatype::Buffer;

/// An integer type, for which any bytes that arrive are a value.
pub trait Plain: Copy + Send + Sync {}
impl Plain for u8 {}
impl Plain for u64 {}
impl Plain for MaybeUninit<u8> {}
impl<const N: usize> Plain for [u64; N] {}

pub struct Scratch<T: Plain = MaybeUninit<u8>>(NonNull<[T]>);

// SAFETY: it owns its memory, like a box.
unsafe impl<T: Plain> Send for Scratch<T> {}
// SAFETY: it lends its memory only as buffers, whose users keep to disjoint parts.
unsafe impl<T: Plain> Sync for Scratch<T> {}

impl<T: Plain> From<Vec<T>> for Scratch<T> {
    fn from(items: Vec<T>) -> Self {
        Scratch(NonNull::from(Box::leak(items.into_boxed_slice())))
    }
}

impl Scratch {
    pub fn new(len: usize) -> Scratch {
        Box::new_uninit_slice(len).into_vec().into()
    }
}

impl Scratch<u8> {
    pub fn zeroed(len: usize) -> Scratch<u8> {
        vec![0; len].into()
    }
}

impl<T: Plain> Scratch<T> {
    pub fn start(&self) -> *mut u8 {
        self.0.as_ptr().cast()
    }

    pub fn buffer(&self) -> Buffer {
        self.part(0..self.0.len())
    }

    pub fn part(&self, items: Range<usize>) -> Buffer {
        assert!(items.start <= items.end && items.end <= self.0.len());
        // SAFETY: the range is ours, and outlives its use by the rule above.
        unsafe { Buffer::bytes(self.start().add(items.start * size_of::<T>()), items.len() * size_of::<T>()) }
    }

    pub fn into_vec(self) -> Vec<T> {
        // SAFETY: the pointer came from a box, and our own drop does not run.
        unsafe { Box::from_raw(std::mem::ManuallyDrop::new(self).0.as_ptr()) }.into_vec()
    }
}

/// A buffer of memory that the caller keeps, and leaves alone, for as long as it would a scratch.
#[inline]
pub(crate) fn lend(bytes: &mut [u8]) -> Buffer {
    // SAFETY: it outlives its use by the rule above.
    unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) }
}

impl<T: Plain> Drop for Scratch<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
