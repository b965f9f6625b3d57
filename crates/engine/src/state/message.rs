//! A message that has come before its receive.

use rankwire_transport::Peer;
use rankwire_transport::shm::INLINE;

use super::limits::OVERHEAD;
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
        /// A copy of all of it, if that has come along.
        data: Box<[u8]>,
    },
}

impl Message {
    /// The sender's operation, if that waits for an answer.
    pub fn rendezvous(&self) -> Option<Id> {
        if let Body::Rts { send, .. } = self.body { Some(send) } else { None }
    }

    /// The credit that it has cost, if it is an RTS.
    pub fn cost_of_rts(&self) -> usize {
        OVERHEAD + if let Body::Rts { data, .. } = &self.body { data.len() } else { 0 }
    }

    /// Whether it is an eager message whose data is all here.
    #[inline]
    pub fn is_whole(&self) -> bool {
        self.rendezvous().is_none() && self.data().len() == self.len
    }

    /// As much of an eager message's data as is here.
    #[inline]
    pub fn data(&self) -> &[u8] {
        match &self.body {
            Body::Tiny(bytes) => &bytes[..self.len],
            Body::Stored(bytes) => bytes,
            Body::Rts { .. } => &[],
        }
    }
}
