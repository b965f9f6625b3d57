//! Atomics, cells and locks, which `--cfg loom` replaces with the model checker's.

#[cfg(not(loom))]
pub use std::{
    sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence},
    sync::{Mutex, MutexGuard},
    thread::{sleep, yield_now},
};

#[cfg(loom)]
pub use loom::{
    cell::UnsafeCell,
    sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence},
    sync::{Mutex, MutexGuard},
    thread::yield_now,
};

#[cfg(loom)]
pub fn sleep(_: std::time::Duration) {
    yield_now();
}

/// Runs a model in every order of its threads that has at most three preemptions.
#[cfg(loom)]
pub fn check_model(model: impl Fn() + Send + Sync + 'static) {
    check_model_within(3, model);
}

/// The same with another bound, for a model that would take minutes. `LOOM_MAX_PREEMPTIONS` overrides it.
#[cfg(loom)]
pub fn check_model_within(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(preemptions);
    checker.check(model);
}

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
