//! Carrying a link's messages over TCP, once the provider has failed it.
//!
//! They keep their numbers and credits, so the receiver drops what it has had already. The sender repeats those that have
//! not completed, from their descriptors. That is enough where a completion means that the peer has the message.

use std::collections::{BTreeMap, VecDeque};

use rankwire_datatype::Buffer;
use rankwire_tuning::fixed::fabric::SHORT_MESSAGE;

use super::endpoint::Endpoint;
use super::route::Sent;
use crate::network::{Ending, Malformed, Sink, Token};
use crate::{Header, Peer, socket};

/// The header of a TCP frame that holds such a message. Ranks that share a provider send each other no other frames.
const HEADER: Header = [u64::from_le_bytes(*b"a detour"), 0, 0];

/// What passes between a libfabric endpoint and the sockets.
#[derive(Default)]
pub struct Detours {
    /// The messages that the sockets have been given, and have not written yet.
    handed: BTreeMap<Peer, VecDeque<Sent>>,
    /// Those that have come in part, with their lengths.
    arriving: BTreeMap<Peer, (Vec<u8>, usize)>,
}

impl Detours {
    /// Hands messages to the sockets, and completes those that are written. Returns whether there were any.
    #[inline]
    pub fn relay(&mut self, fabric: &mut Endpoint, sockets: &mut socket::Endpoint) -> bool {
        (fabric.has_detoured() || !self.handed.is_empty()) && self.relay_some(fabric, sockets)
    }

    #[cold]
    fn relay_some(&mut self, fabric: &mut Endpoint, sockets: &mut socket::Endpoint) -> bool {
        let mut moved = false;
        for (peer, sent, message) in fabric.take_detoured() {
            sockets.send_copy(peer, HEADER, &message);
            self.handed.entry(peer).or_default().push_back(sent);
            moved = true;
        }
        self.handed.retain(|&peer, all| {
            let is_written = sockets.has_written_to(peer);
            if is_written {
                all.drain(..).for_each(|sent| fabric.note_relayed(peer, sent));
                moved = true;
            }
            !is_written
        });
        moved
    }

    /// The sink for the sockets.
    pub fn junction<'a>(&'a mut self, fabric: &'a mut Endpoint, engine: &'a mut dyn Sink) -> impl Sink + 'a {
        Junction { detours: self, fabric, engine }
    }
}

/// Gives the fabric what is the fabric's, and the engine all else.
struct Junction<'a> {
    detours: &'a mut Detours,
    fabric: &'a mut Endpoint,
    engine: &'a mut dyn Sink,
}

impl Sink for Junction<'_> {
    fn frame(&mut self, peer: Peer, header: Header, len: usize, start: &[u8]) -> Result<(), Malformed> {
        match header {
            HEADER if len > SHORT_MESSAGE => Err(Malformed),
            HEADER => {
                self.detours.arriving.insert(peer, (Vec::with_capacity(len), len));
                self.more(peer, start)
            }
            _ => self.engine.frame(peer, header, len, start),
        }
    }

    fn more(&mut self, peer: Peer, bytes: &[u8]) -> Result<(), Malformed> {
        let Some((message, len)) = self.detours.arriving.get_mut(&peer) else {
            return self.engine.more(peer, bytes);
        };
        message.extend_from_slice(bytes);
        if message.len() == *len {
            self.fabric.receive_detoured(message, self.engine);
            self.detours.arriving.remove(&peer);
        }
        Ok(())
    }

    fn place_for_more(&mut self, peer: Peer) -> Option<Buffer> {
        if self.detours.arriving.contains_key(&peer) { None } else { self.engine.place_for_more(peer) }
    }

    fn placed(&mut self, peer: Peer, len: usize) {
        self.engine.placed(peer, len);
    }

    fn finished(&mut self, token: Token) {
        self.engine.finished(token);
    }

    fn ended(&mut self, peer: Peer, ending: Ending) {
        self.detours.arriving.remove(&peer);
        if !self.fabric.end_detour(peer, &ending) {
            self.engine.ended(peer, ending);
        }
    }
}
