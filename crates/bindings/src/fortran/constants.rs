//! The constants, as Fortran has them.

use std::fmt::Display;

use crate::Abi;
use crate::constants::{self, Constant};
use crate::roles::HANDLES;

/// The numbers of kinds are each compiler's own, so these go by the decimal digits of an integer.
const KINDS: [(&str, u8); 4] =
    [("MPI_INTEGER_KIND", 9), ("MPI_ADDRESS_KIND", 18), ("MPI_COUNT_KIND", 18), ("MPI_OFFSET_KIND", 18)];

/// It has four bytes whatever a compiler's options make of a plain `INTEGER`.
pub const INTEGER: &str = "INTEGER(KIND=MPI_INTEGER_KIND)";

struct Parameter {
    name: &'static str,
    c_type: &'static str,
    value: i32,
}

impl Parameter {
    fn is_handle(&self) -> bool {
        HANDLES.iter().any(|handle| handle.c_type == self.c_type)
    }

    fn integer_type<'a>(&self, ordinary: &'a str) -> &'a str {
        if self.c_type == "MPI_Offset" { "INTEGER(KIND=MPI_OFFSET_KIND)" } else { ordinary }
    }
}

fn number(text: &str) -> i32 {
    let parsed =
        text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| i64::from_str_radix(digits, 16));
    parsed.expect("a number") as i32
}

fn in_c(abi: Abi, name: &str) -> i32 {
    number(constants::all(abi).find(|constant| constant.name == name).expect("every ABI has it").value)
}

/// How many integers a status has.
pub fn status_size(abi: Abi) -> i32 {
    in_c(abi, "MPI_F_STATUS_SIZE")
}

fn in_fortran(Constant { name, c_type, value, .. }: Constant) -> Option<Parameter> {
    let value = number(value);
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

fn all(abi: Abi) -> impl Iterator<Item = Parameter> {
    let fields = ["MPI_SOURCE", "MPI_TAG", "MPI_ERROR"]
        .map(|name| (name, in_c(abi, &name.replace("MPI_", "MPI_F_")) + 1));
    let own = [("MPI_STATUS_SIZE", status_size(abi))].into_iter().chain(fields);
    own.map(|(name, value)| Parameter { name, c_type: "int", value })
        .chain(constants::all(abi).filter_map(in_fortran))
}

/// It reads alike in fixed and in free form.
fn parameter(declared_type: &str, name: &str, value: impl Display) -> String {
    format!("      {declared_type} {name}\n      PARAMETER ({name}={value})\n")
}

/// The template for the constants of both ABIs.
fn declarations(declare: impl Fn(Parameter) -> String) -> String {
    let kind = |(name, digits)| parameter("INTEGER", name, format_args!("SELECTED_INT_KIND({digits})"));
    let [standard, mpich] = [Abi::Standard, Abi::Mpich].map(|abi| all(abi).map(&declare).collect::<String>());
    format!("{}#if STANDARD_ABI\n{standard}#else\n{mpich}#endif\n", KINDS.map(kind).concat())
}

/// What `mpif.h` and the module `mpi` share. `integer` is the type of most constants.
pub fn classic(integer: &str) -> String {
    declarations(|each| parameter(each.integer_type(integer), each.name, each.value))
        + include_str!("classic.f.in")
}

pub fn f08() -> String {
    declarations(|each| match each.is_handle() {
        true => format!("type({0}), parameter :: {1} = {0}({2})\n", each.c_type, each.name, each.value),
        false => parameter(each.integer_type(INTEGER), each.name, each.value),
    })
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
