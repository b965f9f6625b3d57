//! Starting, cancelling and freeing requests.

use rankwire_mpi::Result;

use crate::objects::generalized::{Callbacks, Generalized};
use crate::objects::request::{Body, Site};
use crate::roles::*;

pub fn MPI_Start(request: InOut<Request>) -> Result {
    request.value.start()
}

pub fn MPI_Startall(count: Size, array_of_requests: OutArray<Request>) -> Result {
    (0..count).try_for_each(|index| array_of_requests.get(index)?.start())
}

pub fn MPI_Cancel(request: InOut<Request>) -> Result {
    request.value.cancel()
}

pub fn MPI_Request_free(request: InOut<Request>) -> Result {
    request.value.free()?;
    request.give(Request::NULL.0)
}

pub fn MPI_Grequest_start(
    query_fn: QueryFn,
    free_fn: FreeFn,
    cancel_fn: CancelFn,
    extra_state: Address,
    request: Out<Request>,
) -> Result {
    let callbacks = Callbacks { query: query_fn, free: free_fn, cancel: cancel_fn, poll: None };
    let body = Body::Generalized(Generalized::new(callbacks, extra_state.value()));
    request.give(Request::new(Site::of_process()?, body, None)?.0)
}

pub fn MPI_Grequest_complete(request: Request) -> Result {
    request.complete()
}
