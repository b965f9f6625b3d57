//! What is particular to Open MPI's Fortran, where a handle is another number than in C.

use super::procedure::{AT_ROOT, Argument, Procedure};
use crate::roles::HANDLES;

/// The expression for a handle of that C type, a place for one, or an array of them.
pub fn handle(procedure: &Procedure, argument: &Argument, c_type: &str) -> String {
    let stem = HANDLES.iter().find(|handle| handle.c_type == c_type).expect("a handle").stem;
    let (to_c, from_c) = (format!("c::PMPI_{stem}_f2c"), format!("c::PMPI_{stem}_c2f"));
    if argument.is_by_value() {
        return format!("{to_c}(value(@))");
    }
    let function = procedure.function.name.to_lowercase();
    let has = |name: &str| procedure.arguments.iter().any(|other| other.c.name == name);
    let is_sent = argument.c.name.starts_with("send");
    let len = match () {
        () if !argument.is_array() => "1".into(),
        () if function.contains("neighbor_alltoallw") => format!("neighbours(f_comm, {is_sent})"),
        () if function.contains("alltoallw") && is_sent => {
            "if is_in_place(f_sendbuf) { 0 } else { peers(f_comm) }".into()
        }
        () if function.contains("alltoallw") => "peers(f_comm)".into(),
        () if has("root") => format!("if {AT_ROOT} {{ value(f_count) }} else {{ 0 }}"),
        () => {
            let count = ["max_datatypes", "incount", "count"].into_iter().find(|name| has(name));
            format!("value(f_{})", count.expect("an array has a length"))
        }
    };
    format!("Handles::new(@, {len}, {to_c}, {from_c}).c()")
}

/// The function that stands in for C's, if this one takes a callback that is given a handle.
pub fn stand_in(procedure: &Procedure) -> Option<String> {
    let name = procedure.function.name.replace("MPI_Errhandler_create", "MPI_Comm_create_errhandler");
    (name == "MPI_Op_create" || name.ends_with("_create_errhandler")).then(|| format!("callbacks::{name}"))
}

/// The declarations of the conversions.
pub fn imports() -> String {
    let pair = |stem| {
        format!("pub safe fn PMPI_{stem}_f2c(_: i32) -> u64;\npub fn PMPI_{stem}_c2f(_: u64) -> i32;\n")
    };
    HANDLES.iter().map(|handle| pair(handle.stem)).collect()
}

/// `MPI_Sizeof` has a procedure for each kind and rank.
pub fn sizes() -> String {
    let numbers = [("int", 8..=64, 8), ("real", 32..=128, 8), ("complex", 32..=128, 4)].into_iter().flat_map(
        |(family, widths, bits_per_byte)| {
            let widths = widths.filter(|bits: &u32| bits.is_power_of_two());
            widths.map(move |bits| (format!("{family}{bits}"), bits / bits_per_byte))
        },
    );
    let mut text = String::new();
    for (kind, bytes) in numbers.chain([("character".into(), 1), ("logical".into(), 4)]) {
        for shape in (1..=15).map(|rank| format!("r{rank}")).chain(["scalar".into()]) {
            for prefix in ["", "p"] {
                text += &format!(
                    "crate::module_procedures::fixed_size!({bytes}, \"{prefix}mpi_sizeof_{kind}_{shape}_\");\n"
                );
            }
        }
    }
    text
}
