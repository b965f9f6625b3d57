//! What it takes to put a message on its way to one peer.

use std::io;
use std::net::SocketAddr;

use super::libfabric::{self, Address, socket_address};
use super::provider::Traits;
use super::wire::{Body, HEAD_BYTES, Head, Tag};
use crate::network::Token;
use crate::{Contact, Lookup, Peer, Secret, pipeline_chunk};

pub type Port = libfabric::Port<(Peer, Sent)>;

/// What a send descriptor is being used for.
pub enum Sent {
    Message(u64),
    Write(Token),
    /// A signal or a goodbye, which the engine does not wait for.
    Signal,
}

/// This rank's side, which all its links share.
pub struct Local {
    pub port: Port,
    pub provider: String,
    pub traits: Traits,
    pub me: Peer,
    pub secret: Secret,
    pub lookup: Lookup,
    /// What the next poll reports.
    pub finished: Vec<Token>,
}

impl Local {
    /// The most bytes that follow a head.
    pub fn room(&self) -> usize {
        self.port.longest_message() - HEAD_BYTES
    }

    /// How much of a payload of that length goes in each message.
    pub fn message_chunk(&self, len: usize) -> usize {
        pipeline_chunk(len, self.traits.in_flight(), self.room())
    }

    /// The descriptors that one peer may hold, so that one that is computing does not hold up the rest.
    pub fn share(&self) -> usize {
        (self.port.send_descriptors() / 4).max(2)
    }

    /// The last free descriptor is kept for credits.
    pub fn has_descriptor_for_data(&self) -> bool {
        self.port.free_descriptors() > 1
    }
}

pub struct Route {
    pub peer: Peer,
    pub address: Address,
    /// Where its kernel answers for it, if the provider runs over TCP.
    pub listener: Option<SocketAddr>,
    tag: Tag,
}

impl Route {
    pub fn new(local: &mut Local, peer: Peer, contact: &Contact) -> io::Result<Route> {
        if contact.provider != local.provider {
            let theirs = if contact.provider.is_empty() { "none" } else { &contact.provider };
            return Err(io::Error::other(format!(
                "its libfabric provider is {theirs}, and ours is {}",
                local.provider
            )));
        }
        Ok(Route {
            peer,
            address: local.port.add_peer(&contact.fabric_name)?,
            listener: socket_address(&contact.fabric_name).filter(|_| local.traits.is_over_tcp),
            tag: Tag::new(local.secret, local.me, peer),
        })
    }

    /// Sends a head and the `len` bytes that `fill` writes. Returns false if the provider is not ready.
    pub fn send(
        &self,
        local: &mut Local,
        body: Body,
        [number, limit]: [u64; 2],
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> io::Result<bool> {
        let head = Head { tag: self.tag, from: local.me, number, limit, body };
        let sent = if matches!(body, Body::Signal(_) | Body::Goodbye) {
            Sent::Signal
        } else {
            Sent::Message(number)
        };
        let fill = |message: &mut [u8]| {
            message[..HEAD_BYTES].copy_from_slice(&head.to_bytes());
            fill(&mut message[HEAD_BYTES..]);
        };
        local.port.send(self.address, HEAD_BYTES + len, fill, (self.peer, sent))
    }
}
