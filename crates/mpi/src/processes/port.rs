//! Ports. Their two sides prove the token to each other without showing it.
//!
//! Then the server offers a key, and the client answers in kind. So a client that has given up
//! never counts as accepted.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rankwire_engine::{Contact, Lane, Secret};
use rankwire_settings::Settings;
use rankwire_sys::host;
use rankwire_sys::mutex::lock;
use rankwire_sys::socket::{Kind, Socket};

use super::conversation::{Conversation, Meeting};
use super::port_name::PortName;
use crate::checkpoint_gate::{self, Hindrance};
use crate::{Result, error};

/// How long a caller can hold up the next by repeating a knock that it has overheard.
const GREETING_PATIENCE: Duration = Duration::from_secs(5);
/// The callers that have yet to knock. Beyond that, the oldest makes room.
const MOST_STRANGERS: usize = 64;

/// A port's owner hangs up on a wrong token too, so a client does not dial for ever.
const MOST_CALLS: usize = 16;

/// A challenge, and a proof of the token that goes with it.
type Knock = [[u8; 8]; 2];

pub struct Port {
    listeners: Vec<Socket>,
    name: PortName,
    strangers: Mutex<VecDeque<Socket>>,
    _hindrance: Hindrance,
}

fn proof(token: Secret, role: &str, challenge: u64) -> u64 {
    u64::from_le_bytes(token.sign(role, &challenge.to_le_bytes()).as_chunks().0[0])
}

impl Port {
    /// A port for this machine, and with `network` settings that allow TCP, for others too.
    pub fn open(network: Option<&Settings>) -> Result<Port> {
        let open = || {
            let hindrance = checkpoint_gate::hinder("has an open port");
            let token = Secret::random();
            let mut name = PortName { number: host::random(), token, contact: Contact::here() };
            let mut listeners = vec![Socket::listen(Kind::Stream, &name.socket_name())?];
            if let Some(settings) = network.filter(|settings| settings.allows_tcp()) {
                let (listener, port) = Socket::listen_tcp()?;
                name.contact.offer_tcp(port, settings.iface.as_deref())?;
                listeners.push(listener);
            }
            io::Result::Ok(Port { listeners, name, strangers: Mutex::default(), _hindrance: hindrance })
        };
        open().map_err(|cause| error!(Port, "cannot open a port: {cause}"))
    }

    pub fn name(&self) -> String {
        self.name.to_string()
    }

    /// A caller that has knocked properly, and its challenge. It waits for nobody.
    fn next_client(&self) -> io::Result<Option<(Socket, u64)>> {
        let mut strangers = lock(&self.strangers);
        for listener in &self.listeners {
            strangers.extend(listener.accept()?);
        }
        for _ in 0..strangers.len() {
            let (socket, mut knock) = (strangers.pop_front().expect("there are that many"), Knock::default());
            // It is written in one call, and too short to be split.
            let received = socket.receive(knock.as_flattened_mut());
            let [challenge, answer] = knock.map(u64::from_le_bytes);
            match received {
                Ok(_) if answer == proof(self.name.token, "knock", challenge) => {
                    return Ok(Some((socket, challenge)));
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock && strangers.len() < MOST_STRANGERS => {
                    strangers.push_back(socket)
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Meets the next client. It gives up as soon as `is_worth_waiting` fails.
    pub(super) fn accept(
        &self,
        lane: &'static Lane,
        mut is_worth_waiting: impl FnMut() -> Result,
    ) -> Result<Meeting> {
        loop {
            let (socket, theirs) = lane.poll_for(|| match self.next_client() {
                Ok(None) => is_worth_waiting().err().map(Err),
                client => {
                    client.map_err(|cause| error!(Port, "cannot accept a connection: {cause}")).transpose()
                }
            })?;
            socket.keep_alive(lane.engine().settings().longest_silence());
            let greet = || {
                let talk = Conversation::new(socket, lane, true).within(Some(GREETING_PATIENCE));
                let challenge = host::random();
                talk.say(&[proof(self.name.token, "server", theirs), challenge])?;
                if talk.hear_exactly()? != [proof(self.name.token, "client", challenge)] {
                    return Err(ErrorKind::PermissionDenied.into());
                }
                talk.within(None).agree_on_seal(&self.name.token.sign("seal", &[]))
            };
            if let io::Result::Ok(meeting) = greet() {
                return Ok(meeting);
            }
        }
    }
}

/// Dials all of another machine's addresses at once, and takes the first that answers.
fn dial(lane: &'static Lane, contact: &Contact) -> io::Result<Socket> {
    let (timeout, start) = (lane.engine().settings().longest_silence(), Instant::now());
    let mut calls: Vec<_> =
        contact.routes(false)?.into_iter().map(|to| (to, Socket::connect_tcp(to))).collect();
    lane.poll_for(|| {
        let is_late = start.elapsed() > timeout;
        for place in 0..calls.len() {
            let Ok(socket) = &calls[place].1 else { continue };
            match socket.send(&[]) {
                Ok(_) => return Some(calls.swap_remove(place).1),
                Err(error) if error.kind() != ErrorKind::WouldBlock => calls[place].1 = Err(error),
                Err(_) if is_late => calls[place].1 = Err(ErrorKind::TimedOut.into()),
                Err(_) => {}
            }
        }
        let failures =
            calls.iter().map(|(to, call)| call.as_ref().err().map(|error| format!("; {to}: {error}")));
        let failures: String = failures.collect::<Option<_>>()?;
        Some(Err(io::Error::other(format!("it is on another machine, which no address reaches{failures}"))))
    })
}

/// Meets the owner of a port.
pub fn connect(lane: &'static Lane, name: &str, patience: Option<Duration>) -> Result<Meeting> {
    let port = PortName::parse(name)
        .ok_or_else(|| error!(Port, "port_name is {name:?}, which is not from MPI_Open_port"))?;
    let (is_near, start) = (port.contact.neighbourhood == host::neighbourhood(), Instant::now());
    let meet = || {
        let socket = match is_near {
            true => Socket::connect(Kind::Stream, &port.socket_name())?,
            false => dial(lane, &port.contact)?,
        };
        socket.keep_alive(lane.engine().settings().longest_silence());
        let challenge = host::random();
        let knock: Knock = [challenge, proof(port.token, "knock", challenge)].map(u64::to_le_bytes);
        socket.send(knock.as_flattened())?;
        let talk = Conversation::new(socket, lane, false)
            .within(patience.map(|it| it.saturating_sub(start.elapsed())));
        let [answer, theirs] = talk.hear_exactly()?;
        if answer != proof(port.token, "server", challenge) {
            return Err(ErrorKind::ConnectionReset.into());
        }
        let talk = talk.within(None);
        talk.say(&[proof(port.token, "client", theirs)])?;
        talk.agree_on_seal(&port.token.sign("seal", &[]))
    };
    let is_broken = |cause: &io::Error| {
        matches!(
            cause.kind(),
            ErrorKind::ConnectionReset
                | ErrorKind::ConnectionAborted
                | ErrorKind::UnexpectedEof
                | ErrorKind::BrokenPipe
        )
    };
    let mut outcome = meet();
    for _ in 1..if is_near { 1 } else { MOST_CALLS } {
        if !outcome.as_ref().is_err_and(is_broken) {
            break;
        }
        outcome = meet();
    }
    outcome.map_err(|cause| match cause.kind() {
        ErrorKind::TimedOut if cause.raw_os_error().is_none() => {
            error!(Port, "the port's owner has not accepted within the timeout")
        }
        ErrorKind::ConnectionRefused => error!(Port, "the port is closed"),
        _ if is_broken(&cause) => {
            error!(Port, "the port was closed before its owner accepted, or its name is mistyped")
        }
        _ => error!(Port, "cannot connect to the port: {cause}"),
    })
}
