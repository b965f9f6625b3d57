//! The three ways to run a collective's plan.

use rankwire_mpi::Result;
use rankwire_mpi::coll::Collective;
use rankwire_mpi::request::Request::Task;

use crate::objects::comm::HasSite;
use crate::roles::{Comm, Hints, Out, Request};

#[inline(always)]
pub fn blocking(plan: impl Collective, comm: &Comm) -> Result {
    comm.run(&plan)
}

pub fn nonblocking(plan: impl Collective, comm: &Comm, request: Out<Request>) -> Result {
    request.give(Request::started(comm.site(), Task(comm.core.clone().start(plan)))?.0)
}

pub fn persistent(plan: impl Collective, comm: &Comm, _: Hints, request: Out<Request>) -> Result {
    let start = comm.core.clone().persist(plan);
    request.give(Request::persistent(comm.site(), move || Ok(Task(start())))?.0)
}
