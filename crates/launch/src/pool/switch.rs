//! A daemon's links, and the channels that it joins across them.
//!
//! It needs no flow control: agents limit what they have under way, and so what can queue here.

use std::collections::HashMap;
use std::io;

use mio::{Registry, Token};

use super::message::Message;
use crate::link::Link;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// For the hub, the `pool start` that ran it. For the others, the hub.
    Founder,
    /// Another daemon, by its place in the roster.
    Member(usize),
    Client,
    /// An agent, or the client that asked for one. Its bytes are channel 0, with no frames of ours.
    Tap,
    /// A tap whose other end has closed. It goes when it is flushed.
    Spent,
}

pub struct Peer {
    pub link: Link,
    pub role: Role,
}

/// A peer, and a channel of its link.
pub type End = (Token, u64);

pub struct Switch {
    registry: Registry,
    pub peers: HashMap<Token, Peer>,
    /// Has both directions of each channel.
    joints: HashMap<End, End>,
    next_token: usize,
}

impl Switch {
    pub fn new(registry: Registry) -> Self {
        Self { registry, peers: HashMap::new(), joints: HashMap::new(), next_token: 0 }
    }

    pub fn add(&mut self, mut link: Link, role: Role) -> io::Result<Token> {
        let token = Token(self.next_token);
        self.next_token += 1;
        link.register(&self.registry, token)?;
        self.peers.insert(token, Peer { link, role });
        Ok(token)
    }

    /// Closes its channels too.
    pub fn remove(&mut self, token: Token) -> Option<Peer> {
        let ends: Vec<_> = self.joints.keys().copied().filter(|end| end.0 == token).collect();
        ends.into_iter().for_each(|end| self.part(end));
        self.peers.remove(&token)
    }

    pub fn find(&self, role: &Role) -> Option<Token> {
        self.peers.iter().find(|(_, peer)| peer.role == *role).map(|(&token, _)| token)
    }

    pub fn send(&mut self, token: Token, message: &Message) {
        if let Some(peer) = self.peers.get_mut(&token) {
            peer.link.send(message);
        }
    }

    pub fn join(&mut self, one: End, other: End) {
        self.joints.extend([(one, other), (other, one)]);
    }

    /// Passes on what has arrived at one end of a channel.
    pub fn forward(&mut self, from: End, bytes: Vec<u8>) {
        if let Some(&to) = self.joints.get(&from) {
            self.write(to, bytes);
        }
    }

    /// Passes on that one end of a channel has closed.
    pub fn part(&mut self, from: End) {
        if let Some(to) = self.joints.remove(&from) {
            self.joints.remove(&to);
            self.close(to);
        }
    }

    pub fn write(&mut self, (token, channel): End, bytes: Vec<u8>) {
        match self.peers.get_mut(&token) {
            Some(Peer { link, role: Role::Tap, .. }) => link.send_bytes(&bytes),
            _ => self.send(token, &Message::Data { channel, bytes }),
        }
    }

    pub fn close(&mut self, (token, channel): End) {
        match self.peers.get_mut(&token) {
            Some(Peer { role: role @ Role::Tap, .. }) => *role = Role::Spent,
            _ => self.send(token, &Message::Close { channel }),
        }
    }

    pub fn flush(&mut self) {
        self.peers.retain(|_, peer| {
            peer.link.flush();
            peer.role != Role::Spent || !peer.link.is_flushed()
        });
    }
}
