//! A lock that costs its first thread no atomic read-modify-write until a second thread wants it.
//!
//! A *guest* is a thread of the library's own that seldom comes. It only borrows the bias, and the favoured thread
//! takes that back at its next visit.

use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;

use crate::barrier::Barrier;
use crate::sync::{AtomicUsize, Mutex, MutexGuard, Ordering, light_fence, yield_now};

const UNCLAIMED: usize = 0;
const SHARED: usize = 1;
const LENT: usize = 2;
const INSIDE: usize = 1;

#[cfg(not(loom))]
thread_local!(static IS_GUEST: Cell<bool> = const { Cell::new(false) });
#[cfg(loom)]
loom::thread_local!(static IS_GUEST: Cell<bool> = Cell::new(false));

/// Makes this thread a guest at every such lock.
pub fn become_guest() {
    IS_GUEST.with(|is_guest| is_guest.set(true));
}

pub fn is_guest() -> bool {
    IS_GUEST.with(Cell::get)
}

pub struct BiasedLock<T> {
    /// The favoured thread, or `UNCLAIMED`, `LENT` or `SHARED`. It changes only under `mutex`.
    owner: AtomicUsize,
    /// The thread that was given the bias, `INSIDE` while that is inside, or `UNCLAIMED`. Only that thread writes it.
    key: AtomicUsize,
    mutex: Mutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: the lock lends the value to one thread at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

/// Holds the lock by the bias if there is no mutex guard.
pub struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    mutex: Option<MutexGuard<'a, ()>>,
    lends: PhantomData<&'a mut T>,
}

/// The favoured thread's stay.
struct Inside<'a>(&'a AtomicUsize);

impl Drop for Inside<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(this_thread(), Ordering::Release);
    }
}

impl<T> BiasedLock<T> {
    pub fn new(value: T) -> Self {
        BiasedLock {
            owner: AtomicUsize::new(UNCLAIMED),
            key: AtomicUsize::new(UNCLAIMED),
            mutex: Mutex::new(()),
            value: UnsafeCell::new(value),
        }
    }

    /// Like a mutex, it must not be taken again by a thread that holds it.
    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        self.lock_if_favoured().unwrap_or_else(|| Guard {
            lock: self,
            mutex: Some(self.lock_mutex()),
            lends: PhantomData,
        })
    }

    /// Takes the lock only if that is free of charge.
    #[inline(always)]
    pub fn lock_if_favoured(&self) -> Option<Guard<'_, T>> {
        std::mem::forget(self.enter()?);
        Some(Guard { lock: self, mutex: None, lends: PhantomData })
    }

    /// [`BiasedLock::lock_if_favoured`] for the hottest paths, where a guard would be kept on the stack.
    #[inline(always)]
    pub fn with_favoured<R>(&self, act: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        let _inside = self.enter()?;
        // SAFETY: we hold the lock by the bias until `_inside` is dropped.
        act(unsafe { &mut *self.value.get() })
    }

    #[inline(always)]
    fn enter(&self) -> Option<Inside<'_>> {
        let me = this_thread();
        if self.key.load(Ordering::Relaxed) != me {
            return None;
        }
        self.key.store(INSIDE, Ordering::Relaxed);
        // Pairs with the heavy barrier in `revoke`: we see that the bias is gone, or it sees `INSIDE`.
        light_fence();
        let inside = Inside(&self.key);
        if self.owner.load(Ordering::Acquire) == me { Some(inside) } else { None }
    }

    /// Whether this thread has the bias, or has lent it to a guest.
    pub fn favours_us(&self) -> bool {
        self.key.load(Ordering::Relaxed) == this_thread() && self.owner.load(Ordering::Relaxed) != SHARED
    }

    /// Whether locking would take the bias away from another thread.
    pub fn favours_another(&self) -> bool {
        self.owner.load(Ordering::Relaxed) > SHARED && !self.favours_us()
    }

    #[inline(never)]
    fn lock_mutex(&self) -> MutexGuard<'_, ()> {
        let (me, key) = (this_thread(), self.key.load(Ordering::Relaxed));
        let is_nested = self.owner.load(Ordering::Relaxed) == me && key == INSIDE;
        assert!(!is_nested, "a thread took a lock that it already holds");
        let guard = self.mutex.lock().unwrap_or_else(PoisonError::into_inner);
        match self.owner.load(Ordering::Relaxed) {
            // Our bias is gone for good, so `enter` need not write to the lock again.
            SHARED if key == me => self.key.store(UNCLAIMED, Ordering::Relaxed),
            SHARED => {}
            // The bias can go back only to the same thread, since only that writes the key.
            LENT if key == me => self.favour(me),
            UNCLAIMED | LENT if is_guest() => {}
            UNCLAIMED if Barrier::register().is_some() => self.favour(me),
            UNCLAIMED | LENT => self.owner.store(SHARED, Ordering::Relaxed),
            _ => self.revoke(if is_guest() { LENT } else { SHARED }),
        }
        guard
    }

    /// Call it under the mutex.
    fn favour(&self, me: usize) {
        self.owner.store(me, Ordering::Relaxed);
        // The bias is in force from now on, so a nested `lock` must find us inside.
        self.key.store(INSIDE, Ordering::Relaxed);
    }

    /// Call it under the mutex.
    fn revoke(&self, successor: usize) {
        self.owner.store(successor, Ordering::Relaxed);
        Barrier::register().expect("a bias is only given where it can be revoked").heavy();
        // Acquires the release in `Guard::drop` or `Inside::drop`.
        while self.key.load(Ordering::Acquire) == INSIDE {
            yield_now();
        }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.mutex.is_none() || self.lock.owner.load(Ordering::Relaxed) == this_thread() {
            self.lock.key.store(this_thread(), Ordering::Release);
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the guard holds the lock.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard holds the lock, and is borrowed exclusively.
        unsafe { &mut *self.lock.value.get() }
    }
}

/// The thread pointer. In a shared library, `thread_local!` would cost a function call. It is not
/// `pure`, for reading it again is cheaper than keeping it in a register.
#[cfg(not(loom))]
#[inline(always)]
pub fn this_thread() -> usize {
    let pointer;
    // SAFETY: reads the thread's own control block address, which the ELF TLS ABI keeps there.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, nomem, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem, preserves_flags));
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        {
            pointer = libc::pthread_self() as usize;
        }
    }
    pointer
}

/// Loom's threads all run on one real thread.
#[cfg(loom)]
pub fn this_thread() -> usize {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one(loom::thread::current().id()) as usize
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn revoking_the_bias_loses_no_update() {
        for _ in 0..200 {
            let lock = BiasedLock::new(0u64);
            let count = || (0..2000).for_each(|_| *std::hint::black_box(&mut *lock.lock()) += 1);
            std::thread::scope(|scope| {
                scope.spawn(count);
                scope.spawn(count);
                count();
            });
            assert_eq!(*lock.lock(), 6000);
        }
    }

    #[test]
    fn guests_lose_no_update_and_leave_the_bias() {
        Barrier::register().expect("this test needs membarrier");
        let (lock, mut own) = (BiasedLock::new(0u64), 0);
        std::thread::scope(|scope| {
            let borrower = scope.spawn(|| {
                become_guest();
                (0..500).for_each(|_| *lock.lock() += 1)
            });
            while own == 0 || !borrower.is_finished() {
                *std::hint::black_box(&mut *lock.lock()) += 1;
                own += 1;
            }
        });
        assert!(lock.favours_us() && !lock.favours_another());
        drop(lock.lock());
        assert_eq!(lock.lock_if_favoured().as_deref(), Some(&(own + 500)));
    }

    #[test]
    #[should_panic(expected = "already holds")]
    fn nesting_never_lends_the_value_twice() {
        Barrier::register().expect("this test needs membarrier");
        let lock = BiasedLock::new(0);
        drop(lock.lock());
        let _outer = lock.lock();
        let _inner = lock.lock();
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use loom::sync::Arc;
    use loom::thread;

    use super::*;
    use crate::sync::{UnsafeCell, check_model};

    type Lock = BiasedLock<UnsafeCell<usize>>;

    /// Loom fails the test if this is not ordered with every other access to the count.
    fn increment(count: &UnsafeCell<usize>) -> usize {
        // SAFETY: as loom checks.
        count.with_mut(|count| unsafe { count.replace(*count + 1) })
    }

    fn by_guard(lock: &Lock) {
        increment(&lock.lock());
    }

    fn by_closure(lock: &Lock) {
        if lock.with_favoured(|count| Some(increment(count))).is_none() {
            by_guard(lock);
        }
    }

    fn as_guest(lock: &Lock) {
        become_guest();
        by_guard(lock);
    }

    /// The first thread takes the lock twice, while another does so once. Then `after` gets the lock.
    fn race(is_biased: bool, first: fn(&Lock), other: fn(&Lock), after: fn(&Lock)) {
        check_model(move || {
            let lock = Arc::new(Lock::new(UnsafeCell::new(0)));
            if is_biased {
                drop(lock.lock());
            }
            let theirs = lock.clone();
            let thread = thread::spawn(move || other(&theirs));
            first(&lock);
            first(&lock);
            thread.join().unwrap();
            assert_eq!(increment(&lock.lock()), 3);
            after(&lock);
        });
    }

    fn is_shared(lock: &Lock) {
        assert!(lock.lock_if_favoured().is_none() && !lock.favours_another());
    }

    #[test]
    fn two_threads_race_for_the_bias() {
        race(false, by_guard, by_guard, is_shared);
    }

    #[test]
    fn a_second_thread_revokes_the_bias() {
        race(true, by_guard, by_guard, is_shared);
        race(true, by_closure, by_guard, is_shared);
    }

    #[test]
    fn the_bias_comes_back_from_a_guest() {
        for (is_biased, first) in [(false, by_guard as fn(&Lock)), (true, by_guard), (true, by_closure)] {
            race(is_biased, first, as_guest, |lock| assert!(lock.lock_if_favoured().is_some()));
        }
    }
}
