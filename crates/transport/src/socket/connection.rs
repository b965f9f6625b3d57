//! A socket whose handshake is done, and which carries a session for as long as it lasts.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use rankwire_sys::host::die;
use rankwire_sys::socket::{Watched, is_bad_address};
use rankwire_tuning::fixed::socket::{CALLS_PER_TURN, WORTH_ASKING};

use super::log::Common;
use super::session::Session;
use crate::Peer;
use crate::network::Sink;

/// With shared memory the program would have crashed.
fn die_of_bad_buffer(error: &io::Error) {
    if is_bad_address(error) {
        die(format_args!(
            "a message's buffer is not all memory that this process may use; check its address and count"
        ));
    }
}

pub struct Connection {
    pub socket: Watched,
    /// `None` for a Unix socket, which breaks only with its peer.
    pub address: Option<SocketAddr>,
    /// How much had been written when the kernel was last asked what has arrived.
    asked_at: u64,
}

impl Connection {
    pub fn new(socket: Watched, address: Option<SocketAddr>, opening: &[u8]) -> Connection {
        // A new socket has room. If it has failed already, reading must tell.
        if socket.send(opening).ok() != Some(opening.len()) {
            socket.sever();
        }
        Connection { socket, address, asked_at: 0 }
    }

    /// Whether the watcher will say when there is room to write.
    pub fn is_full(&self) -> bool {
        self.socket.wants_room()
    }

    /// If writing fails, reading will too, once it has given all that the peer had sent.
    pub fn write(&mut self, session: &mut Session, common: &mut Common) {
        if !session.may_write() {
            return;
        }
        let outbox = &mut session.outbox;
        for _ in 0..CALLS_PER_TURN {
            let send =
                |pieces: &[io::IoSlice]| self.socket.send_gathered(pieces).inspect_err(die_of_bad_buffer);
            if outbox.is_empty() || !outbox.write(common, send).unwrap_or(false) {
                break;
            }
        }
        // Changing what is watched for needs no memory, and so cannot fail.
        let _ = self.socket.want_room(!outbox.is_empty());
        self.after_write(session, common);
    }

    /// Lets go of what has arrived, or copies what is lent, if either is worth it.
    #[inline]
    pub fn after_write(&mut self, session: &mut Session, common: &mut Common) {
        if self.address.is_none() || session.outbox.log.written() >= self.asked_at + WORTH_ASKING as u64 {
            self.take_acknowledgements(session, common);
        }
        let log = &mut session.outbox.log;
        if (1..WORTH_ASKING).contains(&log.lent()) && log.unwritten() == 0 {
            log.own(WORTH_ASKING, common);
        }
    }

    pub fn take_acknowledgements(&mut self, session: &mut Session, common: &mut Common) {
        if session.may_write() && session.outbox.log.unacknowledged() > 0 {
            self.asked_at = session.outbox.log.written();
            session.acknowledge_all_but(self.address.map_or(0, |_| self.socket.unacknowledged()), common);
        }
    }

    /// Returns whether anything had come. After a farewell, the end is no error.
    pub fn read(
        &mut self,
        peer: Peer,
        session: &mut Session,
        common: &mut Common,
        sink: &mut dyn Sink,
    ) -> io::Result<bool> {
        for call in 0..CALLS_PER_TURN {
            match session.read(peer, common, sink, |pieces| self.socket.receive_scattered(pieces)) {
                Ok(true) if !session.inbox.has_had_farewell => {}
                Ok(_) => break,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(call > 0),
                Err(error) => return Err(error).inspect_err(die_of_bad_buffer),
            }
        }
        Ok(true)
    }

    /// Ends the connection, and reads all that our kernel has acknowledged. It fails if the session cannot go on.
    pub fn drain(
        mut self,
        peer: Peer,
        session: &mut Session,
        common: &mut Common,
        sink: &mut dyn Sink,
    ) -> io::Result<()> {
        self.take_acknowledgements(session, common);
        self.socket.sever();
        let end = loop {
            match self.read(peer, session, common, sink) {
                Ok(true) if !session.inbox.has_had_farewell => {}
                Err(error) if error.kind() == ErrorKind::InvalidData => break Err(error),
                _ => break Ok(()),
            }
        };
        session.close();
        end
    }
}
