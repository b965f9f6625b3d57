//! How each of Fortran's arguments becomes C's: Rust expressions over the functions of libmpifort.
//!
//! A temporary in such an expression writes its result back when the call's statement ends.

use super::handles;
use super::procedure::{AT_ROOT, Argument, Binding, Procedure, Type};
use crate::Abi;

/// What a call does with an array section that has gaps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    /// It works on a contiguous copy, until it returns or its request completes.
    Staged,
    /// A datatype describes it if one can, and otherwise it is staged.
    DescribedOrStaged,
    /// A later call ends the access, so a datatype describes the section.
    Described,
    /// It keeps the memory itself.
    Refused,
    /// Only the first element matters.
    First,
}

pub fn section(procedure: &Procedure, argument: &Argument) -> Option<Section> {
    if !procedure.takes_descriptors() || argument.dummy != Some(Type::Choice) {
        return None;
    }
    let name = procedure.function.name.trim_end_matches("_c");
    let has = |wanted: &str| procedure.arguments.iter().any(|other| other.c.name == wanted);
    Some(if has("target_count") || name.ends_with("_begin") {
        Section::Described
    } else if has("partitions")
        || name.to_lowercase().contains("attach")
        || matches!(name, "MPI_Win_create" | "MPIX_Checkpoint_register")
    {
        Section::Refused
    } else if has("win") || name.ends_with("_end") || matches!(name, "MPI_Get_address" | "MPI_Free_mem") {
        Section::First
    } else if matches!(
        argument.parameter.role.as_str(),
        "SendBuffer" | "RecvBuffer" | "SendPart" | "RecvPart"
    ) {
        // The others share their datatype with another buffer or an operation, or have displacements.
        Section::DescribedOrStaged
    } else {
        Section::Staged
    })
}

/// Whether the buffer holds its count of items for each rank or neighbour.
pub fn is_for_each_rank(procedure: &Procedure, buffer: &Argument) -> bool {
    let name = procedure.function.name.to_lowercase();
    name.contains("alltoall") || name.contains(if buffer.is_input() { "scatter" } else { "gather" })
}

/// The dummy argument `x` is `f_x`, and the length of a string is `len_x`.
pub fn expression(procedure: &Procedure, argument: &Argument) -> String {
    special(procedure, argument)
        .unwrap_or_else(|| ordinary(procedure, argument))
        .replace('@', &format!("f_{}", argument.c.name))
        .replace('#', &format!("len_{}", argument.c.name))
}

/// Where the standard gives an argument another meaning in Fortran.
fn special(procedure: &Procedure, argument: &Argument) -> Option<String> {
    let (function, name) = (procedure.function.name.as_str(), argument.c.name.as_str());
    let width = if procedure.is_from_mpi_1() { "i32" } else { "i64" };
    let count = if function.ends_with("_c") { "i64" } else { "i32" };
    let object_and_key = || {
        let [object, key] = [0, 1].map(|index| &procedure.arguments[index]);
        format!("{} as u64, f_{}", expression(procedure, object), key.c.name)
    };
    let is_getter =
        procedure.arguments.iter().any(|other| other.c.name == "attribute_val" && !other.is_input());
    let is_keymaker = function.to_lowercase().ends_with("create_keyval") || function == "MPI_Keyval_create";
    let at_root = AT_ROOT;
    Some(match name {
        "indx" if !argument.is_array() => "Index::new(@).c()".into(),
        "array_of_indices" => "Indices::new(@, f_outcount).c()".into(),
        "buflen" | "pset_len" => "Room::new(@).c()".into(),
        "buffer_addr" if procedure.binding == Binding::Classic => "Detached::new(null_mut()).c()".into(),
        "buffer_addr" => "Detached::new(@).c()".into(),
        "weights" | "sourceweights" | "destweights" => "weights(@)".into(),
        "array_of_errcodes" => "errcodes(@)".into(),
        "argv" if argument.dummy.is_some() => format!("Texts::list(@, #, {at_root}).c()"),
        "array_of_commands" => format!("Texts::array(@, #, value(f_count), {at_root}).c()"),
        "array_of_argv" => format!("TextLists::new(@, #, value(f_count), {at_root}).c()"),
        "key" | "value" | "command" if argument.is_input() && argument.dummy == Some(Type::Text) => {
            "Text::trimmed(@, #).c()".into()
        }
        "attribute_val" if is_getter => {
            format!("Attribute::<{width}>::new({}, @, f_flag).c()", object_and_key())
        }
        "attribute_val" => {
            format!("NewAttribute::new({}, value::<{width}>(@).into()).c()", object_and_key())
        }
        _ if argument.parameter.role == "Keyval" && is_getter => "key_in_c(@)".into(),
        _ if argument.parameter.role == "Keyval" && is_keymaker => format!("NewKey::<{width}>::new(@).c()"),
        "extra_state" if is_keymaker => format!("value::<{width}>(@) as *mut u8"),
        "query_fn" | "free_fn" | "cancel_fn" => format!("generalized::{name} as *mut u8"),
        "extra_state" if function == "MPI_Grequest_start" => {
            "generalized::state(f_query_fn, f_free_fn, f_cancel_fn, @)".into()
        }
        "read_conversion_fn" | "write_conversion_fn" => {
            format!("datarep::unless_null(@, datarep::{name}::<{count}> as *mut u8)")
        }
        "dtype_file_extent_fn" => "datarep::extent_fn as *mut u8".into(),
        "extra_state" => {
            "datarep::state(f_read_conversion_fn, f_write_conversion_fn, f_dtype_file_extent_fn, @)".into()
        }
        _ if argument.c.c_type == "MPI_Aint" && procedure.is_from_mpi_1() => match () {
            () if argument.is_by_value() => "value::<i32>(@).into()".into(),
            () if argument.is_array() => "Widened::new(@, value(f_count)).c()".into(),
            () if argument.c.name == "address" => "Address::new(@).c()".into(),
            () => "Narrowed::new(@).c()".into(),
        },
        _ => return None,
    })
}

fn ordinary(procedure: &Procedure, argument: &Argument) -> String {
    let buffer = procedure.arguments.iter().find(|first| std::ptr::eq(first.parameter, argument.parameter));
    let is_described = |buffer: &&Argument| {
        matches!(section(procedure, buffer), Some(Section::Described | Section::DescribedOrStaged))
    };
    if let Some(buffer) = buffer.filter(is_described) {
        let described = format!("f_{}", buffer.c.name);
        return match argument.dummy {
            Some(Type::Choice) => format!("{described}.address"),
            Some(Type::Handle(_)) if procedure.abi == Abi::Mpich => format!("{described}.datatype"),
            Some(Type::Handle(kind)) => {
                format!("c::{}({described}.datatype)", handles::conversions(procedure.abi, kind)[0])
            }
            _ => format!("{described}.count as _"),
        };
    }
    match (&argument.dummy, section(procedure, argument)) {
        (None, _) => "Default::default()",
        (_, Some(Section::Staged)) => "@.c()",
        (_, Some(Section::First)) => "section!(@).first()",
        (_, Some(_)) => "@",
        (Some(Type::Choice), _) => "buffer(@)",
        (Some(Type::Status(_)), _) => "status(@)",
        (Some(Type::Text), _) if argument.is_input() => "Text::new(@, #).c()",
        (Some(Type::Text), _) => "OutText::new(@, #).c()",
        (Some(Type::Handle(kind)), _) if procedure.abi != Abi::Mpich => {
            return handles::expression(procedure, argument, kind);
        }
        (Some(Type::Handle("MPI_File")), _) if argument.is_by_value() => "u64::from(value::<u32>(@))",
        (Some(Type::Handle("MPI_File")), _) => "Narrowed::new(@).c()",
        (Some(Type::Handle(_)), _) if argument.is_by_value() => "value::<i32>(@)",
        _ if argument.is_by_value() => "value(@)",
        _ => "@",
    }
    .to_string()
}
