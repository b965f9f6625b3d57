//! This process's connections, and the traffic on them.

mod calls;
mod favourite;
mod healing;
mod lending;

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rankwire_datatype::Buffer;
use rankwire_settings::Settings;
use rankwire_sys::host;
use rankwire_sys::socket::{Kind, Socket, Watcher};
use rankwire_tuning::Networks;
use rankwire_tuning::fixed::socket::{CALLERS_PER_TURN, STAGING};
use rustc_hash::FxHashMap;

use self::favourite::{Favourite, Visit};
use self::healing::{Break, Standstill};
use super::attempt::local_name;
use super::connection::Connection;
use super::dial::Dial;
use super::directory::{Directory, Job};
use super::door::{Door, LISTENERS};
use super::greeting::Name;
use super::log::Common;
use super::outbox::Outbox;
use super::session::Session;
use crate::network::{Ending, Haste, Landing, Network, Sink, Token, Words};
use crate::{Contact, Header, Peer};

/// No event tells of an acknowledgement.
const ACKNOWLEDGEMENT_TICK: Duration = Duration::from_millis(1);

const LEFT_EARLY: &str = "has finalised without waiting for its send";

#[derive(Default)]
struct Link {
    /// Keeps another job's numbers valid.
    job: Option<Arc<Job>>,
    session: Session,
    dial: Option<Box<Dial>>,
    connection: Option<Connection>,
    last_break: Option<Break>,
    standstill: Option<Standstill>,
    /// It is among those that are lending.
    is_listed: bool,
}

pub struct Endpoint {
    directory: Arc<Directory>,
    me: Name,
    interface: Option<OsString>,
    /// Whether other jobs on this machine are reached by Unix sockets.
    uses_unix: bool,
    timeout: Duration,
    watcher: Watcher,
    door: Door,
    listens_locally: bool,
    port: Option<u16>,
    links: FxHashMap<Peer, Link>,
    /// The peers whose links have ended, with what each called its end of the last session.
    ended: BTreeMap<Peer, Option<u64>>,
    /// The peers whose outboxes wait for the next poll.
    held: Vec<Peer>,
    /// The peers whose sends wait only for an acknowledgement or a copy.
    lending: VecDeque<Peer>,
    tuning: Networks,
    common: Common,
    /// For the next poll to report.
    endings: Vec<(Peer, Ending)>,
    next_tick: Instant,
    favourite: Favourite,
    ready: Vec<u64>,
}

impl Endpoint {
    pub fn new(
        directory: Arc<Directory>,
        rank: u32,
        settings: &Settings,
        tuning: &Networks,
    ) -> io::Result<Endpoint> {
        let (me, timeout) = (Name { job: directory.own.id, rank }, settings.longest_silence());
        Ok(Endpoint {
            directory,
            me,
            interface: settings.iface.clone(),
            uses_unix: settings.allows_unix_sockets(),
            timeout,
            watcher: Watcher::new()?,
            door: Door::new(me, timeout),
            listens_locally: false,
            port: None,
            links: FxHashMap::default(),
            ended: BTreeMap::new(),
            held: Vec::new(),
            lending: VecDeque::new(),
            tuning: *tuning,
            common: Common::new(STAGING),
            endings: Vec::new(),
            next_tick: Instant::now(),
            favourite: Favourite::default(),
            ready: Vec::new(),
        })
    }

    /// Other jobs on this machine can dial this process from now on.
    pub fn listen_locally(&mut self) -> io::Result<()> {
        if !self.listens_locally {
            let name = local_name(self.me.rank, self.directory.own.secret());
            self.door.listeners.push(self.watcher.watch(Socket::listen(Kind::Stream, &name)?, LISTENERS)?);
            self.listens_locally = true;
        }
        Ok(())
    }

    /// Takes TCP connections from now on, and says where in `contact`.
    pub fn listen_on_tcp(&mut self, contact: &mut Contact) -> io::Result<()> {
        if self.port.is_none() {
            let (listener, port) = Socket::listen_tcp()?;
            self.door.listeners.push(self.watcher.watch(listener, LISTENERS)?);
            self.port = Some(port);
        }
        contact.offer_tcp(self.port.unwrap_or_default(), self.interface.as_deref())
    }

    /// Whether a poll could find nothing but a caller.
    pub fn only_listens(&self) -> bool {
        self.links.is_empty() && !self.has_news()
    }

    fn has_news(&self) -> bool {
        !(self.common.finished.is_empty() && self.endings.is_empty())
    }

    /// Whether there is anyone to hear from.
    pub fn is_in_use(&self) -> bool {
        !self.only_listens() || self.directory.has_network_ranks() || self.directory.knows_others()
    }

    /// Whether a Unix socket is the way to that rank of another job.
    pub fn is_local(&self, peer: Peer) -> bool {
        let is_near = |contact: Contact| self.uses_unix && contact.neighbourhood == host::neighbourhood();
        peer >= self.directory.own.ranks && self.directory.contact(peer).ok().flatten().is_none_or(is_near)
    }

    /// Sends a frame that needs no token.
    pub(crate) fn send_copy(&mut self, peer: Peer, header: Header, payload: &[u8]) {
        self.post(peer, Haste::Now, |outbox, common| outbox.push_copy(header, payload, common));
    }

    /// Whether nothing waits to go to the peer. If its link has ended, that has been reported.
    pub(crate) fn has_written_to(&self, peer: Peer) -> bool {
        self.links.get(&peer).map_or(self.endings.is_empty(), |link| link.session.outbox.is_empty())
    }

    /// Whether it takes TCP connections.
    pub(crate) fn has_port(&self) -> bool {
        self.port.is_some()
    }

    /// Adds to a peer's outbox, and sees to it that that will be written.
    fn post(&mut self, peer: Peer, haste: Haste, add: impl FnOnce(&mut Outbox, &mut Common)) {
        let Link { session: Session { outbox, .. }, connection, .. } = self.links.entry(peer).or_default();
        let was_empty = outbox.is_empty();
        add(outbox, &mut self.common);
        match connection {
            Some(connection) if connection.is_full() => {}
            Some(_) if haste == Haste::Now || outbox.log.unwritten() >= self.tuning.longest_held => {
                self.write(peer)
            }
            Some(_) => self.held.extend(was_empty.then_some(peer)),
            None if was_empty => self.reconsider(peer),
            None => {}
        }
    }

    /// Returns whether the peer had sent anything.
    fn attend(&mut self, peer: Peer, sink: &mut dyn Sink) -> bool {
        let Some(Link { connection: Some(connection), session, .. }) = self.links.get_mut(&peer) else {
            self.reconsider(peer);
            return false;
        };
        let waits_to_write = connection.is_full() || !session.may_write();
        let read = connection.read(peer, session, &mut self.common, sink);
        let has_heard = matches!(read, Ok(true));
        match read {
            Ok(_) if session.inbox.has_had_farewell => self.see_off(peer),
            Ok(_) if waits_to_write => self.write(peer),
            Ok(_) => {}
            Err(cause) => self.recover(peer, cause, sink),
        }
        has_heard
    }

    /// Attends to the sockets that the watcher reports, and to what is due. Returns whether there were any.
    fn look(&mut self, sink: &mut dyn Sink) -> io::Result<bool> {
        let mut ready = std::mem::take(&mut self.ready);
        self.watcher.find_ready(&mut ready);
        let were_ready = !ready.is_empty();
        for token in ready.drain(..) {
            self.favourite.note(token);
            match token {
                ..LISTENERS => _ = self.attend(token as Peer, sink),
                LISTENERS => {
                    for _ in 0..CALLERS_PER_TURN {
                        let Some(caller) = self.door.accept(&self.watcher)? else { break };
                        self.hear_caller(caller, sink)?;
                    }
                }
                _ => self.hear_caller(token, sink)?,
            }
        }
        self.ready = ready;
        let now = Instant::now();
        if now >= self.next_tick {
            self.tick(now, sink);
        }
        Ok(were_ready)
    }
}

impl Network for Endpoint {
    fn tell(&mut self, peer: Peer, header: Header, words: Words) {
        self.post(peer, Haste::Now, |outbox, common| outbox.push_words(header, words, common));
    }

    fn send(&mut self, peer: Peer, header: Header, data: &Buffer, token: Token, haste: Haste) -> bool {
        match self.links.get_mut(&peer) {
            Some(Link { connection: Some(connection), session, .. })
                if haste == Haste::Now && session.may_write() && session.outbox.lets_pass(data) =>
            {
                let write = |frame: &[u8]| connection.socket.send(frame);
                if session.outbox.pass(header, data, token, &mut self.common, write) {
                    connection.after_write(session, &mut self.common);
                    return true;
                }
                self.write(peer);
            }
            _ => self.post(peer, haste, |outbox, common| outbox.push_data(header, data, token, common)),
        }
        self.endings.is_empty() && self.common.finished.pop_if(|last| *last == token).is_some()
    }

    fn expect_bulk(&mut self, peer: Peer, into: &Buffer, len: usize, token: Token) -> Landing {
        // There need be no connection yet: an RTS may be older than a checkpoint.
        let may_come = peer < self.directory.own.ranks && !self.is_gone(peer);
        match self.links.get_mut(&peer).filter(|link| link.session.has_begun()) {
            Some(link) => link.session.inbox.expect(into, len, token),
            None if may_come => self.links.entry(peer).or_default().session.inbox.expect(into, len, token),
            None => {
                let how = format!("on {} {LEFT_EARLY}", self.host_of(peer));
                self.endings.push((peer, Ending::Lost(how)));
            }
        }
        [0; 2]
    }

    fn send_bulk(&mut self, peer: Peer, theirs: Token, _: Landing, data: &Buffer, len: usize, token: Token) {
        self.post(peer, Haste::Now, |outbox, _| outbox.push_bulk(theirs, data, len, token));
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> io::Result<bool> {
        while let Some(peer) = self.held.pop() {
            self.write(peer);
        }
        let Visit { has_heard, is_time_to_look } = self.visit_favourite(sink)?;
        let were_ready = is_time_to_look && self.look(sink)?;
        let mut moved = has_heard || were_ready || self.has_news();
        if !self.lending.is_empty() {
            moved |= self.settle_loan(!moved) || self.has_news();
        }
        self.endings.drain(..).for_each(|(peer, ending)| sink.ended(peer, ending));
        self.common.finished.drain(..).for_each(|token| sink.finished(token));
        Ok(moved)
    }

    fn abandon(&mut self, peer: Peer, sink: &mut dyn Sink) {
        // A poll may have passed it by. What it has sent still counts.
        if let Some(link) = self.links.get_mut(&peer)
            && let Some(connection) = link.connection.take()
        {
            let _ = connection.drain(peer, &mut link.session, &mut self.common, sink);
        }
        self.end(peer, Ending::Lost("has died".into()));
    }

    fn is_flushed(&self) -> bool {
        let is_flushed = |Link { session, .. }: &Link| {
            let log = &session.outbox.log;
            // After a break, what has been written may have to be written again.
            session.outbox.is_empty()
                && !log.has_tokens()
                && (session.may_write() || log.unacknowledged() == 0)
        };
        self.links.values().all(is_flushed)
    }

    fn alarms(&self) -> io::Result<Vec<OwnedFd>> {
        Ok(vec![self.watcher.as_fd().try_clone_to_owned()?])
    }

    fn may_sleep(&mut self) -> Duration {
        let has_work =
            !self.held.is_empty() || self.has_news() || !self.lending.is_empty() && self.may_copy();
        if has_work || self.reveal_favourite().is_err() {
            return Duration::ZERO;
        }
        let until_tick = self.next_tick.saturating_duration_since(Instant::now());
        if self.lending.is_empty() { until_tick } else { until_tick.min(ACKNOWLEDGEMENT_TICK) }
    }

    fn hang_up(&mut self) -> bool {
        let expects_bulk = |link: &Link| link.session.has_begun() && link.session.inbox.expects_bulk();
        let is_parting = self.links.values().any(|link| link.session.has_bid_farewell);
        if !is_parting && (!self.is_flushed() || self.links.values().any(expects_bulk)) {
            return false;
        }
        self.links.retain(|_, link| link.session.has_begun() || !link.session.outbox.is_empty());
        let mut parted = Vec::new();
        for (&peer, Link { connection, session, .. }) in &mut self.links {
            if session.outbox.is_empty() && !std::mem::replace(&mut session.has_bid_farewell, true) {
                session.outbox.push_farewell(&mut self.common);
                connection.iter_mut().for_each(|it| it.write(session, &mut self.common));
            }
            connection.iter_mut().for_each(|it| it.take_acknowledgements(session, &mut self.common));
            parted.extend(session.has_parted().then_some(peer));
        }
        parted.into_iter().for_each(|peer| self.end(peer, Ending::Left));
        // Until then a peer may have to call us, to get what we have for it.
        if self.links.is_empty() {
            self.door.close();
            (self.listens_locally, self.port) = (false, None);
        }
        // Valgrind reports a hash table that is left at the exit as possibly lost.
        self.links.shrink_to_fit();
        self.next_tick = self.next_tick.min(Instant::now() + ACKNOWLEDGEMENT_TICK);
        self.links.is_empty() && self.endings.is_empty()
    }
}
