//! A value that is replaced now and then, while other threads go on with the one they have.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering};

/// No value is ever dropped.
pub struct Latest<T: 'static>(AtomicPtr<T>, PhantomData<&'static T>);

impl<T> Latest<T> {
    pub fn new(value: T) -> Self {
        Latest(AtomicPtr::new(Box::leak(Box::new(value))), PhantomData)
    }

    #[inline(always)]
    pub fn get(&self) -> &'static T {
        // SAFETY: it points to a leaked value that nobody changes. This acquires the release in `set`.
        unsafe { &*self.0.load(Ordering::Acquire) }
    }

    pub fn set(&self, value: T) {
        self.0.store(Box::leak(Box::new(value)), Ordering::Release);
    }
}
