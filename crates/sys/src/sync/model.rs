//! Loom's atomics and fences, with two additions.
//!
//! - `scripts/check-orderings` can weaken the ordering of one line, by `LOOM_WEAKEN=FILE:LINE=ORDERING`. With
//!   `LOOM_SHOW_LINES` set, a model prints each line that it could weaken.
//! - Loom lets a `SeqCst` load miss an earlier `SeqCst` store, unless it is fenced. Here it does not.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::panic::Location;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};

use loom::sync::atomic;

/// Runs a model in every order of its threads that has at most three preemptions.
pub fn check_model(model: impl Fn() + Send + Sync + 'static) {
    check_model_within(3, model);
}

/// The same with another bound, for a model that would take minutes. `LOOM_MAX_PREEMPTIONS` overrides it.
pub fn check_model_within(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(preemptions);
    checker.check(model);
}

/// Runs two threads on a new `T` in each order. `judge` gets their results.
pub fn race<T: Default + 'static, A: 'static, B: 'static>(
    first: fn(&T) -> A,
    second: fn(&T) -> B,
    judge: fn(A, B) -> bool,
) {
    // Loom misses some orders unless each thread has had its turn at starting.
    for is_swapped in [false, true] {
        check_model(move || {
            let ours = std::rc::Rc::new(T::default());
            let theirs = ours.clone();
            let (a, b) = if is_swapped {
                let other = loom::thread::spawn(move || first(&theirs));
                let b = second(&ours);
                (other.join().unwrap(), b)
            } else {
                let other = loom::thread::spawn(move || second(&theirs));
                (first(&ours), other.join().unwrap())
            };
            assert!(judge(a, b));
        });
    }
}

pub fn sleep(_: std::time::Duration) {
    loom::thread::yield_now();
}

thread_local! {
    /// Loom has no asymmetric fence. A model in which the other half never comes clears this,
    /// so that a fence which is missing on the light side shows.
    pub static LIGHT_IS_A_FENCE: Cell<bool> = const { Cell::new(true) };
    static SHOWN: RefCell<BTreeSet<&'static Location<'static>>> = const { RefCell::new(BTreeSet::new()) };
}

static SHOWS_LINES: LazyLock<bool> = LazyLock::new(|| std::env::var_os("LOOM_SHOW_LINES").is_some());

static WEAKENED: LazyLock<Option<(String, u32, Ordering)>> = LazyLock::new(|| {
    let parse = |text: &str| {
        let (place, name) = text.split_once('=')?;
        let (file, line) = place.split_once(':')?;
        let order = [Relaxed, Acquire, Release, AcqRel].into_iter().find(|it| format!("{it:?}") == name)?;
        Some((file.to_owned(), line.parse().ok()?, order))
    };
    Some(parse(&std::env::var("LOOM_WEAKEN").ok()?).expect("LOOM_WEAKEN is not FILE:LINE=ORDERING"))
});

#[track_caller]
fn in_force(order: Ordering) -> Ordering {
    if order == Relaxed {
        return order;
    }
    let caller = Location::caller();
    if *SHOWS_LINES && SHOWN.with_borrow_mut(|shown| shown.insert(caller)) {
        eprintln!("ordering at {}:{}", caller.file(), caller.line());
    }
    match &*WEAKENED {
        Some((file, line, weaker)) if *line == caller.line() && file == caller.file() => *weaker,
        _ => order,
    }
}

#[track_caller]
pub fn fence(order: Ordering) {
    match in_force(order) {
        Relaxed => {}
        order => atomic::fence(order),
    }
}

#[track_caller]
pub fn light_fence() {
    if LIGHT_IS_A_FENCE.get() {
        fence(SeqCst);
    }
}

#[track_caller]
pub fn heavy_fence() {
    fence(SeqCst);
}

/// Loom orders a plain store only after those that its thread has seen, and might take another's for the last word.
#[track_caller]
pub fn overwrite(word: &AtomicU64, value: u64, order: Ordering) {
    word.swap(value, order);
}

/// It is boxed so that it is no larger than loom's, for structures that must fit a line.
pub struct Atomic<A>(Box<Word<A>>);

struct Word<A> {
    value: A,
    /// Of its last store.
    is_seq_cst: AtomicBool,
}

pub type AtomicU32 = Atomic<atomic::AtomicU32>;
pub type AtomicU64 = Atomic<atomic::AtomicU64>;
pub type AtomicUsize = Atomic<atomic::AtomicUsize>;
pub type AtomicPtr<T> = Atomic<atomic::AtomicPtr<T>>;

impl<A> Atomic<A> {
    /// `write` returns `Ok` if it has stored.
    #[track_caller]
    fn write<R>(&self, order: Ordering, write: impl FnOnce(&A, Ordering) -> Result<R, R>) -> Result<R, R> {
        let order = in_force(order);
        write(&self.0.value, order).inspect(|_| self.0.is_seq_cst.store(order == SeqCst, Relaxed))
    }

    #[track_caller]
    fn always_write<R>(&self, order: Ordering, write: impl FnOnce(&A, Ordering) -> R) -> R {
        let (Ok(result) | Err(result)) = self.write(order, |word, order| Ok(write(word, order)));
        result
    }
}

macro_rules! atomic {
    ($name:ident$(<$target:ident>)?, $value:ty, $unlikely:expr; $($update:ident)*) => {
        impl$(<$target>)? Default for $name$(<$target>)? {
            fn default() -> Self {
                Self::new(Default::default())
            }
        }

        impl$(<$target>)? $name$(<$target>)? {
            pub fn new(value: $value) -> Self {
                Atomic(Box::new(Word { value: atomic::$name::new(value), is_seq_cst: false.into() }))
            }

            #[track_caller]
            pub fn load(&self, order: Ordering) -> $value {
                match in_force(order) {
                    // An exchange that changes nothing reads the last store.
                    SeqCst if self.0.is_seq_cst.load(Relaxed) => {
                        let found = self.0.value.compare_exchange($unlikely, $unlikely, Acquire, Acquire);
                        found.unwrap_or_else(|found| found)
                    }
                    order => self.0.value.load(order),
                }
            }

            #[track_caller]
            pub fn store(&self, value: $value, order: Ordering) {
                self.always_write(order, |word, order| word.store(value, order))
            }

            #[track_caller]
            pub fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                self.write(success, |word, success| word.compare_exchange(old, new, success, failure))
            }

            #[track_caller]
            pub fn fetch_update(
                &self,
                success: Ordering,
                failure: Ordering,
                change: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                self.write(success, |word, success| word.fetch_update(success, failure, change))
            }

            $(#[track_caller]
            pub fn $update(&self, value: $value, order: Ordering) -> $value {
                self.always_write(order, |word, order| word.$update(value, order))
            })*
        }
    };
}

atomic!(AtomicU32, u32, u32::MAX; swap fetch_add fetch_sub fetch_and fetch_or);
atomic!(AtomicU64, u64, u64::MAX; swap fetch_add fetch_sub fetch_and fetch_or);
atomic!(AtomicUsize, usize, usize::MAX; swap);
atomic!(AtomicPtr<T>, *mut T, std::ptr::dangling_mut(); swap);
