//! The constants of the ABI, for C and for Rust.

use crate::roles::HANDLES;

struct Constant {
    name: &'static str,
    c_type: &'static str,
    value: &'static str,
}

fn all() -> impl Iterator<Item = Constant> {
    let mut c_type = "";
    include_str!("constants.txt").lines().filter(|line| !line.starts_with('#')).filter_map(move |line| {
        if let Some(section) = line.strip_prefix('[') {
            c_type = section.trim_end_matches(']');
            return None;
        }
        let (name, value) = line.split_once(' ')?;
        Some(Constant { name, c_type, value: value.trim() })
    })
}

pub fn c() -> String {
    let define = |Constant { name, c_type, value }| match c_type {
        "int" if !value.starts_with('-') => format!("#define {name} {value}\n"),
        "int" => format!("#define {name} ({value})\n"),
        _ => format!("#define {name} (({c_type}){value})\n"),
    };
    all().map(define).collect()
}

/// Handles are `u32`, and pointers `isize`. `BY_NAME` lists them all.
pub fn rust() -> String {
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
        all().map(|Constant { name, .. }| format!("(\"{name}\", {name} as i64),\n")).collect();
    format!("{}pub const BY_NAME: &[(&str, i64)] = &[\n{entries}];\n", all().map(define).collect::<String>())
}
