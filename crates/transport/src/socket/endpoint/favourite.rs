//! Reading a socket at once saves a system call over asking the watcher first, if one knows which.
//!
//! One that stays the favourite is hidden from the watcher, which the kernel would have to tell of every packet.

use std::io;

use rankwire_sys::socket::Watched;
use rankwire_tuning::fixed::socket::{POLLS_PER_LOOK, READS_TO_HIDE, STREAK};

use super::Endpoint;
use crate::Peer;
use crate::network::Sink;

#[derive(Default)]
pub struct Favourite {
    token: u64,
    streak: u32,
    reads: u32,
    polls: u32,
    hidden: Option<Peer>,
}

impl Favourite {
    /// The watcher has reported that socket.
    pub fn note(&mut self, token: u64) {
        self.streak = if token == self.token { STREAK.min(self.streak + 1) } else { 0 };
        self.token = token;
    }

    /// The peer's socket is gone.
    pub fn forget(&mut self, peer: Peer) {
        if self.hidden == Some(peer) {
            (self.hidden, self.reads) = (None, 0);
        }
    }
}

pub struct Visit {
    pub has_heard: bool,
    /// Whether the other sockets are to have a turn.
    pub is_time_to_look: bool,
}

impl Endpoint {
    fn socket_to(&mut self, peer: Peer) -> Option<&mut Watched> {
        Some(&mut self.links.get_mut(&peer)?.connection.as_mut()?.socket)
    }

    /// Reads the favourite, if there is one.
    #[inline(always)]
    pub(super) fn visit_favourite(&mut self, sink: &mut dyn Sink) -> io::Result<Visit> {
        let peer = Peer::try_from(self.favourite.token).ok().filter(|_| self.favourite.streak >= STREAK);
        let Some(peer) = peer.filter(|&peer| self.socket_to(peer).is_some_and(|it| !it.wants_room())) else {
            self.reveal_favourite()?;
            return Ok(Visit { has_heard: false, is_time_to_look: true });
        };
        if self.favourite.hidden.is_some_and(|hidden| hidden != peer) {
            self.reveal_favourite()?;
        }
        let has_heard = self.attend(peer, sink);
        if has_heard && self.favourite.hidden.is_none() {
            self.favourite.reads += 1;
            if self.favourite.reads == READS_TO_HIDE {
                self.favourite.hidden = Some(peer);
                self.socket_to(peer).map(Watched::hide);
            }
        }
        self.favourite.polls = self.favourite.polls.wrapping_add(1);
        Ok(Visit { has_heard, is_time_to_look: self.favourite.polls.is_multiple_of(POLLS_PER_LOOK) })
    }

    pub(super) fn reveal_favourite(&mut self) -> io::Result<()> {
        if let Some(socket) = self.favourite.hidden.and_then(|peer| self.socket_to(peer)) {
            socket.reveal()?;
        }
        (self.favourite.hidden, self.favourite.reads) = (None, 0);
        Ok(())
    }
}
