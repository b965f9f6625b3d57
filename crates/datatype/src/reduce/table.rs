//! Which loop serves each operator and type. All of it is worked out at compile time.

use std::ops::{BitAnd, BitOr, BitXor};

use half::{bf16, f16};

use super::Operator;
use super::loops::{Forms, by_copying, by_fields, by_items, everywhere, vectorised};
use super::narrow::{Widened, binary16};
use super::scalar::*;
use super::wide::{Binary128, Extended};
use crate::Named;
use crate::named::{Format, Group, Storage};

pub(super) static LOOPS: [[Option<Forms>; Operator::ALL.len()]; Named::ALL.len()] = {
    let mut table = [[None; Operator::ALL.len()]; Named::ALL.len()];
    let mut i = 0;
    while i < Named::ALL.len() * Operator::ALL.len() {
        let (row, column) = (i / Operator::ALL.len(), i % Operator::ALL.len());
        if is_defined(Operator::ALL[column], Named::ALL[row]) {
            table[row][column] = Some(forms(Operator::ALL[column], Named::ALL[row]));
        }
        i += 1;
    }
    table
};

/// The standard's rules, and the liberties that programs written for MPICH rely on: characters are
/// integers, and the logical operators take the multi-language integers and the real types.
const fn is_defined(operator: Operator, named: Named) -> bool {
    use Group::*;
    let group = named.group();
    let is_integer = matches!(group, CInteger | FortranInteger | MultiLanguage);
    let is_real = matches!(named.storage(), Storage::Real(_));
    match operator {
        Operator::Max | Operator::Min => is_integer || is_real,
        Operator::Sum | Operator::Prod => is_integer || matches!(group, Floating),
        Operator::Land | Operator::Lor | Operator::Lxor => {
            is_real
                || matches!(group, CInteger | MultiLanguage | Logical)
                || matches!(named, Named::Character)
        }
        Operator::Band | Operator::Bor | Operator::Bxor => is_integer || matches!(group, Bits),
        Operator::Minloc | Operator::Maxloc => matches!(group, Located),
        Operator::Replace | Operator::NoOp => named.size() > 0,
    }
}

impl Operator {
    /// Whether the standard defines it for that type, and not only one of the liberties above.
    pub fn is_standard_for(self, named: Named) -> bool {
        let is_logical = matches!(self, Operator::Land | Operator::Lor | Operator::Lxor);
        is_defined(self, named)
            && !matches!(named, Named::Char | Named::Character)
            && (!is_logical || matches!(named.group(), Group::CInteger | Group::Logical))
    }
}

const fn forms(operator: Operator, named: Named) -> Forms {
    match (operator, named.storage()) {
        (Operator::Replace, _) => selection::<Replace>(named),
        (Operator::NoOp, _) => selection::<NoOp>(named),
        (_, Storage::Signed(size) | Storage::Unsigned(size)) => {
            let signed = matches!(named.storage(), Storage::Signed(_));
            match size {
                1 => integer::<i8, u8>(operator, signed),
                2 => integer::<i16, u16>(operator, signed),
                4 => integer::<i32, u32>(operator, signed),
                8 => integer::<i64, u64>(operator, signed),
                _ => integer::<i128, u128>(operator, signed),
            }
        }
        (Operator::Max, Storage::Real(format)) => real::<Max>(format),
        (Operator::Min, Storage::Real(format)) => real::<Min>(format),
        (Operator::Sum, Storage::Real(format)) => real::<Sum>(format),
        (Operator::Prod, Storage::Real(format)) => real::<Prod>(format),
        (Operator::Land, Storage::Real(format)) => real_logic::<Land>(format),
        (Operator::Lor, Storage::Real(format)) => real_logic::<Lor>(format),
        (Operator::Lxor, Storage::Real(format)) => real_logic::<Lxor>(format),
        (Operator::Sum, Storage::Complex(format)) => complex::<Sum>(format),
        (Operator::Prod, Storage::Complex(format)) => complex::<Prod>(format),
        (_, Storage::Pair(value, index)) => match (value.storage(), index.storage()) {
            (Storage::Signed(2), _) => located::<i16, i32>(operator),
            (Storage::Signed(4), _) => located::<i32, i32>(operator),
            (Storage::Signed(8), _) => located::<i64, i32>(operator),
            (Storage::Real(Format::Binary32), Storage::Real(_)) => located::<f32, f32>(operator),
            (Storage::Real(Format::Binary64), Storage::Real(_)) => located::<f64, f64>(operator),
            (Storage::Real(Format::Binary32), _) => located::<f32, i32>(operator),
            (Storage::Real(Format::Binary64), _) => located::<f64, i32>(operator),
            (Storage::Real(Format::Extended), _) => located::<Extended, i32>(operator),
            (Storage::Real(Format::Binary128), _) => located::<Binary128, i32>(operator),
            _ => unreachable!(),
        },
        _ => unreachable!(),
    }
}

/// Only the order of integers depends on their sign.
const fn integer<S: Number, U>(operator: Operator, signed: bool) -> Forms
where
    U: Number + BitAnd<Output = U> + BitOr<Output = U> + BitXor<Output = U>,
{
    match operator {
        Operator::Max if signed => fastest::<S, Max>(),
        Operator::Min if signed => fastest::<S, Min>(),
        Operator::Max => fastest::<U, Max>(),
        Operator::Min => fastest::<U, Min>(),
        Operator::Sum => fastest::<U, Sum>(),
        Operator::Prod => fastest::<U, Prod>(),
        Operator::Land => fastest::<U, Land>(),
        Operator::Lor => fastest::<U, Lor>(),
        Operator::Lxor => fastest::<U, Lxor>(),
        Operator::Band => fastest::<U, Band>(),
        Operator::Bor => fastest::<U, Bor>(),
        Operator::Bxor => fastest::<U, Bxor>(),
        _ => unreachable!(),
    }
}

/// Vector instructions have no lanes of 16 bytes.
const fn fastest<T: Copy, O: Operation<T>>() -> Forms {
    if align_of::<T>() <= 8 { vectorised::<T, O>() } else { plain::<T, O>() }
}

const fn plain<T, O: Operation<T>>() -> Forms {
    everywhere(by_items::<T, O>)
}

const fn real<O>(format: Format) -> Forms
where
    O: Operation<f32> + Operation<f64> + Operation<Extended> + Operation<Binary128>,
{
    match format {
        Format::Binary16 => binary16::<O>(),
        Format::Bfloat16 => vectorised::<bf16, Widened<O>>(),
        Format::Binary32 => vectorised::<f32, O>(),
        Format::Binary64 => vectorised::<f64, O>(),
        Format::Binary128 => plain::<Binary128, O>(),
        Format::Extended => plain::<Extended, O>(),
    }
}

const fn real_logic<O>(format: Format) -> Forms
where
    O: Operation<f32> + Operation<f64> + Operation<Extended> + Operation<Binary128>,
{
    match format {
        Format::Bfloat16 => plain::<bf16, Widened<O>>(),
        Format::Binary32 => plain::<f32, O>(),
        Format::Binary64 => plain::<f64, O>(),
        _ => real::<O>(format),
    }
}

const fn complex<O>(format: Format) -> Forms
where
    O: Operation<Complex<f16>> + Operation<Complex<f32>> + Operation<Complex<f64>>,
    O: Operation<Complex<Extended>> + Operation<Complex<Binary128>>,
{
    match format {
        Format::Binary16 => plain::<Complex<f16>, O>(),
        Format::Binary32 => vectorised::<Complex<f32>, O>(),
        Format::Binary64 => vectorised::<Complex<f64>, O>(),
        Format::Binary128 => plain::<Complex<Binary128>, O>(),
        Format::Extended => plain::<Complex<Extended>, O>(),
        Format::Bfloat16 => unreachable!(),
    }
}

pub(super) const fn located<V: Number, I: Number>(operator: Operator) -> Forms {
    match operator {
        Operator::Minloc => everywhere(by_fields::<V, I, Minloc>),
        Operator::Maxloc => everywhere(by_fields::<V, I, Maxloc>),
        _ => unreachable!(),
    }
}

const fn selection<O>(named: Named) -> Forms
where
    O: Operation<*const u8>,
    O: Operation<Located<u16, i32>> + Operation<Located<u64, i32>> + Operation<Located<u128, i32>>,
{
    everywhere(match (named.size(), named.extent()) {
        (1, 1) => by_copying::<1, O>,
        (2, 2) => by_copying::<2, O>,
        (4, 4) => by_copying::<4, O>,
        (8, 8) => by_copying::<8, O>,
        (16, 16) => by_copying::<16, O>,
        (32, 32) => by_copying::<32, O>,
        (6, 8) => by_fields::<u16, i32, O>,
        (12, 16) => by_fields::<u64, i32, O>,
        (20, 32) => by_fields::<u128, i32, O>,
        _ => unreachable!(),
    })
}
