//! A socket whose handshake is done.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use rankwire_sys::host::die;
use rankwire_sys::socket::{Watched, is_bad_address};
use rankwire_tuning::fixed::socket::CALLS_PER_TURN;

use super::inbox::Inbox;
use super::outbox::Outbox;
use crate::Peer;
use crate::network::{Sink, Token};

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
    /// `None` for a Unix socket.
    pub address: Option<SocketAddr>,
    pub inbox: Inbox,
    pub has_bid_farewell: bool,
}

impl Connection {
    pub fn new(socket: Watched) -> Connection {
        let address = socket.peer_address();
        Connection { socket, address, inbox: Inbox::default(), has_bid_farewell: false }
    }

    /// Whether the watcher will say when there is room to write.
    pub fn is_full(&self) -> bool {
        self.socket.wants_room()
    }

    /// If writing fails, reading will too, once it has given all that the peer had sent.
    pub fn write(&mut self, outbox: &mut Outbox, staging: &mut [u8], finished: &mut Vec<Token>) {
        for _ in 0..CALLS_PER_TURN {
            let send =
                |pieces: &[io::IoSlice]| self.socket.send_gathered(pieces).inspect_err(die_of_bad_buffer);
            if outbox.is_empty() || !outbox.write(staging, finished, send).unwrap_or(false) {
                break;
            }
        }
        // Changing what is watched for needs no memory, and so cannot fail.
        let _ = self.socket.want_room(!outbox.is_empty());
    }

    /// Returns whether anything had come. After a farewell, the end is no error.
    pub fn read(&mut self, peer: Peer, staging: &mut [u8], sink: &mut dyn Sink) -> io::Result<bool> {
        for call in 0..CALLS_PER_TURN {
            match self.inbox.read(peer, staging, sink, |pieces| self.socket.receive_scattered(pieces)) {
                Ok(true) if !self.inbox.has_had_farewell => {}
                Ok(_) => break,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(call > 0),
                Err(error) => return Err(error).inspect_err(die_of_bad_buffer),
            }
        }
        Ok(true)
    }

    pub fn is_dead(&self, timeout: Duration) -> bool {
        self.address.is_some() && self.socket.unanswered_for() > timeout
    }

    /// Whether closing would lose nothing that was written.
    pub fn may_close(&self) -> bool {
        self.address.is_none() || self.socket.is_acknowledged()
    }
}
