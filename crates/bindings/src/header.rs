//! Writing `mpi.h`.

use crate::constants;
use crate::declarations::Function;
use crate::roles::{HANDLES, Handle};

pub fn write(functions: &[Function]) -> String {
    let handles: String = HANDLES
        .iter()
        .filter(|handle| handle.stem != "File")
        .map(|handle| format!("typedef int {};\n", handle.c_type))
        .collect();
    let prototypes = |prefix| {
        let declared = functions.iter().map(move |function| prototype(prefix, function));
        declared.chain(HANDLES.iter().map(move |handle| conversions(prefix, handle)))
    };
    include_str!("mpi.h.in")
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@HANDLES@\n", &handles)
        .replace("@CONSTANTS@\n", &constants::c())
        .replace("@FUNCTIONS@\n", &prototypes("").chain(prototypes("P")).collect::<String>())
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
    format!("{} {prefix}{}({});\n", function.c_return_type(), function.name, parameters.join(", "))
}

fn conversions(prefix: &str, Handle { stem, c_type }: &Handle) -> String {
    let pair = |to, from, integer| {
        format!(
            "{integer} {prefix}MPI_{stem}_{to}({c_type} handle);\n{c_type} {prefix}MPI_{stem}_{from}({integer} handle);\n"
        )
    };
    pair("c2f", "f2c", "MPI_Fint") + &pair("toint", "fromint", "int")
}
