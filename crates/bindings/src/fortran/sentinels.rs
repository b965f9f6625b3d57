//! The variables that stand for something by their addresses, such as `MPI_IN_PLACE`.

use super::constants::status_size;
use crate::Abi;

/// Its name in libmpifort, its symbol, and its bytes apart from a status.
type Sentinel = (&'static str, &'static str, usize);

/// The standard ABI leaves their names open, and has these too.
const MPICH: &[Sentinel] = &[
    ("BOTTOM_IN_PLACE_STATUS", "mpipriv1_", 8),
    ("STATUSES_ERRCODES", "mpipriv2_", 4),
    ("ARGVS_ARGV", "mpiprivc_", 2),
    ("UNWEIGHTED", "mpifcmb5_", 4),
    ("WEIGHTS_EMPTY", "mpifcmb9_", 4),
    ("BUFFER_AUTOMATIC", "mpifcmba_", 4),
    ("F08_BOTTOM", "MPIR_F08_MPI_BOTTOM", 4),
    ("F08_IN_PLACE", "MPIR_F08_MPI_IN_PLACE", 4),
    ("F08_STATUS", "MPIR_F08_MPI_STATUS_IGNORE_OBJ", 0),
    ("F08_STATUSES", "MPIR_F08_MPI_STATUSES_IGNORE_OBJ", 0),
    ("F08_ARGV", "__mpi_f08_link_constants_MOD_mpi_argv_null", 1),
    ("F08_ARGVS", "__mpi_f08_link_constants_MOD_mpi_argvs_null", 1),
    ("F08_BUFFER_AUTOMATIC", "__mpi_f08_link_constants_MOD_mpi_buffer_automatic", 4),
    ("F08_ERRCODES", "__mpi_f08_link_constants_MOD_mpi_errcodes_ignore", 4),
    ("F08_UNWEIGHTED", "__mpi_f08_link_constants_MOD_mpi_unweighted", 4),
    ("F08_WEIGHTS_EMPTY", "__mpi_f08_link_constants_MOD_mpi_weights_empty", 4),
];

/// All three bindings share these.
const OPEN_MPI: &[Sentinel] = &[
    ("F08_BOTTOM", "mpi_fortran_bottom_", 4),
    ("F08_IN_PLACE", "mpi_fortran_in_place_", 4),
    ("F08_STATUS", "mpi_fortran_status_ignore_", 0),
    ("F08_STATUSES", "mpi_fortran_statuses_ignore_", 0),
    ("F08_ARGV", "mpi_fortran_argv_null_", 1),
    ("F08_ARGVS", "mpi_fortran_argvs_null_", 1),
    ("F08_BUFFER_AUTOMATIC", "mpi_fortran_buffer_automatic_", 4),
    ("F08_ERRCODES", "mpi_fortran_errcodes_ignore_", 4),
    ("F08_UNWEIGHTED", "mpi_fortran_unweighted_", 4),
    ("F08_WEIGHTS_EMPTY", "mpi_fortran_weights_empty_", 4),
];

fn all(abi: Abi) -> &'static [Sentinel] {
    if abi == Abi::OpenMpi { OPEN_MPI } else { MPICH }
}

/// Rust source that calls libmpifort's macro `variables`.
pub fn variables(abi: Abi) -> String {
    let line = |&(name, symbol, bytes): &Sentinel| {
        let status = if name.contains("STATUS") { 4 * status_size(abi) as usize } else { 0 };
        format!("    {name}: \"{symbol}\", {};\n", bytes + status)
    };
    format!("variables! {{\n{}}}\n", all(abi).iter().map(line).collect::<String>())
}

/// C source for a library in which each symbol is an indirect function. The loader asks such a function for the
/// symbol's address, and it answers from the array `rankwire_sentinels`, in the order of [`variables`].
pub fn aliases(abi: Abi) -> String {
    let alias = |(index, (_, symbol, _))| {
        format!(
            "static void (*find_{index}(void))(void) {{ return rankwire_sentinels[{index}]; }}\n\
             void {symbol}(void) __attribute__((ifunc(\"find_{index}\")));\n"
        )
    };
    let aliases: String = all(abi).iter().copied().enumerate().map(alias).collect();
    format!("void (*rankwire_sentinels[{}])(void);\n{aliases}", all(abi).len())
}
