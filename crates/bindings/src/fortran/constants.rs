//! The constants, as Fortran has them.

use crate::Abi;
use crate::constants::{self, Constant};
use crate::roles::HANDLES;

const ONLY_IN_FORTRAN: [(&str, i32); 8] = [
    ("MPI_ADDRESS_KIND", 8),
    ("MPI_COUNT_KIND", 8),
    ("MPI_OFFSET_KIND", 8),
    ("MPI_INTEGER_KIND", 4),
    ("MPI_STATUS_SIZE", 5),
    ("MPI_SOURCE", 3),
    ("MPI_TAG", 4),
    ("MPI_ERROR", 5),
];

struct Parameter {
    name: &'static str,
    c_type: &'static str,
    value: i32,
}

impl Parameter {
    fn is_handle(&self) -> bool {
        HANDLES.iter().any(|handle| handle.c_type == self.c_type)
    }

    fn integer_type(&self) -> &'static str {
        if self.c_type == "MPI_Offset" { "INTEGER(KIND=MPI_OFFSET_KIND)" } else { "INTEGER" }
    }
}

fn in_fortran(Constant { name, c_type, value, .. }: Constant) -> Option<Parameter> {
    let number =
        value.strip_prefix("0x").map_or_else(|| value.parse(), |digits| i64::from_str_radix(digits, 16));
    let value = number.expect("a number") as i32;
    let value = match c_type {
        _ if name.starts_with("MPI_T_") || name.starts_with("MPI_F_") || c_type.ends_with('*') => {
            return None;
        }
        // There is no closing zero.
        "int" if name.starts_with("MPI_MAX_") => value - 1,
        // MPICH numbers the predefined keys of attributes apart from C's.
        "int" if matches!(value >> 24, 0x64 | 0x66) => value + 1,
        _ => value,
    };
    Some(Parameter { name, c_type, value })
}

fn all() -> impl Iterator<Item = Parameter> {
    let own = ONLY_IN_FORTRAN.into_iter().map(|(name, value)| Parameter { name, c_type: "int", value });
    own.chain(constants::all(Abi::Mpich).filter_map(in_fortran))
}

/// What `mpif.h` and the module `mpi` share. It reads alike in fixed and in free form.
pub fn classic() -> String {
    let declare = |each: Parameter| {
        format!("      {} {1}\n      PARAMETER ({1}={2})\n", each.integer_type(), each.name, each.value)
    };
    all().map(declare).collect::<String>() + include_str!("classic.f.in")
}

pub fn header() -> String {
    include_str!("mpif.h.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@CLASSIC@\n", &classic())
}

pub fn f08() -> String {
    let declare = |each: Parameter| match each.is_handle() {
        true => format!("type({0}), parameter :: {1} = {0}({2})\n", each.c_type, each.name, each.value),
        false => format!("{}, parameter :: {} = {}\n", each.integer_type(), each.name, each.value),
    };
    all().map(declare).collect()
}

/// gfortran gives a symbol to each constant of a derived type.
pub fn symbols(abi: Abi) -> String {
    let module = if abi == Abi::OpenMpi { "mpi_f08_types" } else { "mpi_f08_compile_constants" };
    let define = |Parameter { name, value, .. }| {
        let symbol = format!("__{module}_MOD_{}", name.to_lowercase());
        format!("#[unsafe(export_name = \"{symbol}\")]\nstatic {name}: i32 = {value};\n")
    };
    constants::all(abi).filter_map(in_fortran).filter(Parameter::is_handle).map(define).collect()
}
