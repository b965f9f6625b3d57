//! A place for one object, which any thread may take out while others are using it.
//!
//! A user pins the entry by adding to a count, and then checks that the handle is still there. Whoever takes the
//! object out first removes the handle, and then looks at the counts. So one of the two sees the other, and the last
//! to leave drops the object.
//!
//! An atomic addition would make each call wait for the stores of the last message. So a thread that keeps coming back
//! gets a count of its own, for plain stores, and a thread that removes the handle pays for that with `membarrier`.

#[cfg(all(test, loom))]
mod loom_tests;

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::PoisonError;
use std::sync::atomic::AtomicBool;

use crate::barrier::Barrier;
use crate::lock::this_thread;
use crate::sync::{AtomicPtr, AtomicU32, AtomicUsize, Mutex, MutexGuard, Ordering, light_fence};

/// A main thread and one for each lane. More share a lane's lock, and so make atomic operations anyway.
const OWN_COUNTS: usize = if cfg!(loom) { 2 } else { 5 };
/// So many uses of an object come before a thread gets its own count. Most requests are gone by then.
const VISITS: u32 = if cfg!(loom) { 0 } else { 64 };

/// The threads that the own counts of all entries belong to, for good.
#[cfg(not(loom))]
static THREADS: [AtomicUsize; OWN_COUNTS] = [const { AtomicUsize::new(0) }; OWN_COUNTS];

static GIVES_OWN_COUNTS: AtomicBool = AtomicBool::new(true);

/// No object becomes familiar from now on. Shortcuts take only those, and so need not ask whether calls are watched.
pub fn keep_all_unfamiliar() {
    GIVES_OWN_COUNTS.store(false, Ordering::Relaxed);
}

/// The objects that were in use when they were taken out. Its lock also guards the handles of the own counts.
#[cfg(not(loom))]
static ORPHANS: Mutex<Vec<Orphan>> = Mutex::new(Vec::new());

#[cfg(loom)]
loom::lazy_static! {
    static ref THREADS: [AtomicUsize; OWN_COUNTS] = Default::default();
    static ref ORPHANS: Mutex<Vec<Orphan>> = Mutex::default();
}

fn lock_orphans() -> MutexGuard<'static, Vec<Orphan>> {
    ORPHANS.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Orphan {
    /// Those that may be above zero.
    counts: Vec<&'static Count>,
    finish: Box<dyn FnOnce() + Send>,
}

#[cfg_attr(loom, derive(Default))]
struct Count {
    /// The handle that may be used with it. If there is none, a number with another index, which no lookup has.
    handle: AtomicU32,
    pins: AtomicU32,
}

impl Count {
    #[cfg(not(loom))]
    const fn closed(no_handle: u32) -> Count {
        Count { handle: AtomicU32::new(no_handle), pins: AtomicU32::new(0) }
    }

    /// Only the thread that owns the count may call it.
    #[inline(always)]
    fn add_own(&self, change: i32) {
        // Releases our use of the object to the acquire in `is_unused`.
        self.pins.store(self.pins.load(Ordering::Relaxed).wrapping_add_signed(change), Ordering::Release);
        // Pairs with the heavy barrier in `Entry::vacate`: it sees this, or we see that the handle is gone.
        light_fence();
    }

    /// Only the thread that has a pin in it may call it, unless it is a shared one.
    #[inline(always)]
    fn add(&self, change: i32) {
        match ptr::from_ref(self).addr().is_multiple_of(align_of::<Entry<()>>()) {
            true => self.add_shared(change),
            false => self.add_own(change),
        }
    }

    #[inline(always)]
    fn add_shared(&self, change: i32) {
        self.pins.fetch_add(change as u32, Ordering::SeqCst);
    }

    #[inline(always)]
    fn admits(&self, handle: u32) -> bool {
        // Acquires the object from `Entry::fill`, and is in one order with `Entry::vacate`.
        self.handle.load(Ordering::SeqCst) == handle
    }

    #[inline]
    fn is_unused(&self) -> bool {
        self.pins.load(Ordering::SeqCst) == 0
    }
}

const _: () = assert!(size_of::<Entry<()>>() == align_of::<Entry<()>>());

/// All handles that it is given must have its index. A cache line each, so that threads with objects of their own do not disturb each other.
#[cfg_attr(loom, derive(Default))]
#[repr(C, align(64))]
// Apple's lines are twice as long.
#[cfg_attr(target_arch = "aarch64", repr(align(128)))]
pub struct Entry<T> {
    /// It is first, so that its address tells it from the others.
    shared: Count,
    own: [Count; OWN_COUNTS],
    /// Threads may miss each other's.
    visits: AtomicU32,
    /// From a box while the shared count has a handle, and until the last pin has gone after that.
    object: AtomicPtr<T>,
}

impl<T: Send + Sync> Entry<T> {
    /// `no_handle` has another index than the entry.
    #[cfg(not(loom))]
    pub const fn vacant(no_handle: u32) -> Self {
        let (mut own, mut place) = ([const { Count::closed(0) }; OWN_COUNTS], 0);
        while place < OWN_COUNTS {
            own[place] = Count::closed(no_handle);
            place += 1;
        }
        Entry {
            own,
            shared: Count::closed(no_handle),
            visits: AtomicU32::new(0),
            object: AtomicPtr::new(ptr::null_mut()),
        }
    }

    /// # Panics
    /// If the last object has not been dropped yet.
    pub fn fill(&self, handle: u32, object: T) {
        let object = Box::into_raw(Box::new(object));
        let filled =
            self.object.compare_exchange(ptr::null_mut(), object, Ordering::Relaxed, Ordering::Relaxed);
        assert!(filled.is_ok(), "an entry was filled twice");
        self.visits.store(0, Ordering::Relaxed);
        self.shared.handle.store(handle, Ordering::Release);
    }

    /// It finds only what this thread has a count of its own for. If that is nothing, call [`Entry::get_shared`] next.
    #[inline(always)]
    pub fn get_own(&'static self, handle: u32) -> Option<Ref<T>> {
        self.get_with(&self.own[own_place()?], handle)
    }

    /// `count` is this thread's own.
    #[inline(always)]
    fn get_with(&'static self, count: &'static Count, handle: u32) -> Option<Ref<T>> {
        count.add_own(1);
        if count.admits(handle) {
            return Some(self.pinned(handle, count));
        }
        count.add_own(-1);
        None
    }

    /// [`Entry::get_own`] for the length of `look`. It leaves an orphan to the call that follows a `None`.
    #[inline(always)]
    pub fn peek<R>(&'static self, handle: u32, look: impl FnOnce(&T) -> Option<R>) -> Option<R> {
        // Most programs have one thread, which gets code of its own.
        match own_place()? {
            0 => self.peek_with(&self.own[0], handle, look),
            place => self.peek_with(&self.own[place], handle, look),
        }
    }

    #[inline(always)]
    fn peek_with<R>(
        &'static self,
        count: &'static Count,
        handle: u32,
        look: impl FnOnce(&T) -> Option<R>,
    ) -> Option<R> {
        let found = ManuallyDrop::new(self.get_with(count, handle)?);
        let seen = look(&found);
        count.add_own(-1);
        seen.filter(|_| count.admits(handle))
    }

    #[inline(always)]
    fn pinned(&self, handle: u32, count: &'static Count) -> Ref<T> {
        // SAFETY: the handle was there after the pin, so the box is there until the pin has gone.
        let object = unsafe { NonNull::new_unchecked(self.object.load(Ordering::Relaxed)) };
        Ref { handle, object, count: Some(count), on_one_thread: PhantomData }
    }

    #[inline(never)]
    pub fn get_shared(&'static self, handle: u32) -> Option<Shared<T>> {
        self.shared.add_shared(1);
        if !self.shared.admits(handle) {
            self.shared.add_shared(-1);
            // Someone may have seen one of our passing pins, and left the object to us.
            finish_if_last(&self.shared);
            return None;
        }
        let (found, visits) = (self.pinned(handle, &self.shared), self.visits.load(Ordering::Relaxed));
        self.visits.store(visits.wrapping_add(1), Ordering::Relaxed);
        if visits >= VISITS
            && GIVES_OWN_COUNTS.load(Ordering::Relaxed)
            && let Some(place) = own_place().or_else(claim_place)
        {
            let _orphans = lock_orphans();
            if self.shared.admits(handle) {
                self.own[place].handle.store(handle, Ordering::Relaxed);
            }
        }
        Some(Shared(found))
    }

    /// Ends the handle, if it is the entry's. Once nobody uses the object, that is dropped and `then` is called.
    pub fn vacate(&'static self, handle: u32, then: impl FnOnce() + Send + 'static) {
        let mut orphans = lock_orphans();
        if !self.shared.admits(handle) {
            drop(orphans);
            return then();
        }
        let (mut counts, mut has_others) = (Vec::new(), false);
        for (count, thread) in self.own.iter().zip(THREADS.iter()).filter(|(count, _)| count.admits(handle)) {
            count.handle.store(!handle, Ordering::Relaxed);
            has_others |= thread.load(Ordering::Relaxed) != this_thread();
            counts.push(count);
        }
        self.shared.handle.store(!handle, Ordering::SeqCst);
        if has_others {
            Barrier::register().expect("an own count is given only where there are barriers").heavy();
        }
        let finish = move || {
            let object = self.object.swap(ptr::null_mut(), Ordering::Relaxed);
            then();
            // SAFETY: it came from a box. No pin is left, and without the handle there will be no other.
            drop(unsafe { Box::from_raw(object) });
        };
        if counts.iter().copied().chain([&self.shared]).all(Count::is_unused) {
            // Dropping the object may free other handles.
            drop(orphans);
            return finish();
        }
        counts.push(&self.shared);
        orphans.push(Orphan { counts, finish: Box::new(finish) });
    }
}

#[inline(always)]
fn own_place() -> Option<usize> {
    let me = this_thread();
    THREADS.iter().position(|thread| thread.load(Ordering::Relaxed) == me)
}

/// A place in `THREADS` for this thread, which has none.
fn claim_place() -> Option<usize> {
    Barrier::register()?;
    let claim = |thread: &AtomicUsize| {
        thread.load(Ordering::Relaxed) == 0
            && thread.compare_exchange(0, this_thread(), Ordering::Relaxed, Ordering::Relaxed).is_ok()
    };
    THREADS.iter().position(claim)
}

/// Drops the object of the entry whose count we have left, if that was taken out and nobody else uses it.
#[cold]
#[inline(never)]
fn finish_if_last(left: &Count) {
    let is_due = |Orphan { counts, .. }: &mut Orphan| {
        counts.iter().any(|&count| ptr::eq(count, left)) && counts.iter().all(|count| count.is_unused())
    };
    let due = lock_orphans().extract_if(.., is_due).next();
    due.into_iter().for_each(|orphan| (orphan.finish)());
}

/// An object, which lasts as long as this does even if its handle is freed.
pub struct Ref<T: 'static> {
    pub handle: u32,
    object: NonNull<T>,
    /// The one that has our pin, unless the object lasts for ever.
    count: Option<&'static Count>,
    /// An own count is only its thread's to change.
    on_one_thread: PhantomData<*const ()>,
}

impl<T> Ref<T> {
    #[inline(always)]
    pub fn predefined(handle: u32, object: &'static T) -> Ref<T> {
        Ref { handle, object: object.into(), count: None, on_one_thread: PhantomData }
    }
}

impl<T> Clone for Ref<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        self.count.inspect(|count| count.add(1));
        Ref { ..*self }
    }
}

impl<T> Deref for Ref<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the pin keeps it.
        unsafe { self.object.as_ref() }
    }
}

impl<T> Drop for Ref<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(count) = self.count {
            count.add(-1);
            if !count.admits(self.handle) {
                finish_if_last(count);
            }
        }
    }
}

/// A [`Ref`] on the shared count, which any thread may have.
pub struct Shared<T: 'static>(Ref<T>);

// SAFETY: its count changes only by atomic operations, and it lends the object as an `Arc` would.
unsafe impl<T: Send + Sync> Send for Shared<T> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T> Shared<T> {
    #[inline(always)]
    pub fn into_ref(self) -> Ref<T> {
        self.0
    }
}

impl<T> Deref for Shared<T> {
    type Target = Ref<T>;

    fn deref(&self) -> &Ref<T> {
        &self.0
    }
}
