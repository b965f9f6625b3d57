//! Typed references into memory that other processes write.

use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::sync::{AtomicU32, AtomicU64, Padded};

/// A type that may live in memory which other processes write.
///
/// # Safety
/// Every bit pattern must be a valid value, and all of it must sit in atomics or `UnsafeCell`s.
pub unsafe trait Shareable: Sync {}

// SAFETY: an atomic integer.
unsafe impl Shareable for AtomicU32 {}
// SAFETY: an atomic integer.
unsafe impl Shareable for AtomicU64 {}
// SAFETY: adds only padding.
unsafe impl<T: Shareable> Shareable for Padded<T> {}

/// A shared reference that keeps its memory alive.
pub struct View<T: ?Sized> {
    target: NonNull<T>,
    _owner: Arc<dyn Send + Sync>,
}

// SAFETY: it acts as `&T`.
unsafe impl<T: ?Sized + Sync> Send for View<T> {}
// SAFETY: it acts as `&T`.
unsafe impl<T: ?Sized + Sync> Sync for View<T> {}

impl<T: ?Sized + Send + Sync + 'static> From<Box<T>> for View<T> {
    /// A view of private memory, for running the shared structures under a model checker.
    fn from(value: Box<T>) -> Self {
        let owner = Arc::new(value);
        View { target: NonNull::from(&**owner), _owner: owner }
    }
}

impl<T: ?Sized> View<T> {
    /// # Safety
    /// `target` must be a valid `T` for as long as `owner` lives.
    pub(crate) unsafe fn new(target: NonNull<T>, owner: Arc<dyn Send + Sync>) -> Self {
        View { target, _owner: owner }
    }

    /// A view of one part.
    pub fn map<U: ?Sized>(&self, part: impl FnOnce(&T) -> &U) -> View<U>
    where
        T: 'static,
    {
        View { target: NonNull::from(part(self)), _owner: self._owner.clone() }
    }
}

impl<T: ?Sized + 'static> Clone for View<T> {
    fn clone(&self) -> Self {
        self.map(|whole| whole)
    }
}

impl<T: ?Sized> Deref for View<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: `_owner` keeps the target alive and in place.
        unsafe { self.target.as_ref() }
    }
}
