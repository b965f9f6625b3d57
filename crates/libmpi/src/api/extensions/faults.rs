//! Going on after a rank has died: the interface known as ULFM.

use rankwire_mpi::Result;

use crate::roles::*;

pub fn MPIX_Comm_revoke(comm: Comm) -> Result {
    comm.revoke();
    Ok(())
}

pub fn MPIX_Comm_shrink(comm: Comm, newcomm: Out<Comm>) -> Result {
    newcomm.derive(Some(comm.shrink()?), &comm, &Hints::default())
}

pub fn MPIX_Comm_agree(comm: Comm, flag: InOut<Int>) -> Result {
    let mut agreed = flag.value;
    let result = comm.agree_on_flag(&mut agreed);
    flag.set(agreed).and(result)
}

pub fn MPIX_Comm_failure_ack(comm: Comm) -> Result {
    comm.acknowledge_failures();
    Ok(())
}

pub fn MPIX_Comm_failure_get_acked(comm: Comm, failedgrp: Out<Group>) -> Result {
    failedgrp.create(comm.acknowledged())
}

pub fn MPIX_Comm_get_failed(comm: Comm, failedgrp: Out<Group>) -> Result {
    failedgrp.create(comm.failed())
}
