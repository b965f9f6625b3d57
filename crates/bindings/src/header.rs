//! Writing the C header of each ABI.

use crate::declarations::Function;
use crate::roles::{HANDLES, Handle};
use crate::{Abi, constants};

pub fn write(abi: Abi, functions: &[Function]) -> String {
    let handle_type = |Handle { c_type, .. }: &Handle| match (abi, *c_type) {
        // C++ puts the names of the structures into symbols.
        (Abi::Mpich, "MPI_File") => "typedef struct ADIOI_FileD *MPI_File;\n".to_string(),
        (Abi::Mpich, _) => format!("typedef int {c_type};\n"),
        (Abi::OpenMpi, _) => {
            let kind = match *c_type {
                "MPI_Comm" => "communicator".into(),
                "MPI_Session" => "instance".into(),
                other => other.replace("MPI_", "").to_lowercase(),
            };
            format!("typedef struct ompi_{kind}_t *{c_type};\n")
        }
        (Abi::Standard, _) => format!("typedef struct {} *{c_type};\n", c_type.replace("MPI_", "MPI_ABI_")),
    };
    let frame = match abi {
        Abi::Mpich => include_str!("header/mpich.h.in"),
        Abi::OpenMpi => include_str!("header/openmpi.h.in"),
        Abi::Standard => include_str!("header/standard.h.in"),
    };
    let prototypes = |prefix| {
        let declared = functions.iter().map(move |function| prototype(prefix, function));
        declared.chain(HANDLES.iter().map(move |handle| conversions(prefix, handle)))
    };
    frame
        .replace("@COMMON@\n", include_str!("header/common.h.in"))
        .replace("@ATTRIBUTE_CALLBACKS@\n", &attribute_callbacks(abi))
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@HANDLES@\n", &HANDLES.iter().map(handle_type).collect::<String>())
        .replace("@CONSTANTS@\n", &constants::c(abi))
        .replace("@FUNCTIONS@\n", &prototypes("").chain(prototypes("P")).collect::<String>())
}

/// In Open MPI's ABI, each is a function. Elsewhere most are null.
fn attribute_callbacks(abi: Abi) -> String {
    if abi != Abi::OpenMpi {
        return include_str!("header/callbacks.h.in").into();
    }
    let mut text = String::new();
    for (prefix, kind) in [("", "Comm"), ("COMM_", "Comm"), ("TYPE_", "Type"), ("WIN_", "Win")] {
        for (action, role) in [("DUP", "copy"), ("NULL_COPY", "copy"), ("NULL_DELETE", "delete")] {
            let name = format!("MPI_{prefix}{action}_FN");
            text +=
                &format!("MPI_{kind}_{role}_attr_function OMPI_C_{name};\n#define {name} OMPI_C_{name}\n");
        }
    }
    text
}

fn prototype(prefix: &str, function: &Function) -> String {
    let mut parameters: Vec<&str> = function.c_parameters().map(|c| c.declaration.as_str()).collect();
    if parameters.is_empty() {
        parameters.push("void");
    }
    // Its further arguments are for profilers, and are never read here.
    if function.name == "MPI_Pcontrol" {
        parameters.push("...");
    }
    let mut parameters = parameters.join(", ");
    // These left the standard before it had `const`, and profilers that define them must match.
    if matches!(function.name.as_str(), "MPI_Address" | "MPI_Type_hindexed" | "MPI_Type_struct") {
        parameters = parameters.replace("const ", "");
    }
    format!("{} {prefix}{}({parameters});\n", function.c_return_type(), function.name)
}

fn conversions(prefix: &str, Handle { stem, c_type }: &Handle) -> String {
    let pair = |to, from, integer| {
        format!(
            "{integer} {prefix}MPI_{stem}_{to}({c_type} handle);\n{c_type} {prefix}MPI_{stem}_{from}({integer} handle);\n"
        )
    };
    pair("c2f", "f2c", "MPI_Fint") + &pair("toint", "fromint", "int")
}
