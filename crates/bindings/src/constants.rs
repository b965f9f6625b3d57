//! The constants of each ABI, for C and for Rust.

use std::collections::HashSet;

use crate::Abi;
use crate::roles::HANDLES;

pub struct Constant {
    pub name: &'static str,
    pub c_type: &'static str,
    pub value: &'static str,
    /// In Open MPI's ABI, a handle is the address of this.
    pub object: Option<&'static str>,
}

pub fn all(abi: Abi) -> impl Iterator<Item = Constant> {
    let mut c_type = "";
    include_str!("constants.txt").lines().filter(|line| !line.starts_with('#')).filter_map(move |line| {
        if let Some(section) = line.strip_prefix('[') {
            c_type = section.trim_end_matches(']');
            return None;
        }
        let mut words = line.split_whitespace();
        let (name, value) = (words.next()?, words.nth(abi as usize)?);
        let object = words.next().filter(|_| abi == Abi::OpenMpi);
        (value != "-").then_some(Constant { name, c_type, value, object })
    })
}

pub fn c(abi: Abi) -> String {
    let define = |Constant { name, c_type, value, object }| match c_type {
        _ if object.is_some() => format!(
            "extern struct rankwire_object {0};\n#define {name} (({c_type})(void *)&{0})\n",
            object.unwrap_or_default()
        ),
        // C++ converts no integer to these enumerations.
        "int" if name.starts_with("MPI_T_CB_") => format!("#define {name} ((MPI_T_cb_safety){value})\n"),
        "int" if !value.starts_with('-') => format!("#define {name} {value}\n"),
        "int" => format!("#define {name} ({value})\n"),
        _ => format!("#define {name} (({c_type}){value})\n"),
    };
    all(abi).map(define).collect()
}

/// Handles are `u32`, and pointers `isize`. `BY_NAME` lists them all.
pub fn rust(abi: Abi) -> String {
    let define = |Constant { name, c_type, value, object }| {
        let rust_type = match c_type {
            "int" => "i32",
            "MPI_Offset" => "i64",
            _ if HANDLES.iter().any(|handle| handle.c_type == c_type) => "u32",
            _ => "isize",
        };
        // Fortran's numbers repeat from kind to kind, and ours must not.
        let kind = object.map_or(String::new(), |_| format!("{:#x} + ", first_of_kind(c_type)));
        format!("pub const {name}: {rust_type} = {kind}{value};\n")
    };
    let entries: String =
        all(abi).map(|Constant { name, .. }| format!("(\"{name}\", {name} as i64),\n")).collect();
    format!(
        "{}pub const BY_NAME: &[(&str, i64)] = &[\n{entries}];\n",
        all(abi).map(define).collect::<String>()
    )
}

/// The library's number for the handle of that kind which is 0 in Open MPI's Fortran.
pub fn first_of_kind(c_type: &str) -> usize {
    HANDLES.iter().position(|handle| handle.c_type == c_type).map_or(0, |kind| (kind + 1) << 8)
}

/// A call of the library's macro `objects`, with the name, the handle and the bytes of each.
pub fn objects() -> String {
    let mut seen = HashSet::new();
    let line = |Constant { name, c_type, object, .. }| {
        let bytes = match c_type {
            "MPI_Group" | "MPI_Info" | "MPI_Request" | "MPI_Message" => 256,
            "MPI_Errhandler" => 1024,
            "MPI_File" => 1536,
            "MPI_Op" => 2048,
            _ => 512,
        };
        object.filter(|&object| seen.insert(object)).map(|object| format!("{object} = {name}, {bytes};\n"))
    };
    format!("objects! {{\n{}}}\n", all(Abi::OpenMpi).filter_map(line).collect::<String>())
}
