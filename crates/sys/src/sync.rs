//! Atomics, cells and locks, which `--cfg loom` replaces with the model checker's.

#[cfg(loom)]
mod model;

pub use std::sync::atomic::Ordering;
#[cfg(not(loom))]
pub use std::{
    sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence},
    sync::{Mutex, MutexGuard},
    thread::{sleep, yield_now},
};

#[cfg(loom)]
pub use {
    loom::cell::UnsafeCell,
    loom::sync::{Mutex, MutexGuard},
    loom::thread::yield_now,
    model::*,
};

/// The cheap half of an asymmetric fence: it binds only the compiler.
#[cfg(not(loom))]
#[inline(always)]
pub fn light_fence() {
    std::sync::atomic::compiler_fence(Ordering::SeqCst);
}

/// A store to a word that others may have just written without changing it.
#[cfg(not(loom))]
#[inline(always)]
pub fn overwrite(word: &AtomicU64, value: u64, order: Ordering) {
    word.store(value, order);
}

/// `std::cell::UnsafeCell` with loom's interface, which marks where an access starts and ends.
#[cfg(not(loom))]
#[derive(Default)]
#[repr(transparent)]
pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    #[inline(always)]
    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline(always)]
    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

/// Keeps a value on a pair of cache lines of its own; processors fetch lines in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Padded<T>(pub T);

impl<T> std::ops::Deref for Padded<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}
