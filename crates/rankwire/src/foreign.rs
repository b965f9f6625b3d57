//! What `rankwire-c` needs to give our objects to C, and to take C's.

#![allow(missing_docs)]

use std::sync::Arc;

use rankwire_engine::Lane;
use rankwire_mpi::Runtime;
use rankwire_mpi::coll::Op;
use rankwire_mpi::p2p::{self, Claim};
use rankwire_mpi::request::Completion;

use crate::op::{DynamicOp, Origin};
use crate::transfer::{Foreign, Transfer};
use crate::{Data, Datatype, Group, Message, Request, Result, ScopedRequest, Status};

pub fn group_core(group: &Group) -> rankwire_mpi::Group {
    group.core.clone()
}

pub fn group_of(core: rankwire_mpi::Group, runtime: &'static Runtime) -> Group {
    Group { core, runtime }
}

pub fn datatype_core(datatype: &Datatype) -> &rankwire_datatype::Datatype {
    &datatype.0
}

pub fn datatype_of(core: rankwire_datatype::Datatype) -> Datatype {
    Datatype(core)
}

pub fn op_origin(op: &DynamicOp) -> &Origin {
    &op.0
}

pub fn predefined_op(operator: rankwire_datatype::Operator) -> DynamicOp {
    DynamicOp(Origin::Predefined(operator))
}

/// # Safety
/// The operation that `bind` gives touches only the items of that datatype.
pub unsafe fn op_of(
    bind: impl Fn(&rankwire_datatype::Datatype) -> rankwire_mpi::Result<Op> + Send + Sync + 'static,
) -> DynamicOp {
    DynamicOp(Origin::Function(Arc::new(bind)))
}

pub fn message_core(message: Message) -> (&'static Lane, Claim) {
    (message.communicator.core.lane(), message.claim)
}

pub fn status_of<T: Data>(core: &p2p::Status) -> Result<Status> {
    Status::of::<T>(core)
}

/// # Safety
/// Once `foreign` has ended, nothing touches the `buffers`, and they hold valid values.
pub unsafe fn request_of<B: Send + Sync + 'static>(
    lane: &'static Lane,
    foreign: impl Foreign + 'static,
    buffers: B,
) -> Request<(B, Status)> {
    Request::new(Arc::new(Transfer::foreign(lane, Box::new(foreign))), |status| (buffers, status))
}

/// A request's lane, and a function that tells how it has ended, once it has. That makes no progress.
type Watch = (&'static Lane, Box<dyn Fn() -> Option<Completion> + Send + Sync>);

/// A [`Request`] or a [`ScopedRequest`].
pub trait Watched {
    fn watch(&self) -> Watch;
}

fn watch(transfer: Arc<Transfer>) -> Watch {
    (transfer.lane, Box::new(move || transfer.completion()))
}

impl<T: Send + 'static> Watched for Request<T> {
    fn watch(&self) -> Watch {
        watch(self.transfer.clone())
    }
}

impl<T> Watched for ScopedRequest<'_, T> {
    fn watch(&self) -> Watch {
        watch(self.transfer.clone())
    }
}
