//! What is particular to Open MPI's Fortran.

use super::procedure::Procedure;

/// The function that stands in for C's, if this one takes a callback that is given a handle.
pub fn stand_in(procedure: &Procedure) -> Option<String> {
    let name = procedure.function.name.replace("MPI_Errhandler_create", "MPI_Comm_create_errhandler");
    (name == "MPI_Op_create" || name.ends_with("_create_errhandler")).then(|| format!("callbacks::{name}"))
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
