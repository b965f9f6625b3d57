//! The procedures of Open MPI's modules. The types are in `mpi_f08_types` in 4.1, and in `mpi_types` in 5.0.

use super::{TypeTable, copy, hash};

macro_rules! handles {
    ($($name:literal)*) => {$(
        derived_type!($name, 1, "mpi_f08_types" "mpi_types");
        handles!($name, == "eq");
        handles!($name, != "ne");
    )*};
    ($name:literal, $operator:tt $word:literal) => {
        comparison!(
            $operator,
            concat!("__mpi_f08_types_MOD_ompi_", $name, "_op_", $word),
            concat!("__mpi_types_MOD_ompi_", $name, "_op_", $word)
        );
    };
}

handles!("comm" "datatype" "errhandler" "file" "group" "info" "message" "op" "request" "session" "win");
derived_type!("status", 6, "mpi_f08_types" "mpi_types");
sync_regs!(mpi_f_sync_reg_f08_ pmpi_f_sync_reg_f08_);
