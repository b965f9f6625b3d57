//! The constants of each ABI, for C and for Rust.

use crate::Abi;
use crate::roles::HANDLES;

pub struct Constant {
    pub name: &'static str,
    pub c_type: &'static str,
    pub value: &'static str,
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
        (value != "-").then_some(Constant { name, c_type, value })
    })
}

pub fn c(abi: Abi) -> String {
    let define = |Constant { name, c_type, value }| match c_type {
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
    let define = |Constant { name, c_type, value }| {
        let rust_type = match c_type {
            "int" => "i32",
            "MPI_Offset" => "i64",
            _ if HANDLES.iter().any(|handle| handle.c_type == c_type) => "u32",
            _ => "isize",
        };
        format!("pub const {name}: {rust_type} = {value};\n")
    };
    let entries: String =
        all(abi).map(|Constant { name, .. }| format!("(\"{name}\", {name} as i64),\n")).collect();
    format!(
        "{}pub const BY_NAME: &[(&str, i64)] = &[\n{entries}];\n",
        all(abi).map(define).collect::<String>()
    )
}
