//! What becomes of a link whose connection has broken, or has gone silent.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::{Endpoint, LEFT_EARLY, Link};
use crate::Peer;
use crate::network::{Ending, Sink};

/// The end of a link's last connection.
#[derive(Clone, Copy)]
pub struct Break {
    pub address: SocketAddr,
    /// How much of the timeout had passed with no answer. Zero after a reset.
    pub silence: Duration,
    pub time: Instant,
    /// The bytes that had arrived by then, both ways.
    pub arrived: u64,
    /// Whether to try other addresses first.
    pub is_suspect: bool,
}

/// Connections that have ended, one after another, with the same byte unacknowledged. A path that drops long packets
/// lets each handshake through.
#[derive(Clone, Copy)]
pub struct Standstill {
    byte: u64,
    since: Instant,
    connections: u32,
}

/// Enough for both sides to have turned to another address.
const MOST_FUTILE_CONNECTIONS: u32 = 4;

impl Link {
    /// Counts a connection that has ended. Only one side may see the silence, and the other then gets a reset.
    fn stands_still(&mut self, timeout: Duration) -> bool {
        let log = &self.session.outbox.log;
        let (byte, since) = (log.acknowledged(), Instant::now());
        let earlier = self.standstill.filter(|it| it.byte == byte).unwrap_or(Standstill {
            byte,
            since,
            connections: 0,
        });
        self.standstill = (log.unacknowledged() > 0)
            .then_some(Standstill { connections: earlier.connections + 1, ..earlier });
        self.standstill
            .is_some_and(|it| it.connections >= MOST_FUTILE_CONNECTIONS && it.since.elapsed() > timeout)
    }
}

impl Endpoint {
    /// Ends the link after the peer's farewell.
    pub(super) fn see_off(&mut self, peer: Peer) {
        match self.links.get(&peer).is_some_and(|link| link.session.inbox.expects_bulk()) {
            true => self.lose(peer, format_args!("{LEFT_EARLY}")),
            false => self.end(peer, Ending::Left),
        }
    }

    /// Reading has failed.
    pub(super) fn recover(&mut self, peer: Peer, cause: io::Error, sink: &mut dyn Sink) {
        let silence = match cause.kind() {
            ErrorKind::InvalidData => return self.give_up(peer, cause),
            ErrorKind::TimedOut | ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable => self.timeout,
            _ => Duration::ZERO,
        };
        self.heal(peer, silence, sink);
    }

    /// Drops the connection, and dials again if the link goes on.
    pub(super) fn heal(&mut self, peer: Peer, silence: Duration, sink: &mut dyn Sink) {
        self.disconnect(peer, silence, sink);
        self.reconsider(peer);
    }

    /// Takes in what is left in the connection, if there is one. That may end the link.
    pub(super) fn disconnect(&mut self, peer: Peer, silence: Duration, sink: &mut dyn Sink) {
        let Some(link) = self.links.get_mut(&peer) else { return };
        let Some(connection) = link.connection.take() else { return };
        self.favourite.forget(peer);
        // However late we notice, the other addresses get their chance.
        let silence = silence.min(self.timeout - self.timeout / 4);
        let (arrived, time) =
            (link.session.inbox.received + link.session.outbox.log.acknowledged(), Instant::now());
        // The peer resets a connection that has gone silent on its side.
        let was_in_vain =
            link.last_break.is_some_and(|it| it.arrived == arrived && time - it.time < self.timeout);
        let is_suspect = was_in_vain || !silence.is_zero();
        link.last_break =
            connection.address.map(|address| Break { address, silence, time, arrived, is_suspect });
        match connection.drain(peer, &mut link.session, &mut self.common, sink) {
            Ok(()) if link.session.inbox.has_had_farewell => self.see_off(peer),
            Ok(()) if link.session.has_parted() => self.end(peer, Ending::Left),
            Ok(()) if link.last_break.is_some() => {
                if link.stands_still(self.timeout) {
                    let cause = "it takes connections but no data, as if the MTUs on the way differ";
                    self.give_up(peer, io::Error::other(cause))
                }
            }
            Ok(()) => self.give_up(peer, ErrorKind::ConnectionRefused.into()),
            Err(cause) => self.give_up(peer, cause),
        }
    }

    /// Ends a link that has had a connection. A refusal means that the peer's process is gone.
    pub(super) fn give_up(&mut self, peer: Peer, cause: io::Error) {
        let Some(link) = self.links.get(&peer) else { return };
        let address = link.connection.as_ref().map_or(link.last_break.map(|it| it.address), |it| it.address);
        let at = address.map(|address| format!(" ({})", address.ip())).unwrap_or_default();
        match cause.kind() {
            _ if link.session.has_bid_farewell => self.end(peer, Ending::Left),
            ErrorKind::ConnectionRefused => self.lose(peer, format_args!("has ended without finalising{at}")),
            _ => self.lose(peer, format_args!("is lost{at}: {cause}")),
        }
    }
}
