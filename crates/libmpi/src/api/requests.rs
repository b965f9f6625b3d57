//! Starting, cancelling and freeing requests.

use rankwire_mpi::{Result, ensure};

use crate::objects::generalized::{Callbacks, Generalized};
use crate::objects::request::{Body, Site};
use crate::process;
use crate::roles::*;

pub fn MPI_Start(request: InOut<Request>) -> Result {
    request.value.start()
}

pub fn MPI_Startall(count: Length, array_of_requests: OutArray<Request>) -> Result {
    process::runtime()?.engine.start_together(count, |index| array_of_requests.get(index)?.start())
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
    let given = [
        ("query_fn", query_fn.is_some()),
        ("free_fn", free_fn.is_some()),
        ("cancel_fn", cancel_fn.is_some()),
    ];
    for (name, is_given) in given {
        ensure!(is_given, Arg, "{name} is NULL");
    }
    let callbacks = Callbacks { query: query_fn, free: free_fn, cancel: cancel_fn, poll: None };
    let body = Body::Generalized(Generalized::new(callbacks, extra_state.value()));
    request.give(Request::new(Site::of_process()?, body, None)?.0)
}

pub fn MPI_Grequest_complete(request: Request) -> Result {
    request.complete()
}
