//! What a send or receive ends with, and what a thread shows while it waits for one.

use rankwire_datatype::Digest;
pub use rankwire_engine::Outcome as Status;
use rankwire_engine::{Envelope, Fault, Focus, Label, Peer, Pending};

use crate::{Error, Result, error};

/// Whether the operation has failed, or its message was cut short.
#[inline(always)]
pub fn check(status: &Status) -> Result {
    if status.received == status.len && status.fault.is_none() { Ok(()) } else { Err(failure(*status)) }
}

/// The error of a status that does not pass [`check`].
#[cold]
pub fn failure(Status { source, tag, signature, len, received, fault, .. }: Status) -> Error {
    match fault {
        None => error!(
            Truncate,
            "the message from rank {source} with tag {tag} has {len} bytes, but the receive's count and datatype take {received}"
        ),
        Some(Fault::Lost) => error!(ProcFailed, "rank {signature} of the world has failed"),
        Some(Fault::Held | Fault::Broken) => error!(ProcFailed, "a member of the communicator has failed"),
        Some(Fault::Spoilt) => error!(Other, "rank {source} could not read its message from the GPU"),
        Some(Fault::Driver) => {
            rankwire_gpu::last_failure().map_or_else(|| error!(Other, "a GPU has failed"), Error::from)
        }
        Some(Fault::Revoked) => error!(Revoked, "the communicator has been revoked"),
        Some(Fault::Abandoned) => {
            error!(NotSame, "mismatched collectives: another rank has given up the call")
        }
        Some(Fault::Mistyped { sent, wanted }) => {
            let [sent, wanted] = [sent, wanted].map(Digest::describe);
            let another = if sent == wanted { "another mixture" } else { wanted };
            error!(Type, "rank {source} has sent {sent}, but the receive's datatype has {another}")
        }
    }
}

pub(crate) fn focus_on(peer: Peer, envelope: Envelope) -> Focus {
    Focus::Other(pending_receive(peer, envelope))
}

/// How a diagnosis sees a wait for that message.
pub(crate) fn pending_receive(peer: Peer, envelope: Envelope) -> Pending {
    Pending { peer, is_send: false, label: Some(Label { envelope, signature: 0 }) }
}
