//! This process's connections, and the traffic on them.

mod calls;
mod favourite;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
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
use super::attempt::local_name;
use super::connection::Connection;
use super::dial::Dial;
use super::directory::{Directory, Job};
use super::door::{Door, LISTENERS};
use super::greeting::Name;
use super::inbox::Inbox;
use super::outbox::Outbox;
use crate::network::{Ending, Haste, Landing, Network, Sink, Token, Words};
use crate::{Contact, Header, Peer};

/// No event tells that a farewell has been acknowledged.
const PARTING_TICK: Duration = Duration::from_millis(1);

const LEFT_EARLY: &str = "has finalised without waiting for its send";

#[derive(Default)]
struct Link {
    /// Keeps another job's numbers valid.
    job: Option<Arc<Job>>,
    outbox: Outbox,
    dial: Option<Box<Dial>>,
    connection: Option<Connection>,
    /// What is expected before there is a connection: an RTS may be older than a checkpoint.
    early: Inbox,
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
    /// The ranks of this job that have left for good.
    gone: BTreeSet<Peer>,
    /// The peers whose outboxes wait for the next poll.
    held: Vec<Peer>,
    /// An outbox with this many bytes does not wait.
    longest_held: usize,
    /// For the next poll to report.
    finished: Vec<Token>,
    endings: Vec<(Peer, Ending)>,
    next_tick: Instant,
    favourite: Favourite,
    ready: Vec<u64>,
    staging: Box<[u8]>,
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
            gone: BTreeSet::new(),
            held: Vec::new(),
            longest_held: tuning.longest_held,
            finished: Vec::new(),
            endings: Vec::new(),
            next_tick: Instant::now(),
            favourite: Favourite::default(),
            ready: Vec::new(),
            staging: vec![0; STAGING].into(),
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
        self.links.is_empty() && self.finished.is_empty() && self.endings.is_empty()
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

    /// Adds to a peer's outbox, and sees to it that that will be written.
    fn post(&mut self, peer: Peer, haste: Haste, add: impl FnOnce(&mut Outbox)) {
        let link = self.links.entry(peer).or_default();
        let was_empty = link.outbox.is_empty();
        add(&mut link.outbox);
        match &mut link.connection {
            Some(connection) if connection.is_full() => {}
            Some(connection) if haste == Haste::Now || link.outbox.waiting_bytes() >= self.longest_held => {
                connection.write(&mut link.outbox, &mut self.staging, &mut self.finished)
            }
            Some(_) => self.held.extend(was_empty.then_some(peer)),
            None if was_empty => self.reconsider(peer),
            None => {}
        }
    }

    fn write(&mut self, peer: Peer) {
        if let Some(Link { connection: Some(connection), outbox, .. }) = self.links.get_mut(&peer) {
            connection.write(outbox, &mut self.staging, &mut self.finished);
        }
    }

    /// Returns whether the peer had sent anything.
    fn attend(&mut self, peer: Peer, sink: &mut dyn Sink) -> bool {
        let Some(connection) = self.links.get_mut(&peer).and_then(|link| link.connection.as_mut()) else {
            self.reconsider(peer);
            return false;
        };
        let address = connection.address;
        let read = connection.read(peer, &mut self.staging, sink);
        let has_heard = matches!(read, Ok(true));
        match read {
            Ok(_) if connection.inbox.has_had_farewell && connection.inbox.expects_bulk() => {
                self.lose(peer, format_args!("{LEFT_EARLY}"))
            }
            Ok(_) if connection.inbox.has_had_farewell => self.end(peer, Ending::Left),
            Ok(_) if connection.is_full() => self.write(peer),
            Ok(_) => {}
            Err(_) if connection.has_bid_farewell => self.end(peer, Ending::Left),
            Err(cause) => {
                let at = address.map(|address| format!(" ({})", address.ip())).unwrap_or_default();
                match cause.kind() {
                    ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
                        self.lose(peer, format_args!("has ended without finalising{at}"))
                    }
                    _ => self.lose(peer, format_args!("is lost{at}: {cause}")),
                }
            }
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
                        self.hear_caller(caller)?;
                    }
                }
                _ => self.hear_caller(token)?,
            }
        }
        self.ready = ready;
        let now = Instant::now();
        if now >= self.next_tick {
            self.tick(now);
        }
        Ok(were_ready)
    }
}

impl Network for Endpoint {
    fn tell(&mut self, peer: Peer, header: Header, words: Words) {
        self.post(peer, Haste::Now, |outbox| outbox.push_words(header, words));
    }

    fn send(&mut self, peer: Peer, header: Header, data: &Buffer, token: Token, haste: Haste) -> bool {
        match self.links.get_mut(&peer) {
            Some(Link { connection: Some(connection), outbox, .. })
                if haste == Haste::Now && outbox.lets_pass(data) =>
            {
                if outbox.pass(header, data, token, &mut self.staging, |frame| connection.socket.send(frame))
                {
                    return true;
                }
                self.write(peer);
            }
            _ => self.post(peer, haste, |outbox| outbox.push_data(header, data, token)),
        }
        self.endings.is_empty() && self.finished.pop_if(|last| *last == token).is_some()
    }

    fn expect_bulk(&mut self, peer: Peer, into: &Buffer, len: usize, token: Token) -> Landing {
        match self.links.get_mut(&peer).and_then(|link| link.connection.as_mut()) {
            Some(connection) => connection.inbox.expect(into, len, token),
            None if peer < self.directory.own.ranks && !self.gone.contains(&peer) => {
                self.links.entry(peer).or_default().early.expect(into, len, token)
            }
            None => {
                let how = format!("on {} {LEFT_EARLY}", self.host_of(peer));
                self.endings.push((peer, Ending::Lost(how)));
            }
        }
        [0; 2]
    }

    fn send_bulk(&mut self, peer: Peer, theirs: Token, _: Landing, data: &Buffer, len: usize, token: Token) {
        self.post(peer, Haste::Now, |outbox| outbox.push_bulk(theirs, data, len, token));
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> io::Result<bool> {
        while let Some(peer) = self.held.pop() {
            self.write(peer);
        }
        let Visit { has_heard, is_time_to_look } = self.visit_favourite(sink)?;
        let were_ready = is_time_to_look && self.look(sink)?;
        let moved = has_heard || were_ready || !(self.finished.is_empty() && self.endings.is_empty());
        self.endings.drain(..).for_each(|(peer, ending)| sink.ended(peer, ending));
        self.finished.drain(..).for_each(|token| sink.finished(token));
        Ok(moved)
    }

    fn abandon(&mut self, peer: Peer, sink: &mut dyn Sink) {
        // A poll may have passed it by. What it has sent still counts.
        if let Some(connection) = self.links.get_mut(&peer).and_then(|link| link.connection.as_mut()) {
            while matches!(connection.read(peer, &mut self.staging, sink), Ok(true))
                && !connection.inbox.has_had_farewell
            {}
        }
        self.end(peer, Ending::Lost("has died".into()));
    }

    fn is_flushed(&self) -> bool {
        self.links.values().all(|link| link.outbox.is_empty())
    }

    fn alarms(&self) -> io::Result<Vec<OwnedFd>> {
        Ok(vec![self.watcher.as_fd().try_clone_to_owned()?])
    }

    fn may_sleep(&mut self) -> Duration {
        let has_work = !(self.held.is_empty() && self.finished.is_empty() && self.endings.is_empty());
        if has_work || self.reveal_favourite().is_err() {
            return Duration::ZERO;
        }
        self.next_tick.saturating_duration_since(Instant::now())
    }

    fn hang_up(&mut self) -> bool {
        // Until then a peer may have to call us, to get what we have for it.
        let mut connections = self.links.values().filter_map(|link| link.connection.as_ref());
        if !self.is_flushed() || connections.any(|connection| connection.inbox.expects_bulk()) {
            return false;
        }
        self.door.close();
        (self.listens_locally, self.port) = (false, None);
        self.links.retain(|&peer, Link { connection, outbox, .. }| {
            let Some(connection) = connection else { return false };
            if !std::mem::replace(&mut connection.has_bid_farewell, true) {
                outbox.push_farewell();
                connection.write(outbox, &mut self.staging, &mut self.finished);
            }
            let is_done = outbox.is_empty() && connection.may_close();
            self.endings.extend(is_done.then_some((peer, Ending::Left)));
            !is_done
        });
        // Valgrind reports a hash table that is left at the exit as possibly lost.
        self.links.shrink_to_fit();
        self.next_tick = self.next_tick.min(Instant::now() + PARTING_TICK);
        self.links.is_empty() && self.endings.is_empty()
    }
}
