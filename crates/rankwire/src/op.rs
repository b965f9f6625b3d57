//! The operations of reductions: those here, or any closure `Fn(T, T) -> T`.
//!
//! An operation must be associative. It need not commute: its operands keep the order of their ranks, and
//! are grouped in the same way in every run. A closure that uses a field or a method of its operands must
//! name their type.
//!
//! On [`Dynamic`] items, a predefined operation works number by number, if those are all of one type.
//!
//! ```
//! # rankwire::launch(3, |world| {
//! let digit = [world.rank() + 1, 10];
//! let append = |[a, a_scale]: [usize; 2], [b, b_scale]: [usize; 2]| [a * b_scale + b, a_scale * b_scale];
//! assert_eq!(world.all_reduce_value(digit, append)?, [123, 1000]);
//! assert_eq!(world.all_reduce_value(world.rank(), rankwire::op::Max)?, 2);
//! # Ok(()) }).unwrap();
//! ```

use std::fmt;
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rankwire_datatype::{Datatype, Named, Operator};
use rankwire_mpi::Runtime;
use rankwire_mpi::coll::{Items, Op, UserFunction};

use crate::data::measures;
use crate::error::ensure;
use crate::memory::copy_item;
use crate::{Data, Dynamic, Item, Result, job};

/// A way to combine two items. It cannot be implemented outside this crate.
///
/// ```
/// # rankwire::launch(2, |world| {
/// use rankwire::op::{Operation, Sum};
///
/// fn combined(world: &rankwire::Communicator, op: impl Operation<u32>) -> rankwire::Result<u32> {
///     world.all_reduce_value(3, op)
/// }
/// assert_eq!((combined(world, Sum)?, combined(world, |a, b| a * b)?), (6, 9));
/// # Ok(()) }).unwrap();
/// ```
pub trait Operation<T: Item>: sealed::Operation<T> {}

impl<T: Item, O: sealed::Operation<T>> Operation<T> for O {}

/// An operation that the target of a [`Window`](crate::Window) can apply: any but a closure.
pub trait Predefined<T: Data>: Operation<T> + sealed::Predefined<T> {}

impl<T: Data, O: sealed::Operation<T> + sealed::Predefined<T>> Predefined<T> for O {}

/// The integers of up to 64 bits, and `i128`. It cannot be implemented outside this crate.
pub trait Integer: Data + sealed::Integer {}

impl<T: Data + sealed::Integer> Integer for T {}

pub(crate) mod sealed {
    use super::*;

    pub trait Operation<T>: Send + Sync {
        /// The result may borrow what `self` does, and falls under the rule of `memory`. `item` is the type of a `T`.
        fn prepare(
            self,
            runtime: &'static Runtime,
            item: impl FnOnce() -> Datatype,
        ) -> Result<(Op, Operands)>;
    }

    pub trait Predefined<T> {
        const OPERATOR: Operator;
    }

    pub trait Integer {}

    /// Tells whether a closure's operands had to be repaired since the last check.
    #[derive(Clone, Default)]
    pub struct Operands(pub(super) Option<Arc<AtomicBool>>);

    impl Operands {
        #[inline]
        pub(crate) fn check(&self) -> Result {
            let were_invalid = self.0.as_ref().is_some_and(|flag| flag.swap(false, Ordering::Relaxed));
            ensure!(!were_invalid, Type, "another rank's operand is no valid value of this rank's type");
            Ok(())
        }
    }
}

/// The core may drop a closure in the middle of any other call, out of which nothing must unwind.
struct Guarded<F>(ManuallyDrop<F>, &'static Runtime);

impl<F> Drop for Guarded<F> {
    fn drop(&mut self) {
        // SAFETY: nothing uses the closure after this.
        job::without_unwinding(self.1, || unsafe { ManuallyDrop::drop(&mut self.0) })
    }
}

impl<T: Data, F: Fn(T, T) -> T + Send + Sync> sealed::Operation<T> for F {
    fn prepare(
        self,
        runtime: &'static Runtime,
        _: impl FnOnce() -> Datatype,
    ) -> Result<(Op, sealed::Operands)> {
        let operands = sealed::Operands(measures::<T>().is_restricted.then(Arc::default));
        let (flag, guarded) = (operands.0.clone(), Guarded(ManuallyDrop::new(self), runtime));
        let combine = move |left: *mut u8, right: *mut u8, count: usize| {
            let Guarded(closure, _) = &guarded;
            // SAFETY: the core gives `count` items on each side, whose fields are initialised.
            let read = |items: *mut u8, index| unsafe {
                let mut item = MaybeUninit::uninit();
                copy_item(items.cast::<T>().wrapping_add(index), item.as_mut_ptr());
                if let (false, Some(flag)) = (T::repair(item.as_mut_ptr()), &flag) {
                    flag.store(true, Ordering::Relaxed);
                }
                item.assume_init()
            };
            job::without_unwinding(runtime, || {
                for index in 0..count {
                    let result = closure(read(left, index), read(right, index));
                    // SAFETY: the right side is writable.
                    unsafe { copy_item(&result, right.cast::<T>().wrapping_add(index)) };
                }
            })
        };
        type Borrowing<'a> = Arc<dyn Fn(*mut u8, *mut u8, usize) + Send + Sync + 'a>;
        // SAFETY: only a lifetime changes. Blocking calls drop the function before they return, and the
        // other forms take only closures that are `'static`.
        let function = unsafe { mem::transmute::<Borrowing, UserFunction>(Arc::new(combine)) };
        Ok((Op::User(function), operands))
    }
}

/// An operation that is chosen at run time, for items of any type. The predefined ones convert into it.
///
/// ```
/// # rankwire::launch(3, |world| {
/// let or = rankwire::op::DynamicOp::new(|_, left, right| right.iter_mut().zip(left).for_each(|(r, l)| *r |= l));
/// assert_eq!(world.all_reduce_value(1u32 << world.rank(), or)?, 7);
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone)]
pub struct DynamicOp(pub(crate) Origin);

type Binder = dyn Fn(&Datatype) -> rankwire_mpi::Result<Op> + Send + Sync;

#[doc(hidden)]
#[derive(Clone)]
pub enum Origin {
    Predefined(Operator),
    /// Gives the operation for a datatype.
    Function(Arc<Binder>),
}

impl DynamicOp {
    /// `combine` gets a datatype, and some items of it on the left and on the right, as the bytes that
    /// [`pack`](crate::View::pack) gives. It leaves `left op right` on the right.
    pub fn new(combine: impl Fn(&crate::Datatype, &[u8], &mut [u8]) + Send + Sync + 'static) -> DynamicOp {
        let combine = Arc::new(combine);
        DynamicOp(Origin::Function(Arc::new(move |item| {
            let (item, runtime) = (crate::Datatype(item.clone()), job::runtime().map_err(|error| error.0)?);
            let guarded = Guarded(ManuallyDrop::new(combine.clone()), runtime);
            Ok(Op::User(Arc::new(move |left, right, count| {
                let Guarded(combine, runtime) = &guarded;
                // SAFETY: the core gives `count` items on each side, and the right side is writable.
                let [left, right] =
                    [left, right].map(|base| unsafe { Items::new(base, count, item.0.clone()) }.buffer());
                let mut result = right.to_vec();
                job::without_unwinding(runtime, || combine(&item, &left.to_vec(), &mut result));
                right.unpack(0, &result);
            })))
        })))
    }
}

impl<T: Item> sealed::Operation<T> for DynamicOp {
    fn prepare(self, _: &'static Runtime, item: impl FnOnce() -> Datatype) -> Result<(Op, sealed::Operands)> {
        let op = match self.0 {
            Origin::Predefined(operator) => predefined(operator, &item()),
            Origin::Function(bind) => bind(&item()),
        };
        Ok((op?, sealed::Operands(None)))
    }
}

/// Items whose type is known only now may be `bool`s, which MPI combines by other operators than integers.
#[inline(always)]
fn predefined(operator: Operator, item: &Datatype) -> rankwire_mpi::Result<Op> {
    let operator = match (operator, item.element()) {
        (Operator::Band, Some(Named::CBool)) => Operator::Land,
        (Operator::Bor, Some(Named::CBool)) => Operator::Lor,
        (Operator::Bxor, Some(Named::CBool)) => Operator::Lxor,
        _ => operator,
    };
    Op::predefined(operator, item)
}

impl fmt::Debug for DynamicOp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("DynamicOp").finish_non_exhaustive()
    }
}

macro_rules! predefined {
    ($($(#[$doc:meta])* $name:ident $operator:ident for integers $(, $other:ident $its_operator:ident)*;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl<T: Integer> sealed::Predefined<T> for $name {
            const OPERATOR: Operator = Operator::$operator;
        }

        $(impl sealed::Predefined<$other> for $name {
            const OPERATOR: Operator = Operator::$its_operator;
        })*

        impl sealed::Predefined<Dynamic> for $name {
            const OPERATOR: Operator = Operator::$operator;
        }

        impl From<$name> for DynamicOp {
            fn from(_: $name) -> DynamicOp {
                DynamicOp(Origin::Predefined(Operator::$operator))
            }
        }

        impl<T: Item> sealed::Operation<T> for $name where $name: sealed::Predefined<T> {
            #[inline]
            fn prepare(self, _: &'static Runtime, item: impl FnOnce() -> Datatype) -> Result<(Op, sealed::Operands)> {
                let operator = <$name as sealed::Predefined<T>>::OPERATOR;
                Ok((predefined(operator, &item())?, sealed::Operands(None)))
            }
        }
    )*};
}

predefined! {
    /// The sum of [`Integer`]s, which wraps, of floats, or of complex numbers.
    Sum Sum for integers, f32 Sum, f64 Sum;
    /// The product of [`Integer`]s, which wraps, of floats, or of complex numbers.
    Product Prod for integers, f32 Prod, f64 Prod;
    /// The least of [`Integer`]s or floats. Any NaN gives NaN.
    Min Min for integers, f32 Min, f64 Min;
    /// The greatest of [`Integer`]s or floats. Any NaN gives NaN.
    Max Max for integers, f32 Max, f64 Max;
    /// `&` of [`Integer`]s or `bool`s.
    And Band for integers, bool Land;
    /// `|` of [`Integer`]s or `bool`s.
    Or Bor for integers, bool Lor;
    /// `^` of [`Integer`]s or `bool`s.
    Xor Bxor for integers, bool Lxor;
    /// The later of two [`Integer`]s, floats or `bool`s. In a window, that is the one from the origin.
    Replace Replace for integers, f32 Replace, f64 Replace, bool Replace;
}

macro_rules! integers {
    ($($type:ident)*) => { $(impl sealed::Integer for $type {})* };
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 usize);

/// The operations on numbers of other crates.
#[cfg(any(feature = "half", feature = "num-complex"))]
macro_rules! optional {
    ($type:ty: $($name:ident $operator:ident),*) => {$(
        impl sealed::Predefined<$type> for $name {
            const OPERATOR: Operator = Operator::$operator;
        }
    )*};
}

#[cfg(feature = "half")]
optional!(half::f16: Sum Sum, Product Prod, Min Min, Max Max, Replace Replace);
#[cfg(feature = "half")]
optional!(half::bf16: Sum Sum, Product Prod, Min Min, Max Max, Replace Replace);
#[cfg(feature = "num-complex")]
optional!(num_complex::Complex<f32>: Sum Sum, Product Prod, Replace Replace);
#[cfg(feature = "num-complex")]
optional!(num_complex::Complex<f64>: Sum Sum, Product Prod, Replace Replace);
