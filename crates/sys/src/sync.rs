//! Atomics and cells for shared memory, which `--cfg loom` replaces with the model checker's.

#[cfg(loom)]
pub use loom::{
    cell::UnsafeCell,
    sync::atomic::{AtomicU32, AtomicU64, Ordering, fence},
};
#[cfg(not(loom))]
pub use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

/// The cheap half of an asymmetric fence: it binds only the compiler.
#[inline(always)]
pub fn light_fence() {
    #[cfg(loom)]
    if LIGHT_IS_A_FENCE.get() {
        fence(Ordering::SeqCst);
    }
    #[cfg(not(loom))]
    std::sync::atomic::compiler_fence(Ordering::SeqCst);
}

#[cfg(loom)]
thread_local! {
    /// Loom has no asymmetric fence. A model in which the other half never comes clears this,
    /// so that a fence which is missing on the light side shows.
    pub static LIGHT_IS_A_FENCE: std::cell::Cell<bool> = const { std::cell::Cell::new(true) };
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
