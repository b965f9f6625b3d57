//! What it takes to put a message on its way to one peer.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;

use rankwire_datatype::Buffer;
use rankwire_tuning::fixed::fabric::LONGEST_SHARED;

use super::exposed::Exposed;
use super::libfabric::{self, Address, socket_address};
use super::provider::Traits;
use super::wire::{HEAD_BYTES, Head, Kind, Tag};
use crate::network::Token;
use crate::{Contact, Lookup, Peer, Secret, pipeline_chunk};

pub type Port = libfabric::Port<(Peer, Sent)>;

/// What a send descriptor is being used for.
#[derive(Clone, Copy)]
pub enum Sent {
    Message(u64),
    /// A chunk of the transfer with that token, of that length.
    Chunk(Token, usize),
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
    /// By their keys, the landings whose last write announces itself: who writes, and our token.
    pub announced: HashMap<u64, (Peer, Token)>,
    pub exposed: Exposed,
    /// Whether a link that the provider fails goes on over TCP.
    pub has_detours: bool,
    /// The messages that wait to be handed to TCP.
    pub detoured: Vec<(Peer, Sent, Vec<u8>)>,
}

impl Local {
    /// The most bytes that follow a head.
    pub fn room(&self) -> usize {
        self.port.longest_message() - HEAD_BYTES
    }

    /// The same for several parts together.
    pub fn shared_room(&self) -> usize {
        self.room().min(LONGEST_SHARED)
    }

    /// How much of a payload of that length goes in each operation.
    pub fn chunk(&self, len: usize, longest: usize) -> usize {
        match self.traits.is_stream {
            // The kernel makes its own pipeline, and each operation costs a system call.
            true if len <= longest => len,
            true => len.div_ceil(len.div_ceil(longest)),
            false => pipeline_chunk(len, self.traits.in_flight(), longest),
        }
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
    pub is_detour: bool,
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
            is_detour: false,
            tag: Tag::new(local.secret, local.me, peer),
        })
    }

    /// Sends a head, the `len` bytes that `fill` writes, and a tail. Returns false if the provider is not ready.
    pub fn send(
        &self,
        local: &mut Local,
        kind: Kind,
        [number, limit]: [u64; 2],
        len: usize,
        fill: impl FnOnce(&mut [u8]),
        tail: Option<&Buffer>,
    ) -> io::Result<bool> {
        let sent = if kind == Kind::Parts { Sent::Message(number) } else { Sent::Signal };
        let fill = self.with_head(local, kind, [number, limit], fill);
        if self.is_detour {
            // Only streams have tails, and they take no detour.
            let mut message = vec![0; HEAD_BYTES + len];
            fill(&mut message);
            local.detoured.push((self.peer, sent, message));
            return Ok(true);
        }
        local.port.send(self.address, HEAD_BYTES + len, fill, tail, (self.peer, sent))
    }

    /// The same for parts that are short enough for [`libfabric::Port::inject`].
    #[inline]
    pub fn inject(
        &self,
        local: &mut Local,
        numbers: [u64; 2],
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> io::Result<bool> {
        let fill = self.with_head(local, Kind::Parts, numbers, fill);
        local.port.inject(self.address, HEAD_BYTES + len, fill)
    }

    #[inline]
    fn with_head<F: FnOnce(&mut [u8])>(
        &self,
        local: &Local,
        kind: Kind,
        [number, limit]: [u64; 2],
        fill: F,
    ) -> impl FnOnce(&mut [u8]) + use<F> {
        let head = Head { tag: self.tag, from: local.me, number, limit, kind };
        move |message| {
            head.write(message);
            fill(&mut message[HEAD_BYTES..]);
        }
    }
}
