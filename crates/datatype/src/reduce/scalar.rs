//! What each operator does to two values.
//!
//! Every result is fixed to the bit, NaNs included, so it cannot depend on how a loop was compiled.

use std::hint::select_unpredictable;
use std::ops::{BitAnd, BitOr, BitXor};

use half::f16;

use super::wide::{Binary128, Extended};

/// An operator on values of type `T`.
pub(super) trait Operation<T> {
    fn apply(left: T, right: T) -> T;

    /// A cheaper way to the result, which may be wrong where [`Operation::doubts`] says so.
    #[inline(always)]
    fn guess(left: T, right: T) -> T {
        Self::apply(left, right)
    }

    /// It takes two guesses, for one instruction can look at two vectors.
    #[inline(always)]
    fn doubts(_: T, _: T) -> bool {
        false
    }
}

/// An integer or a real number.
pub(super) trait Number: Copy + PartialOrd {
    const ZERO: Self;
    const ONE: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn greater(self, other: Self) -> Self;
    fn lesser(self, other: Self) -> Self;

    /// [`Number::plus`], but of two NaNs it may give either.
    #[inline(always)]
    fn plus_roughly(self, other: Self) -> Self {
        self.plus(other)
    }

    #[inline(always)]
    fn is_either_nan(self, other: Self) -> bool {
        self.partial_cmp(&other).is_none()
    }

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.is_either_nan(self)
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            const ZERO: Self = 0;
            const ONE: Self = 1;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }

            #[inline(always)]
            fn greater(self, other: Self) -> Self {
                self.max(other)
            }

            #[inline(always)]
            fn lesser(self, other: Self) -> Self {
                self.min(other)
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, i128, u8, u16, u32, u64, u128);

trait Settle {
    /// This result of arithmetic on those operands, with the NaN that is due.
    fn settle(self, left: Self, right: Self) -> Self;
}

/// Of two NaNs the processor keeps the first, but the compiler may swap operands. So arithmetic picks
/// the left one itself. The NaN of an invalid operation is negative on x86-64 alone, so that is `invalid` on all. `greater` and `lesser` are IEEE 754's `maximum` and `minimum`: -0 is below +0,
/// and any NaN gives one fixed NaN.
macro_rules! real {
    ($type:ty, one: $one:expr, nan: $nan:expr, invalid: $invalid:expr) => {
        impl Settle for $type {
            #[inline(always)]
            fn settle(self, left: Self, right: Self) -> Self {
                // The compiler's routines for binary128 do not follow the processor.
                let may_differ = !cfg!(target_arch = "x86_64") || size_of::<Self>() == 16;
                if Number::is_nan(left) {
                    left
                } else if may_differ && Number::is_nan(self) & !Number::is_nan(right) {
                    <$type>::from_bits($invalid)
                } else {
                    self
                }
            }
        }

        impl Number for $type {
            const ZERO: Self = <$type>::from_bits(0);
            const ONE: Self = $one;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                (self + other).settle(self, other)
            }

            #[inline(always)]
            fn plus_roughly(self, other: Self) -> Self {
                self + other
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                (self - other).settle(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                (self * other).settle(self, other)
            }

            #[inline(always)]
            fn greater(self, other: Self) -> Self {
                // The two differ only for zeros of unlike sign, and for NaNs.
                let first = if self > other { self } else { other };
                let second = if other > self { other } else { self };
                let either = <$type>::from_bits(first.to_bits() & second.to_bits());
                if Number::is_nan(self) | Number::is_nan(other) { $nan } else { either }
            }

            #[inline(always)]
            fn lesser(self, other: Self) -> Self {
                let first = if self < other { self } else { other };
                let second = if other < self { other } else { self };
                let either = <$type>::from_bits(first.to_bits() | second.to_bits());
                if Number::is_nan(self) | Number::is_nan(other) { $nan } else { either }
            }
        }
    };
}

real!(f16, one: f16::ONE, nan: f16::NAN, invalid: 0xfe00);
real!(f32, one: 1.0, nan: f32::NAN, invalid: 0xffc << 20);
real!(f64, one: 1.0, nan: f64::NAN, invalid: 0xfff8 << 48);
real!(Extended, one: Extended::from_bits(0x3fff8 << 60), nan: Extended::from_bits(0x7fffc << 60), invalid: 0xffffc << 60);
real!(Binary128, one: Binary128::from_bits(0x3fff << 112), nan: Binary128::from_bits(0x7fff8 << 108), invalid: 0xffff8 << 108);

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T> {
    re: T,
    im: T,
}

/// An operand of `MPI_MINLOC` or `MPI_MAXLOC`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Located<V, I> {
    pub value: V,
    pub index: I,
}

impl<V: Number, I: Number> Located<V, I> {
    /// A NaN beats any number, as it does in `MPI_MIN` and `MPI_MAX`. A tie goes to the lower index.
    #[inline(always)]
    fn best(self, other: Self, better: impl Fn(&V, &V) -> bool) -> Self {
        let beats = |a: V, b: V| better(&a, &b) | (a.is_nan() & !b.is_nan());
        let loses =
            beats(other.value, self.value) | (!beats(self.value, other.value) & (other.index < self.index));
        Located {
            value: select_unpredictable(loses, other.value, self.value),
            index: select_unpredictable(loses, other.index, self.index),
        }
    }
}

#[inline(always)]
fn truth<T: Number>(condition: bool) -> T {
    if condition { T::ONE } else { T::ZERO }
}

macro_rules! operations {
    ($($name:ident [$($generics:tt)*] $type:ty, |$a:ident, $b:ident| $result:expr $(, guess $guess:expr, doubts $doubts:expr)?;)*) => {$(
        impl<$($generics)*> Operation<$type> for $name {
            #[inline(always)]
            fn apply($a: $type, $b: $type) -> $type {
                $result
            }

            $(#[inline(always)]
            fn guess($a: $type, $b: $type) -> $type {
                $guess
            }

            #[inline(always)]
            fn doubts($a: $type, $b: $type) -> bool {
                $doubts
            })?
        }
    )*};
}

pub(super) struct Max;
pub(super) struct Min;
pub(super) struct Sum;
pub(super) struct Prod;
pub(super) struct Land;
pub(super) struct Lor;
pub(super) struct Lxor;
pub(super) struct Band;
pub(super) struct Bor;
pub(super) struct Bxor;
pub(super) struct Minloc;
pub(super) struct Maxloc;
pub(super) struct Replace;
pub(super) struct NoOp;

operations! {
    Max [T: Number] T, |a, b| a.greater(b);
    Min [T: Number] T, |a, b| a.lesser(b);
    Sum [T: Number] T, |a, b| a.plus(b), guess a.plus_roughly(b), doubts a.is_either_nan(b);
    Prod [T: Number] T, |a, b| a.times(b);
    Land [T: Number] T, |a, b| truth((a != T::ZERO) & (b != T::ZERO));
    Lor [T: Number] T, |a, b| truth((a != T::ZERO) | (b != T::ZERO));
    Lxor [T: Number] T, |a, b| truth((a != T::ZERO) ^ (b != T::ZERO));
    Band [T: BitAnd<Output = T>] T, |a, b| a & b;
    Bor [T: BitOr<Output = T>] T, |a, b| a | b;
    Bxor [T: BitXor<Output = T>] T, |a, b| a ^ b;
    Sum [T: Number] Complex<T>, |a, b| Complex { re: a.re.plus(b.re), im: a.im.plus(b.im) },
        guess Complex { re: a.re.plus_roughly(b.re), im: a.im.plus_roughly(b.im) },
        doubts a.re.is_either_nan(b.re) | a.im.is_either_nan(b.im);
    Prod [T: Number] Complex<T>, |a, b| Complex {
        re: a.re.times(b.re).minus(a.im.times(b.im)),
        im: a.re.times(b.im).plus(a.im.times(b.re)),
    };
    Minloc [V: Number, I: Number] Located<V, I>, |a, b| a.best(b, V::lt);
    Maxloc [V: Number, I: Number] Located<V, I>, |a, b| a.best(b, V::gt);
    Replace [T] T, |_a, b| b;
    NoOp [T] T, |a, _b| a;
}
