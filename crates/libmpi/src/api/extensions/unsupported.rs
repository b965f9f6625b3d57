//! The extensions that exist only so that programs load. The headers do not declare them.

use rankwire_mpi::error;

use crate::raise::raise;

fn refuse(call: &str, missing: &str, comm: Option<&usize>) -> i32 {
    let error = error!(UnsupportedOperation, "Rankwire does not support MPICH's {missing}");
    raise(error, call, comm.map(|&handle| handle as u32))
}

/// Each lists its arguments up to the communicator, whose error handler applies.
/// A C function may ignore further arguments, and each of these takes a word.
macro_rules! unsupported {
    ($($missing:literal: $($name:ident($($argument:ident)*))*;)*) => {$($(
        const _: () = {
            #[unsafe(no_mangle)]
            extern "C" fn $name($($argument: usize),*) -> i32 {
                refuse(stringify!($name), $missing, <[usize]>::last(&[$($argument),*]))
            }

            #[unsafe(export_name = concat!("P", stringify!($name)))]
            extern "C" fn for_profilers($($argument: usize),*) -> i32 {
                refuse(stringify!($name), $missing, <[usize]>::last(&[$($argument),*]))
            }
        };
    )*)*};
}

unsupported! {
    "thread communicators":
        MPIX_Threadcomm_init(comm)
        MPIX_Threadcomm_start(comm)
        MPIX_Threadcomm_finish(comm)
        MPIX_Threadcomm_free();
}
