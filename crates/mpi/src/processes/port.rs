//! Ports. A port's name holds the number of its socket, which is public, and a token, which is not.
//!
//! The client shows the token, the server describes itself, and the client answers in kind. So a
//! client that has given up never counts as accepted.

use std::io::{self, ErrorKind};
use std::time::Duration;

use rankwire_engine::Lane;
use rankwire_sys::host;
use rankwire_sys::socket::{Kind, Socket};

use super::conversation::Conversation;
use crate::{Result, error};

/// How long a caller that does not show the token can hold up the next.
const GREETING_PATIENCE: Duration = Duration::from_secs(5);

pub struct Port {
    listener: Socket,
    number: u64,
    token: u64,
}

fn socket_name(number: u64) -> String {
    format!("rankwire-port-{number:016x}")
}

fn parse(name: &str) -> Option<[u64; 2]> {
    let (number, token) = name.trim().strip_prefix("rankwire:")?.split_once('/')?;
    Some([u64::from_str_radix(number, 16).ok()?, u64::from_str_radix(token, 16).ok()?])
}

impl Port {
    pub fn open() -> Result<Port> {
        let (number, token) = (host::random(), host::random());
        let listener = Socket::listen(Kind::Stream, &socket_name(number));
        Ok(Port {
            listener: listener.map_err(|cause| error!(Port, "cannot open a port: {cause}"))?,
            number,
            token,
        })
    }

    pub fn name(&self) -> String {
        format!("rankwire:{:016x}/{:016x}", self.number, self.token)
    }

    /// Trades descriptions with the next client. It gives up as soon as `is_worth_waiting` fails.
    pub(super) fn accept(
        &self,
        lane: &'static Lane,
        ours: &[u64],
        mut is_worth_waiting: impl FnMut() -> Result,
    ) -> Result<Vec<u64>> {
        loop {
            let socket = lane.poll_for(|| match self.listener.accept() {
                Ok(None) => is_worth_waiting().err().map(Err),
                Ok(Some(socket)) => Some(Ok(socket)),
                Err(cause) => Some(Err(error!(Port, "cannot accept a connection: {cause}"))),
            })?;
            let talk = Conversation::new(socket, lane, Some(GREETING_PATIENCE));
            if talk.hear().is_ok_and(|greeting| greeting == [self.token]) {
                let talk = talk.within(None);
                if let Ok(theirs) = talk.say(ours).and_then(|()| talk.hear()) {
                    return Ok(theirs);
                }
            }
        }
    }
}

/// Trades descriptions with the owner of a port.
pub fn connect(
    lane: &'static Lane,
    name: &str,
    ours: &[u64],
    patience: Option<Duration>,
) -> Result<Vec<u64>> {
    let [number, token] =
        parse(name).ok_or_else(|| error!(Port, "port_name is {name:?}, which is not from MPI_Open_port"))?;
    let trade = || {
        let talk = Conversation::new(Socket::connect(Kind::Stream, &socket_name(number))?, lane, patience);
        talk.say(&[token])?;
        let theirs = talk.hear()?;
        talk.within(None).say(ours).map(|()| theirs)
    };
    trade().map_err(|cause: io::Error| match cause.kind() {
        ErrorKind::TimedOut => error!(Port, "the port's owner has not accepted within the timeout"),
        ErrorKind::ConnectionRefused => error!(Port, "the port is closed, or is on another machine"),
        ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe => {
            error!(Port, "the port was closed before its owner accepted, or its name is mistyped")
        }
        _ => error!(Port, "cannot connect to the port: {cause}"),
    })
}
