//! A message that has come before its receive.

use rankwire_transport::Peer;
use rankwire_transport::shm::INLINE;

use crate::frame::Label;
use crate::slab::Id;

pub struct Message {
    pub peer: Peer,
    pub label: Label,
    pub len: usize,
    pub body: Body,
}

pub enum Body {
    Tiny([u8; INLINE]),
    /// The bytes that have arrived so far.
    Stored(Vec<u8>),
    /// The data is still with the sender, at that address if it is not zero.
    Rts {
        send: Id,
        address: u64,
    },
}

impl Message {
    /// The sender's operation, if that waits for an answer.
    pub fn rendezvous(&self) -> Option<Id> {
        if let Body::Rts { send, .. } = self.body { Some(send) } else { None }
    }

    /// As much of the data as is here.
    pub fn data(&self) -> &[u8] {
        match &self.body {
            Body::Tiny(bytes) => &bytes[..self.len],
            Body::Stored(bytes) => bytes,
            Body::Rts { .. } => &[],
        }
    }
}
