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
    "streams":
        MPIX_Stream_create()
        MPIX_Stream_free()
        MPIX_Stream_comm_create(comm)
        MPIX_Stream_comm_create_multiplex(comm)
        MPIX_Comm_get_stream(comm)
        MPIX_Stream_send(buf count datatype rank tag comm)
        MPIX_Stream_send_c(buf count datatype rank tag comm)
        MPIX_Stream_isend(buf count datatype rank tag comm)
        MPIX_Stream_isend_c(buf count datatype rank tag comm)
        MPIX_Stream_recv(buf count datatype rank tag comm)
        MPIX_Stream_recv_c(buf count datatype rank tag comm)
        MPIX_Stream_irecv(buf count datatype rank tag comm)
        MPIX_Stream_irecv_c(buf count datatype rank tag comm);
    "operations on GPU streams":
        MPIX_Send_enqueue(buf count datatype rank tag comm)
        MPIX_Send_enqueue_c(buf count datatype rank tag comm)
        MPIX_Isend_enqueue(buf count datatype rank tag comm)
        MPIX_Isend_enqueue_c(buf count datatype rank tag comm)
        MPIX_Recv_enqueue(buf count datatype rank tag comm)
        MPIX_Recv_enqueue_c(buf count datatype rank tag comm)
        MPIX_Irecv_enqueue(buf count datatype rank tag comm)
        MPIX_Irecv_enqueue_c(buf count datatype rank tag comm)
        MPIX_Allreduce_enqueue(sendbuf recvbuf count datatype op comm)
        MPIX_Allreduce_enqueue_c(sendbuf recvbuf count datatype op comm)
        MPIX_Wait_enqueue()
        MPIX_Waitall_enqueue();
    "thread communicators":
        MPIX_Threadcomm_init(comm)
        MPIX_Threadcomm_start(comm)
        MPIX_Threadcomm_finish(comm)
        MPIX_Threadcomm_free();
}
