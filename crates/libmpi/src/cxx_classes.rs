//! Open MPI 4.1's `mpi.h` puts the `MPI::` classes into every C++ file, which then imports these even if it uses none.

macro_rules! class_members {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> ! {
            eprintln!("rankwire: the program uses the C++ classes in MPI::, which Rankwire does not have");
            crate::raise::abort(crate::abi::MPI_ERR_UNSUPPORTED_OPERATION)
        }
    )*};
}

class_members!(_ZN3MPI3Win4FreeEv _ZN3MPI4CommC2Ev _ZN3MPI8Datatype4FreeEv ompi_mpi_cxx_op_intercept ompi_op_set_cxx_callback);
