//! The two streams of a link, which outlive its connections. It knows no sockets and no clock.
//!
//! Each side opens a connection by saying how many bytes it has received, and the other goes on from there. So it does not
//! matter where in a frame the last one broke. In between, TCP's own acknowledgements tell what need no longer be kept.
//! They hold because a side reads an old connection to its end before it opens the next.

use std::io::{self, ErrorKind, IoSliceMut};

use super::inbox::Inbox;
use super::log::Common;
use super::outbox::Outbox;
use super::wire::{PREFIX, Prefix};
use crate::Peer;
use crate::network::Sink;

#[derive(Default)]
pub struct Session {
    pub outbox: Outbox,
    pub inbox: Inbox,
    /// What each side calls its end.
    ours: Option<u64>,
    theirs: Option<u64>,
    /// The peer's end of an earlier session, which is over. It may not know that yet.
    stale: Option<u64>,
    /// As much of the peer's opening as has come on this connection.
    opening: Vec<u8>,
    /// There is a connection, and we know where our stream goes on.
    may_write: bool,
    pub has_bid_farewell: bool,
}

fn broken(how: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, how)
}

impl Session {
    /// Whether it has had a connection.
    pub fn has_begun(&self) -> bool {
        self.ours.is_some()
    }

    pub fn theirs(&self) -> Option<u64> {
        self.theirs
    }

    pub fn may_write(&self) -> bool {
        self.may_write
    }

    /// Returns the first bytes for a new connection. If that is the first, `name` becomes that of our end.
    pub fn open(&mut self, name: u64, stale: Option<u64>) -> [u8; PREFIX] {
        self.opening.clear();
        (self.stale, self.may_write) = (stale, self.outbox.log.written() == 0);
        Prefix::Opening { session: *self.ours.get_or_insert(name), received: self.inbox.received }.encode()
    }

    /// The connection has been read to its end.
    pub fn close(&mut self) {
        self.may_write = false;
    }

    /// The peer has all that was written to this connection, but for that many bytes.
    pub fn acknowledge_all_but(&mut self, len: usize, common: &mut Common) {
        if self.may_write {
            let log = &mut self.outbox.log;
            log.acknowledge(log.written().saturating_sub(len as u64), common);
        }
    }

    /// Whether the peer has our farewell, and so all that came before.
    pub fn has_parted(&self) -> bool {
        self.has_bid_farewell && self.outbox.log.unacknowledged() == 0
    }

    /// See [`Inbox::read`]. After `InvalidData` the session cannot go on.
    #[inline]
    pub fn read(
        &mut self,
        peer: Peer,
        common: &mut Common,
        sink: &mut dyn Sink,
        mut read: impl FnMut(&mut [IoSliceMut]) -> io::Result<usize>,
    ) -> io::Result<bool> {
        if self.opening.len() == PREFIX {
            return self.inbox.read(peer, &mut common.staging, sink, read);
        }
        let rest = &mut common.staging[self.opening.len()..PREFIX];
        match read(&mut [IoSliceMut::new(rest)])? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            got => self.opening.extend_from_slice(&rest[..got]),
        }
        if let Some(&opening) = self.opening.first_chunk() {
            self.resume(&opening, common)?;
        }
        Ok(true)
    }

    #[cold]
    fn resume(&mut self, opening: &[u8; PREFIX], common: &mut Common) -> io::Result<()> {
        match Prefix::decode(opening) {
            Ok(Prefix::Opening { session, received }) if Some(session) != self.stale => {
                if *self.theirs.get_or_insert(session) != session {
                    return Err(broken("it has given up the link"));
                }
                let fits =
                    if self.may_write { received == 0 } else { self.outbox.log.rewind(received, common) };
                if !fits {
                    return Err(broken("its connection broke, and lost data that TCP had acknowledged"));
                }
                self.may_write = true;
            }
            Ok(Prefix::Opening { .. } | Prefix::Farewell) => self.inbox.has_had_farewell = true,
            _ => return Err(broken("it has sent a malformed frame")),
        }
        Ok(())
    }
}
