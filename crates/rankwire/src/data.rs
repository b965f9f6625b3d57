//! The types that can travel, and where their bytes lie.

use std::any::{TypeId, type_name};
use std::cell::RefCell;
use std::collections::HashMap;

use rankwire_datatype::{Datatype, Named, TypeError};

/// A type that can be sent: a number, `bool`, `char`, an array of `Data`, or a type that derives it.
///
/// ```
/// #[derive(Clone, Copy, rankwire::Data)]
/// #[repr(u8)]
/// enum Charge { Negative, Neutral, Positive }
///
/// #[derive(Clone, Copy, rankwire::Data)]
/// struct Particle<T> { position: [T; 3], charge: Charge, is_fixed: bool }
/// ```
///
/// Fields travel in the order of their declaration, without padding. A `bool`, `char` or enum is checked
/// when it arrives. A value that its type does not have becomes `false`, `'\0'` or the first variant, and
/// the call fails with [`InvalidData`](crate::ErrorKind::InvalidData).
///
/// An address means nothing to another rank:
///
/// ```compile_fail,E0277
/// #[derive(Clone, Copy, rankwire::Data)]
/// struct Name(&'static str);
/// ```
///
/// # Safety
/// Only the derive may implement it. Its items are hidden, and may change in any release.
pub unsafe trait Data: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const SHAPE: Shape;

    /// Makes a value of whatever bits the fields hold, and returns whether they were one already.
    ///
    /// # Safety
    /// The fields are initialised and writable. They need not be aligned.
    #[doc(hidden)]
    #[inline]
    unsafe fn repair(_: *mut Self) -> bool {
        true
    }
}

/// Where the bytes of a type lie.
#[doc(hidden)]
pub enum Shape {
    Scalar { named: Named, is_restricted: bool },
    Array { item: &'static Shape, len: usize },
    Struct { size: usize, fields: &'static [(usize, Shape)] },
}

impl Shape {
    /// That of `T`, which is stored as `Bits` but has fewer values.
    pub const fn restricted<T, Bits: Data>() -> Shape {
        assert!(size_of::<T>() == size_of::<Bits>(), "an enum with padding cannot be `Data`");
        Shape::Scalar { named: Bits::SHAPE.named(), is_restricted: true }
    }

    pub(crate) const fn named(&self) -> Named {
        let Shape::Scalar { named, .. } = self else { panic!("only a scalar is predefined") };
        *named
    }

    const fn size(&self) -> usize {
        match *self {
            Shape::Scalar { named, .. } => named.size(),
            Shape::Array { item, len } => item.size() * len,
            Shape::Struct { size, .. } => size,
        }
    }

    const fn measure(&self) -> Measures {
        const NOTHING: Measures =
            Measures { packed: 0, start: usize::MAX, end: 0, is_dense: true, is_restricted: false };
        match *self {
            Shape::Scalar { named, is_restricted } => {
                Measures { packed: named.size(), start: 0, end: named.size(), is_dense: true, is_restricted }
            }
            Shape::Array { len: 0, .. } => NOTHING,
            Shape::Array { item, len } => {
                let one = item.measure();
                Measures { packed: one.packed * len, end: item.size() * (len - 1) + one.end, ..one }
            }
            Shape::Struct { size, mut fields } => {
                let mut all = NOTHING;
                while let [(offset, field), rest @ ..] = fields {
                    let field = field.measure();
                    all.is_dense &= field.is_dense && *offset == all.packed;
                    all.is_restricted |= field.is_restricted;
                    all.packed += field.packed;
                    if field.packed > 0 && *offset + field.start < all.start {
                        all.start = *offset + field.start;
                    }
                    if field.packed > 0 && *offset + field.end > all.end {
                        all.end = *offset + field.end;
                    }
                    fields = rest;
                }
                all.is_dense &= all.packed == size;
                all
            }
        }
    }

    fn compile(&self) -> Result<Datatype, TypeError> {
        match *self {
            Shape::Scalar { named, .. } => Ok(named.into()),
            Shape::Array { item, len } => Datatype::contiguous(len as i64, &item.compile()?),
            Shape::Struct { size, fields } => {
                let offsets: Vec<_> = fields.iter().map(|&(offset, _)| offset as isize).collect();
                let types: Vec<_> =
                    fields.iter().map(|(_, field)| field.compile()).collect::<Result<_, _>>()?;
                let fields = Datatype::structure(&vec![1; fields.len()], &offsets, &types)?;
                Datatype::resized(&fields, 0, size as isize)
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Measures {
    /// The bytes of an item in a message or a file. It is not 0.
    pub packed: usize,
    /// The offset of the first of those bytes in memory.
    pub start: usize,
    /// The offset past the last. Only padding lies beyond.
    pub end: usize,
    /// Whether memory holds just those bytes, in that order.
    pub is_dense: bool,
    /// Whether some bits are no value.
    pub is_restricted: bool,
}

#[inline(always)]
pub(crate) const fn measures<T: Data>() -> Measures {
    const {
        let measures = T::SHAPE.measure();
        assert!(measures.packed > 0, "items of no bytes cannot be counted: send an empty slice instead");
        measures
    }
}

/// The bytes of an item in a message, and what an error calls it.
#[inline(always)]
pub(crate) fn size_and_name<T: Data>() -> (usize, &'static str) {
    (measures::<T>().packed, type_name::<T>())
}

#[inline]
pub(crate) fn datatype<T: Data>() -> Datatype {
    thread_local!(static COMPILED: RefCell<HashMap<TypeId, Datatype>> = RefCell::default());
    if let Shape::Scalar { named, .. } = T::SHAPE {
        return named.into();
    }
    let compile = || T::SHAPE.compile().expect("a type that fits in memory has a datatype");
    COMPILED
        .try_with(|compiled| compiled.borrow_mut().entry(TypeId::of::<T>()).or_insert_with(compile).clone())
        .unwrap_or_else(|_| compile())
}

/// [`Data::repair`] for a type that is stored as `Bits`.
///
/// # Safety
/// As there, and both types have the same size.
#[inline]
pub unsafe fn repair<T, Bits>(item: *mut T, is_valid: impl Fn(Bits) -> bool, fallback: T) -> bool {
    // SAFETY: passed on from the caller.
    unsafe {
        let is_valid = is_valid(item.cast::<Bits>().read_unaligned());
        if !is_valid {
            item.write_unaligned(fallback);
        }
        is_valid
    }
}

macro_rules! numbers {
    ($($type:ty => $named:ident),*) => {$(
        // SAFETY: it has the size of that datatype, and any bits are a value.
        unsafe impl Data for $type {
            const SHAPE: Shape = Shape::Scalar { named: Named::$named, is_restricted: false };
        }
    )*};
}

numbers!(i8 => Int8T, i16 => Int16T, i32 => Int32T, i64 => Int64T, isize => Int64T, i128 => Integer16);
numbers!(u8 => Uint8T, u16 => Uint16T, u32 => Uint32T, u64 => Uint64T, usize => Uint64T);
numbers!(f32 => Float, f64 => Double);
#[cfg(feature = "half")]
numbers!(half::f16 => CFloat16, half::bf16 => Bfloat16);
#[cfg(feature = "num-complex")]
numbers!(num_complex::Complex<f32> => CFloatComplex, num_complex::Complex<f64> => CDoubleComplex);

/// A byte that is no number, and so takes no arithmetic.
#[derive(Clone, Copy)]
struct Byte(#[expect(dead_code, reason = "it gives the size")] u8);

numbers!(Byte => Byte);

// SAFETY: those are its bytes, and any bits are a value. No predefined datatype matches it.
unsafe impl Data for u128 {
    const SHAPE: Shape = <[Byte; 16]>::SHAPE;
}

// SAFETY: it is one byte, of which `repair` leaves only 0 and 1.
unsafe impl Data for bool {
    const SHAPE: Shape = Shape::Scalar { named: Named::CBool, is_restricted: true };

    #[inline]
    unsafe fn repair(item: *mut bool) -> bool {
        // SAFETY: passed on from the caller.
        unsafe { repair(item, |bits: u8| bits <= 1, false) }
    }
}

// SAFETY: it is four bytes, of which `repair` leaves only Unicode's scalar values.
unsafe impl Data for char {
    const SHAPE: Shape = Shape::restricted::<char, u32>();

    #[inline]
    unsafe fn repair(item: *mut char) -> bool {
        // SAFETY: passed on from the caller.
        unsafe { repair(item, |bits| char::from_u32(bits).is_some(), '\0') }
    }
}

// SAFETY: an array is its items and nothing else.
unsafe impl<T: Data, const N: usize> Data for [T; N] {
    const SHAPE: Shape = Shape::Array { item: &T::SHAPE, len: N };

    #[inline]
    unsafe fn repair(array: *mut [T; N]) -> bool {
        // SAFETY: each item lies in the array.
        (0..N).fold(true, |were_valid, index| were_valid & unsafe { T::repair(array.cast::<T>().add(index)) })
    }
}
