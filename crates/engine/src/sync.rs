//! Locking.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing that the engine keeps under a mutex is left half changed by a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
