//! One rank's endpoint: its port, its links, and the turns that they take.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rankwire_datatype::Buffer;
use rankwire_settings::Settings;
use rankwire_sys::host;
use rankwire_tuning::fixed::fabric::{EVENTS_IN_A_POLL, NAP};

use super::credits::Senders;
use super::libfabric::{Arrival, Event, Offer, Shape};
use super::link::Link;
use super::provider::{Traits, candidates, most_peers};
use super::rdma::{NO_LANDING, open_landing, target_of};
use super::route::{Local, Port};
use super::watch::TICKS_IN_TIMEOUT;
use super::wire::{HEAD_BYTES, Head, LONGEST_MESSAGE, Tag};
use crate::network::{ALWAYS_WHOLE, Haste, Landing, Network, Sink, Token, Words};
use crate::{Header, Lookup, Peer, Secret};

/// The address table starts with room for this many, however large the job.
const LIKELY_PEERS: usize = 256;

pub struct Endpoint {
    local: Local,
    ranks: u32,
    links: BTreeMap<Peer, Link>,
    /// The provider's limit on links, if the job could exceed it and we have not said so.
    most_peers: Option<usize>,
    senders: Senders,
    /// The links that may have something to send, in turn.
    queue: VecDeque<Peer>,
    blocks: bool,
    /// Without one, peers are watched only while we leave.
    has_timeout: bool,
    tick: Duration,
    last_tick: Instant,
    is_leaving: bool,
}

impl Endpoint {
    /// Opens the best provider that works. With `only_hardware`, those over sockets do not count.
    pub fn open(
        settings: &Settings,
        only_hardware: bool,
        me: Peer,
        ranks: u32,
        secret: Secret,
        lookup: Lookup,
    ) -> io::Result<Endpoint> {
        let (provider, port) = open_first(candidates(settings, only_hardware)?, settings, ranks)?;
        let timeout = match settings.network_timeout {
            0 => Settings::default().network_timeout,
            seconds => seconds,
        };
        Ok(Endpoint {
            senders: Senders::new(port.receive_descriptors()),
            most_peers: most_peers(&provider).filter(|&most| most < ranks as usize - 1),
            local: Local {
                port,
                traits: Traits::of(&provider),
                provider,
                me,
                secret,
                lookup,
                finished: Vec::new(),
            },
            ranks,
            links: BTreeMap::new(),
            queue: VecDeque::new(),
            blocks: settings.fabric_blocks,
            has_timeout: settings.network_timeout > 0,
            tick: Duration::from_secs(timeout as u64) / TICKS_IN_TIMEOUT,
            last_tick: Instant::now(),
            is_leaving: false,
        })
    }

    pub fn provider(&self) -> &str {
        &self.local.provider
    }

    pub fn name(&self) -> &[u8] {
        self.local.port.name()
    }

    /// Lets `add` put something in the peer's outbox, and sends it if nothing is ahead of it. Returns
    /// false if the peer takes no more.
    fn offer(&mut self, peer: Peer, add: impl FnOnce(&mut Link)) -> bool {
        let link = self.links.entry(peer).or_insert_with(|| Link::new(&self.local, peer));
        if !link.takes_frames() {
            return false;
        }
        add(link);
        if !link.is_stalled {
            link.push(&mut self.local, self.is_leaving);
        }
        if link.is_stalled || link.is_failing() {
            enqueue(&mut self.queue, peer, link);
        }
        true
    }

    /// Returns how many there were.
    fn take_events(&mut self, sink: &mut dyn Sink) -> io::Result<usize> {
        for count in 0..EVENTS_IN_A_POLL {
            match self.local.port.next_event()? {
                None => return Ok(count),
                Some(Event::Arrived(arrival)) => {
                    self.receive(&arrival, sink);
                    self.local.port.give_back(arrival);
                }
                Some(Event::Done((peer, sent), outcome)) => {
                    if let Some(link) = self.links.get_mut(&peer) {
                        link.sent(&mut self.local, sent, outcome);
                        enqueue(&mut self.queue, peer, link);
                    }
                }
            }
        }
        Ok(EVENTS_IN_A_POLL)
    }

    /// A message without the right tag leaves no trace.
    fn receive(&mut self, arrival: &Arrival, sink: &mut dyn Sink) {
        let (local, message) = (&self.local, self.local.port.read(arrival));
        let Some((peer, tag)) = Head::claim(message).filter(|&(peer, _)| peer < self.ranks) else { return };
        let link = match self.links.entry(peer) {
            Entry::Occupied(known) if known.get().tag == tag => known.into_mut(),
            Entry::Vacant(new) if Tag::new(local.secret, peer, local.me) == tag => {
                new.insert(Link::new(local, peer))
            }
            _ => return,
        };
        let received = link.receive(message, &mut self.senders, sink);
        link.settle(&mut self.local, received, sink);
        enqueue(&mut self.queue, peer, link);
    }

    fn is_watching(&self) -> bool {
        !self.links.is_empty() && (self.has_timeout || self.is_leaving)
    }

    fn keep_watch(&mut self) {
        if !self.is_watching() || self.last_tick.elapsed() < self.tick {
            return;
        }
        self.last_tick = Instant::now();
        // Connections count before they have brought a message, so the links may stop short of the limit.
        if let Some(most) = self.most_peers.take_if(|most| self.links.len() >= *most * 7 / 8) {
            host::warn(format_args!(
                "warning: rank {} is near libfabric's limit of {most} peers, and any more wait for ever; \
                set FI_UNIVERSE_SIZE={}",
                self.local.me, self.ranks
            ));
        }
        for (&peer, link) in &mut self.links {
            link.tick(&self.local, self.tick, self.is_leaving);
            enqueue(&mut self.queue, peer, link);
        }
    }

    /// Gives each link in the queue a turn, while there are descriptors. Returns whether one has ended.
    fn push_links(&mut self, has_taken_all: bool, sink: &mut dyn Sink) -> bool {
        let mut has_ended_one = false;
        for _ in 0..self.queue.len() {
            let Some(peer) = self.queue.pop_front() else { break };
            let Some(link) = self.links.get_mut(&peer) else { continue };
            link.is_queued = false;
            if link.is_failing() && has_taken_all {
                link.confirm_failure(&mut self.local, self.is_leaving, sink);
                has_ended_one = true;
            }
            let had_descriptor = self.local.has_descriptor_for_data();
            link.push(&mut self.local, self.is_leaving);
            if link.is_stalled || link.is_failing() {
                enqueue(&mut self.queue, peer, link);
            }
            // The next link is to be the first when descriptors come free.
            if had_descriptor && !self.local.has_descriptor_for_data() {
                break;
            }
        }
        has_ended_one
    }
}

fn enqueue(queue: &mut VecDeque<Peer>, peer: Peer, link: &mut Link) {
    if !std::mem::replace(&mut link.is_queued, true) {
        queue.push_back(peer);
    }
}

/// The error is that of the first offer.
fn open_first(offers: Vec<Offer>, settings: &Settings, ranks: u32) -> io::Result<(String, Port)> {
    let mut first_error = None;
    for offer in offers {
        let shape = Shape {
            descriptors: settings.fabric_descriptors,
            longest_message: LONGEST_MESSAGE,
            likely_peers: LIKELY_PEERS.min(ranks as usize),
            wants_alarm: settings.fabric_blocks,
            completes_early: Traits::of(&offer.provider).is_over_tcp,
        };
        let is_big_enough = |port: &Port| {
            port.longest_message() >= HEAD_BYTES + ALWAYS_WHOLE
                && port.send_descriptors().min(port.receive_descriptors()) >= 2
        };
        let cause = match Port::open(&offer, &shape) {
            Ok(port) if is_big_enough(&port) => return Ok((offer.provider, port)),
            Ok(_) => "its messages or its queues are too short".into(),
            Err(error) => error.to_string(),
        };
        first_error.get_or_insert(format!(
            "cannot open libfabric's {} on {}: {cause}",
            offer.provider, offer.domain
        ));
    }
    Err(io::Error::other(first_error.unwrap_or_default()))
}

impl Network for Endpoint {
    fn tell(&mut self, peer: Peer, header: Header, words: Words) {
        self.offer(peer, |link| link.outbox.add_words(header, words));
    }

    fn send(&mut self, peer: Peer, header: Header, data: &Buffer, token: Token, _: Haste) -> bool {
        !self.offer(peer, |link| link.outbox.add_frame(header, data, token))
    }

    fn expect_bulk(&mut self, peer: Peer, into: &Buffer, len: usize, token: Token) -> Landing {
        let link = self.links.entry(peer).or_insert_with(|| Link::new(&self.local, peer));
        if link.has_ended() {
            link.miss_bulk();
            enqueue(&mut self.queue, peer, link);
            return NO_LANDING;
        }
        let (registration, landing) = open_landing(&mut self.local, into, len).unzip();
        link.inbox.expect(token, into, len, registration);
        landing.unwrap_or(NO_LANDING)
    }

    fn send_bulk(&mut self, peer: Peer, theirs: Token, to: Landing, data: &Buffer, len: usize, token: Token) {
        if !self.offer(peer, |link| link.outbox.add_bulk(theirs, target_of(to), data, len, token)) {
            self.local.finished.push(token);
        }
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> io::Result<bool> {
        let events = self.take_events(sink)?;
        self.keep_watch();
        let free_before = self.local.port.free_descriptors();
        let has_ended_one = self.push_links(events < EVENTS_IN_A_POLL, sink);
        let has_sent = self.local.port.free_descriptors() < free_before;
        let has_moved = events > 0 || has_sent || has_ended_one || !self.local.finished.is_empty();
        self.local.finished.drain(..).for_each(|token| sink.finished(token));
        Ok(has_moved)
    }

    fn abandon(&mut self, peer: Peer, sink: &mut dyn Sink) {
        let link = self.links.entry(peer).or_insert_with(|| Link::new(&self.local, peer));
        link.abandon(&mut self.local, sink);
    }

    fn is_flushed(&self) -> bool {
        self.links.values().all(|link| link.has_ended() || link.outbox.is_flushed())
    }

    fn alarm(&self) -> io::Result<Option<OwnedFd>> {
        self.local.port.alarm()
    }

    fn may_sleep(&mut self) -> Duration {
        if !self.blocks || !self.local.finished.is_empty() {
            return Duration::ZERO;
        }
        let port = &mut self.local.port;
        let is_idle = self.queue.is_empty() && port.free_descriptors() == port.send_descriptors();
        match port.arm() {
            Some(false) => Duration::ZERO,
            Some(true) if is_idle && !self.is_watching() => self.tick,
            Some(true) if is_idle => self.tick.saturating_sub(self.last_tick.elapsed()),
            _ => NAP,
        }
    }

    fn hang_up(&mut self) -> bool {
        if !std::mem::replace(&mut self.is_leaving, true) {
            for (&peer, link) in &mut self.links {
                link.begin_parting();
                enqueue(&mut self.queue, peer, link);
            }
        }
        self.links.values().all(Link::is_over)
    }
}
