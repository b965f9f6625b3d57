//! What a program can ask about the binary interface.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rankwire_datatype::Named;
use rankwire_mpi::{Result, ensure, error};

use crate::abi;
use crate::roles::*;
use crate::table::lock;

/// What a Fortran binding has said of its compiler. The library takes only what agrees with its own types.
static FORTRAN_INFO: OnceLock<Hints> = OnceLock::new();
static HAS_BOOLEANS: AtomicBool = AtomicBool::new(false);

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
    FORTRAN_INFO.get().map_or_else(|| info.give(abi::MPI_INFO_NULL), |known| info.create(known.clone()))
}

pub fn MPI_Abi_set_fortran_info(info: Info) -> Result {
    let given = lock(&info).clone();
    for (key, ours) in [Named::Logical, Named::Integer, Named::Real, Named::DoublePrecision].map(size_entry) {
        let theirs = given.get(&key).unwrap_or(ours.as_ref());
        ensure!(*theirs == *ours, Abi, "{key} is {}, but the library knows only {ours}", theirs.display());
    }
    FORTRAN_INFO.set(given).map_err(|_| error!(Abi, "Fortran's types have been described before"))
}

/// True and false, as the library's reductions write them.
fn booleans(logical_size: usize) -> Result<[Vec<u8>; 2]> {
    let is_known = matches!(logical_size, 1 | 2 | 4 | 8 | 16);
    ensure!(is_known, Arg, "logical_size is {logical_size}, which no LOGICAL has");
    Ok([1u128, 0].map(|value| value.to_le_bytes()[..logical_size].to_vec()))
}

pub fn MPI_Abi_get_fortran_booleans(
    logical_size: Size,
    logical_true: Address,
    logical_false: Address,
    is_set: Out<Flag>,
) -> Result {
    for (place, value) in [logical_true, logical_false].into_iter().zip(booleans(logical_size)?) {
        place.bytes(logical_size)?.unpack(0, &value);
    }
    is_set.set(HAS_BOOLEANS.load(Ordering::Relaxed))
}

pub fn MPI_Abi_set_fortran_booleans(
    logical_size: Size,
    logical_true: Address,
    logical_false: Address,
) -> Result {
    for (place, value) in [logical_true, logical_false].into_iter().zip(booleans(logical_size)?) {
        ensure!(
            place.bytes(logical_size)?.to_vec() == value,
            Abi,
            "the library knows only 1 and 0 as logicals"
        );
    }
    ensure!(
        !HAS_BOOLEANS.swap(true, Ordering::Relaxed),
        Abi,
        "Fortran's logicals have been described before"
    );
    Ok(())
}
