//! Taking calls. Nothing that a caller sends is believed, or sizes anything, before it has proved the secret.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use rankwire_sys::socket::{Socket, Watched, Watcher};

use super::directory::Directory;
use super::greeting::{self, Arriving, Flaw, Greeting, Name, Nonce, Step};
use super::wire::Prefix;
use crate::Peer;

/// Tokens from here up are the door's: the listeners', and then one for each caller. Peers are below.
pub const LISTENERS: u64 = 1 << 32;

/// The callers that have proved nothing. Beyond that, the oldest makes room.
const MOST_STRANGERS: usize = 64;

#[derive(Clone, Copy)]
enum Stage {
    Stranger,
    /// Its hello is good, and has not been answered.
    Waiting(Peer, Greeting),
    Welcomed(Peer, Nonce),
}

struct Caller {
    socket: Watched,
    /// Noted at once, since a socket that has been reset no longer tells.
    address: Option<SocketAddr>,
    stage: Stage,
    greeting: Arriving,
}

impl Caller {
    fn peer(&self) -> Option<Peer> {
        match self.stage {
            Stage::Waiting(peer, _) | Stage::Welcomed(peer, _) => Some(peer),
            Stage::Stranger => None,
        }
    }
}

pub enum News {
    /// That peer has a call more or less.
    Changed(Peer),
    Connected(Peer, Watched, Option<SocketAddr>),
}

pub struct Door {
    me: Name,
    timeout: Duration,
    pub listeners: Vec<Watched>,
    /// By token, and so by age.
    callers: BTreeMap<u64, Caller>,
    last_token: u64,
}

impl Door {
    pub fn new(me: Name, timeout: Duration) -> Door {
        Door { me, timeout, listeners: Vec::new(), callers: BTreeMap::new(), last_token: LISTENERS }
    }

    /// Returns the token of the next new caller.
    pub fn accept(&mut self, watcher: &Watcher) -> io::Result<Option<u64>> {
        let Some(socket) = self.listeners.iter().find_map(|listener| listener.accept_from().transpose())
        else {
            return Ok(None);
        };
        let (socket, address) = match socket {
            Ok(accepted) => accepted,
            // Descriptors have run out, and strangers must not be the ones to hold them.
            Err(error) => {
                let strangers = self.strangers().count();
                self.keep_strangers(strangers / 2);
                return if strangers > 0 { Ok(None) } else { Err(error) };
            }
        };
        socket.keep_alive(self.timeout);
        self.keep_strangers(MOST_STRANGERS - 1);
        self.last_token += 1;
        let socket = watcher.watch(socket, self.last_token)?;
        self.callers.insert(
            self.last_token,
            Caller { socket, address, stage: Stage::Stranger, greeting: Arriving::default() },
        );
        Ok(Some(self.last_token))
    }

    /// Frees their descriptors for a call of our own. Returns whether there were any.
    pub fn dismiss_strangers(&mut self) -> bool {
        let callers = self.callers.len();
        self.keep_strangers(0);
        self.callers.len() < callers
    }

    /// The newest come first.
    fn strangers(&self) -> impl Iterator<Item = u64> {
        let callers = self.callers.iter().rev();
        callers.filter_map(|(&token, caller)| matches!(caller.stage, Stage::Stranger).then_some(token))
    }

    fn keep_strangers(&mut self, most: usize) {
        for token in self.strangers().skip(most).collect::<Vec<_>>() {
            self.callers.remove(&token);
        }
    }

    /// Reads what a caller has sent.
    pub fn hear(&mut self, token: u64, directory: &Directory) -> Option<News> {
        let (caller, secret) = (self.callers.get_mut(&token)?, directory.own.secret());
        let bytes = match caller.greeting.receive(&caller.socket) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
            other => other.ok(),
        };
        match (caller.stage, bytes) {
            (Stage::Stranger, Some(bytes)) => {
                let hello = Greeting::decode(&bytes, Step::Hello, [0; 2], secret);
                let hello =
                    hello.and_then(|hello| (hello.called == self.me).then_some(hello).ok_or(Flaw::Unproven));
                match hello.map(|hello| (hello, directory.peer_named(hello.caller))) {
                    Ok((hello, Some(peer))) => {
                        caller.stage = Stage::Waiting(peer, hello);
                        return Some(News::Changed(peer));
                    }
                    // We have forgotten its job, so as far as that goes we have left.
                    Ok((hello, None)) => {
                        let _ = welcome(&caller.socket, hello, directory)
                            .and_then(|_| bid_farewell(&caller.socket));
                    }
                    Err(_) => _ = caller.socket.send(&greeting::refusal()),
                }
            }
            (Stage::Welcomed(peer, nonce), Some(bytes))
                if Greeting::decode(&bytes, Step::Confirmation, nonce, secret).is_ok() =>
            {
                // An older call that were confirmed after this one would repeat what has come since.
                self.callers.retain(|&other, caller| other >= token || caller.peer() != Some(peer));
                let caller = self.callers.remove(&token)?;
                return Some(News::Connected(peer, caller.socket, caller.address));
            }
            _ => {}
        }
        self.callers.remove(&token)?.peer().map(News::Changed)
    }

    /// Drops the peers' calls whose way has gone silent for that long, and says whose they were.
    pub fn drop_silent(&mut self, patience: Duration) -> Vec<Peer> {
        let mut peers = Vec::new();
        self.callers.retain(|_, caller| {
            let silent = caller.peer().filter(|_| caller.socket.unanswered_for() > patience);
            peers.extend(silent);
            silent.is_none()
        });
        peers
    }

    /// Answers the peer's calls. Returns whether any may now become a connection.
    pub fn welcome(&mut self, peer: Peer, directory: &Directory) -> bool {
        let mut any = false;
        self.callers.retain(|_, caller| {
            if let Stage::Waiting(from, hello) = caller.stage
                && from == peer
            {
                let Ok(nonce) = welcome(&caller.socket, hello, directory) else { return false };
                caller.stage = Stage::Welcomed(peer, nonce);
            }
            any |= matches!(caller.stage, Stage::Welcomed(from, _) if from == peer);
            true
        });
        any
    }

    pub fn close(&mut self) {
        self.listeners.clear();
        for caller in std::mem::take(&mut self.callers).into_values() {
            if let Stage::Welcomed(..) = caller.stage {
                let _ = bid_farewell(&caller.socket);
            }
        }
    }
}

fn welcome(socket: &Socket, hello: Greeting, directory: &Directory) -> io::Result<Nonce> {
    let welcome = Greeting::new(hello.caller, hello.called);
    welcome.send(socket, Step::Welcome, hello.nonce, directory.own.secret()).map(|()| welcome.nonce)
}

/// In place of an opening, it says that we have no session with the caller, and want none.
pub fn bid_farewell(socket: &Socket) -> io::Result<()> {
    socket.send(&Prefix::Farewell.encode()).map(drop)
}
