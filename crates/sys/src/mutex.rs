//! Taking a standard mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing that we keep under a mutex is left half changed by a panic, so poison is ignored.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
