//! What a program can ask about the binary interface.

use rankwire_datatype::Named;
use rankwire_mpi::{Result, ensure, error};

use crate::abi;
use crate::roles::*;

pub fn MPI_Abi_get_version(abi_major: Out<Int>, abi_minor: Out<Int>) -> Result {
    abi_major.set(abi::STANDARD_VERSION.0)?;
    abi_minor.set(abi::STANDARD_VERSION.1)
}

fn size_entry(named: Named) -> (String, String) {
    (format!("{}_size", named.name().to_lowercase()), named.size().to_string())
}

pub fn MPI_Abi_get_info(info: Out<Info>) -> Result {
    info.create([Named::Aint, Named::Count, Named::Offset].map(size_entry).into_iter().collect())
}

pub fn MPI_Abi_get_fortran_info(info: Out<Info>) -> Result {
    let sizes = [Named::Logical, Named::Integer, Named::Real, Named::DoublePrecision].map(size_entry);
    let is_optional = |name: &&str| {
        let kind = name.trim_end_matches(|c: char| c.is_ascii_digit());
        *name == "MPI_DOUBLE_COMPLEX"
            || kind != *name && matches!(kind, "MPI_LOGICAL" | "MPI_INTEGER" | "MPI_REAL" | "MPI_COMPLEX")
    };
    let optional = Named::ALL.iter().map(|named| named.name()).filter(is_optional);
    info.create(
        sizes
            .into_iter()
            .chain(optional.map(|name| (name.to_lowercase() + "_supported", "true".into())))
            .collect(),
    )
}

fn fixed() -> Result {
    Err(error!(Abi, "the library knows Fortran's types already: they are those of gfortran's defaults"))
}

pub fn MPI_Abi_set_fortran_info(_info: Info) -> Result {
    fixed()
}

pub fn MPI_Abi_get_fortran_booleans(
    logical_size: Size,
    logical_true: Address,
    logical_false: Address,
    is_set: Out<Flag>,
) -> Result {
    ensure!(
        matches!(logical_size, 1 | 2 | 4 | 8 | 16),
        Arg,
        "logical_size is {logical_size}, which no LOGICAL has"
    );
    for (place, value) in [(logical_true, 1u128), (logical_false, 0)] {
        place.bytes(logical_size)?.unpack(0, &value.to_le_bytes()[..logical_size]);
    }
    is_set.set(true)
}

pub fn MPI_Abi_set_fortran_booleans(
    _logical_size: Size,
    _logical_true: Address,
    _logical_false: Address,
) -> Result {
    fixed()
}
