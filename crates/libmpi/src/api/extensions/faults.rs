//! Going on after a rank has died: the interface known as ULFM.

use rankwire_mpi::{Result, recovery};

use crate::roles::*;

pub fn MPIX_Comm_revoke(comm: Comm) -> Result {
    recovery::revoke(&comm);
    Ok(())
}

pub fn MPIX_Comm_shrink(comm: Comm, newcomm: Out<Comm>) -> Result {
    newcomm.derive(Some(recovery::shrink(&comm)?), &comm, &Hints::default())
}

pub fn MPIX_Comm_agree(comm: Comm, flag: InOut<Int>) -> Result {
    let mut agreed = flag.value;
    let result = recovery::agree_on_flag(&comm, &mut agreed);
    flag.set(agreed).and(result)
}

pub fn MPIX_Comm_failure_ack(comm: Comm) -> Result {
    recovery::acknowledge_failures(&comm, usize::MAX);
    Ok(())
}

pub fn MPIX_Comm_failure_get_acked(comm: Comm, failedgrp: Out<Group>) -> Result {
    failedgrp.create(recovery::acknowledged(&comm))
}

pub fn MPIX_Comm_get_failed(comm: Comm, failedgrp: Out<Group>) -> Result {
    failedgrp.create(recovery::failed(&comm))
}
