//! How an operation ends.

use rankwire_transport::Peer;

use crate::matching::{ANY_SOURCE, ANY_TAG};

/// Why an operation has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The peer is dead.
    Lost,
    /// It is a receive from any source, and a rank that might have been that is dead. One with a request stays posted.
    Held,
    /// These three are the reasons for closing a context: the program has asked for it...
    Revoked,
    /// ...the ranks disagree on a collective...
    Abandoned,
    /// ...or a death has left the others out of step.
    Broken,
    /// The sender could not read the message from its device.
    Spoilt,
    /// A copy from or to our own device has failed.
    Driver,
    /// The message has arrived, but its type is not the receive's. Each is a `Digest::kind`.
    Mistyped { sent: u8, wanted: u8 },
}

/// How an operation ended. A send's says only whether it was cancelled, or has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub source: i32,
    pub tag: i32,
    /// With [`Fault::Lost`], it is the peer.
    pub signature: u32,
    pub cancelled: bool,
    pub fault: Option<Fault>,
    /// The length of the message.
    pub len: usize,
    /// The bytes stored: fewer than `len` if the buffer was too short, or the message ended inside an element.
    pub received: usize,
}

impl Outcome {
    pub const EMPTY: Outcome = Outcome {
        source: ANY_SOURCE,
        tag: ANY_TAG,
        signature: 0,
        cancelled: false,
        fault: None,
        len: 0,
        received: 0,
    };

    pub fn failed(peer: Peer, fault: Fault) -> Outcome {
        Outcome { signature: peer, fault: Some(fault), ..Outcome::EMPTY }
    }
}
