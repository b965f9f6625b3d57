//! A value that is replaced now and then, while other threads go on with the one they have.

use std::marker::PhantomData;

use crate::sync::{AtomicPtr, Ordering};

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

#[cfg(all(test, loom))]
mod loom_tests {
    use loom::sync::Arc;

    use super::*;
    use crate::sync::{AtomicU32, check_model};

    #[test]
    fn a_reader_gets_a_whole_value() {
        check_model(|| {
            let latest = Arc::new(Latest::new(AtomicU32::new(1)));
            let theirs = latest.clone();
            let reader = loom::thread::spawn(move || theirs.get().load(Ordering::Relaxed));
            let next = AtomicU32::new(0);
            next.store(2, Ordering::Relaxed);
            latest.set(next);
            assert_ne!(reader.join().unwrap(), 0);
        });
    }
}
