//! Extensions that only Open MPI has.

use rankwire_mpi::request::Promise;
use rankwire_mpi::request::Request::Task;
use rankwire_mpi::{Result, recovery};

use crate::objects::comm::HasSite;
use crate::roles::*;

pub fn MPIX_Query_rocm_support() -> Flag {
    false
}

pub fn MPIX_Comm_is_revoked(comm: Comm, flag: Out<Flag>) -> Result {
    flag.set(recovery::is_revoked(&comm))
}

pub fn MPIX_Comm_iagree(comm: Comm, flag: InOut<Int>, request: Out<Request>) -> Result {
    let agreement = recovery::start_agreement(comm.core.clone(), flag.value)?;
    let flag = Late(flag);
    let promise = Promise::spawn(comm.lane(), async move {
        let ((agreed, result), flag) = (agreement.await, flag);
        flag.0.set(agreed).and(result)
    });
    request.give(Request::started(comm.site(), Task(promise))?.0)
}

pub fn MPIX_Comm_ack_failed(comm: Comm, num_to_ack: Size, num_acked: Out<Size>) -> Result {
    num_acked.set(recovery::acknowledge_failures(&comm, num_to_ack))
}

/// No hint of a session can change once it has begun, and the standard lets a library ignore hints.
pub fn MPI_Session_set_info(_session: Session, _info: Hints) -> Result {
    Ok(())
}
