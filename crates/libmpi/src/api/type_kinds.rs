//! Finding predefined datatypes by size, precision or parts.

use std::collections::BTreeMap;
use std::sync::Mutex;

use rankwire_datatype::Named;
use rankwire_datatype::Named::{Complex4, Complex8, Complex16, Complex32, Real2, Real4, Real8, Real16};
use rankwire_datatype::Named::{Integer1, Integer2, Integer4, Integer8, Integer16};
use rankwire_mpi::{Result, ensure, error};

use crate::abi;
use crate::objects::datatype::named;
use crate::objects::recipe::Recipe;
use crate::roles::{Int, Out, Size, Type};
use crate::table::lock;

/// gfortran's kinds of real: decimal precision, exponent range, and the real and complex types.
const REALS: &[(i32, i32, Named, Named)] = &[
    (6, 37, Real4, Complex8),
    (15, 307, Real8, Complex16),
    // On aarch64 this is the next kind too, but a job of unlike processors needs the same type on all.
    (18, 4931, Named::LongDouble, Named::CLongDoubleComplex),
    (33, 4931, Real16, Complex32),
];
/// flang has these before them. No datatype is a pair of the second.
const SHORT_REALS: [(i32, i32, Named, Option<Named>); 2] =
    [(3, 4, Real2, Some(Complex4)), (2, 37, Named::Bfloat16, None)];
const INTEGERS: [(i32, Named); 5] =
    [(2, Integer1), (4, Integer2), (9, Integer4), (18, Integer8), (38, Integer16)];

/// The same arguments always give the same handle.
fn kind(combiner: i32, arguments: &[i32], found: Option<Named>) -> Result<u32> {
    type Request = (i32, Vec<i32>, usize);
    static MADE: Mutex<BTreeMap<Request, u32>> = Mutex::new(BTreeMap::new());
    ensure!(
        arguments.iter().any(|&given| given != abi::MPI_UNDEFINED),
        Arg,
        "no precision or range is given"
    );
    let found = found.ok_or_else(|| error!(Arg, "no kind has the precision and range {arguments:?}"))?;
    let (mut made, key) = (lock(&MADE), (combiner, arguments.to_vec(), found as usize));
    if let Some(&handle) = made.get(&key) {
        return Ok(handle);
    }
    let handle = Recipe::new(combiner, false).integers(arguments).finish(found.into())?;
    Ok(*made.entry(key).or_insert(handle))
}

fn real(p: i32, r: i32) -> Option<(Named, Named)> {
    REALS.iter().find(|kind| p <= kind.0 && r <= kind.1).map(|kind| (kind.2, kind.3))
}

/// What the next two give a compiler that has reals of two bytes, if it would choose one of those.
pub fn short_kind(is_complex: bool, p: i32, r: i32) -> Option<Result<u32>> {
    let &(.., real, complex) = SHORT_REALS.iter().find(|kind| p <= kind.0 && r <= kind.1)?;
    Some(match is_complex {
        true => kind(abi::MPI_COMBINER_F90_COMPLEX, &[p, r], complex),
        false => kind(abi::MPI_COMBINER_F90_REAL, &[p, r], Some(real)),
    })
}

pub fn MPI_Type_create_f90_real(p: Int, r: Int, newtype: Out<Type>) -> Result {
    newtype.give(kind(abi::MPI_COMBINER_F90_REAL, &[p, r], real(p, r).map(|(real, _)| real))?)
}

pub fn MPI_Type_create_f90_complex(p: Int, r: Int, newtype: Out<Type>) -> Result {
    newtype.give(kind(abi::MPI_COMBINER_F90_COMPLEX, &[p, r], real(p, r).map(|(_, complex)| complex))?)
}

pub fn MPI_Type_create_f90_integer(r: Int, newtype: Out<Type>) -> Result {
    let found = INTEGERS.iter().find_map(|&(range, integer)| (r <= range).then_some(integer));
    newtype.give(kind(abi::MPI_COMBINER_F90_INTEGER, &[r], found)?)
}

pub fn MPI_Type_match_size(typeclass: Int, size: Size, datatype: Out<Type>) -> Result {
    let choices: &[Named] = match typeclass {
        abi::MPI_TYPECLASS_INTEGER => &[Integer1, Integer2, Integer4, Integer8, Integer16],
        abi::MPI_TYPECLASS_REAL => &[Real2, Real4, Real8, Real16],
        abi::MPI_TYPECLASS_COMPLEX => &[Complex4, Complex8, Complex16, Complex32],
        _ if abi::constant("MPIX_TYPECLASS_LOGICAL") == Some(typeclass.into()) => {
            &[Named::Logical1, Named::Logical2, Named::Logical4, Named::Logical8, Named::Logical16]
        }
        _ => return Err(error!(Arg, "typeclass is {typeclass}, which is not a class of types")),
    };
    let found = choices.iter().find(|choice| choice.size() == size);
    datatype.give(
        named(*found.ok_or_else(|| error!(Arg, "size is {size}, which no type of that class has"))?).handle,
    )
}

/// Only the named pairs exist.
pub fn MPI_Type_get_value_index(value_type: Type, index_type: Type, pair_type: Out<Type>) -> Result {
    let parts = value_type.datatype.as_named().zip(index_type.datatype.as_named());
    let pair = Named::ALL.iter().find(|pair| parts.is_some() && pair.pair() == parts);
    pair_type.give(pair.map_or(abi::MPI_DATATYPE_NULL, |&pair| named(pair).handle))
}
