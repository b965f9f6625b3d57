//! One rank's endpoint: its port, its links, and the turns that they take.

use std::collections::btree_map::{Entry, VacantEntry};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rankwire_datatype::Buffer;
use rankwire_settings::{Progress, Settings};
use rankwire_sys::host;
use rankwire_tuning::fixed::fabric::{
    BATCH, BLIND_POLLS, EVENTS_IN_A_POLL, LINGER, LONG_MESSAGE, NAP, SHORT_MESSAGE,
};

use super::credits::Senders;
use super::exposed::Exposed;
use super::libfabric::{Arrival, Event, Offer, Shape};
use super::link::Link;
use super::provider::{Traits, candidates, most_peers};
use super::rdma::{NO_LANDING, Transfer, landing_of, open_landing};
use super::route::{Local, Port, Sent};
use super::watch::TICKS_IN_TIMEOUT;
use super::wire::{HEAD_BYTES, Head, PREFIX_BYTES, Tag};
use crate::network::{ALWAYS_WHOLE, Access, Ending, Haste, Landing, Network, OneSided, Sink, Token, Words};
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
    /// One of them holds frames for the next poll.
    holds_frames: bool,
    /// One of them is failing, and waits until all events have been taken.
    has_failure: bool,
    blocks: bool,
    /// A thread polls while the program computes, so a send is as good as finished once the provider has a copy.
    is_helped: bool,
    /// Without one, peers are watched only while we leave.
    has_timeout: bool,
    tick: Duration,
    last_tick: Instant,
    /// The polls that are to pass before the clock is read again.
    blind_polls: u32,
    is_leaving: bool,
    /// When the last link was over.
    parted: Option<Instant>,
}

impl Endpoint {
    /// Opens the best provider that works. With `only_hardware`, those over sockets do not count. `place` is the rank's
    /// among those of its host.
    pub fn open(
        settings: &Settings,
        only_hardware: bool,
        me: Peer,
        place: usize,
        ranks: u32,
        secret: Secret,
        lookup: Lookup,
    ) -> io::Result<Endpoint> {
        let (provider, port) = open_first(candidates(settings, only_hardware, place)?, settings, ranks)?;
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
                announced: HashMap::new(),
                exposed: Exposed::default(),
                has_detours: false,
                detoured: Vec::new(),
            },
            ranks,
            links: BTreeMap::new(),
            queue: VecDeque::new(),
            holds_frames: false,
            has_failure: false,
            blocks: settings.fabric_blocks,
            is_helped: settings.progress != Progress::Polling,
            has_timeout: settings.network_timeout > 0,
            tick: Duration::from_secs(timeout as u64) / TICKS_IN_TIMEOUT,
            last_tick: Instant::now(),
            blind_polls: 0,
            is_leaving: false,
            parted: None,
        })
    }

    /// A provider may never end a transfer with a host that is lost. So that sends and reads can fail all the same, their data
    /// then passes through our own buffers.
    pub fn expect_lost_hosts(&mut self) {
        self.local.port.lends_memory = false;
    }

    pub fn provider(&self) -> &str {
        &self.local.provider
    }

    pub fn name(&self) -> &[u8] {
        self.local.port.name()
    }

    /// Lets `add` put something in the peer's outbox, and sends it if nothing is ahead of it. Returns
    /// false if the peer takes no more.
    #[inline(never)]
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

    /// The same for a frame of that length that may wait for the next poll, to share a message with others.
    #[inline(never)]
    fn hold(&mut self, peer: Peer, len: usize, add: impl FnOnce(&mut Link)) -> bool {
        let link = self.links.entry(peer).or_insert_with(|| Link::new(&self.local, peer));
        if !link.takes_frames() {
            return false;
        }
        if !link.is_stalled && !link.outbox.may_hold(&self.local, len) {
            link.push(&mut self.local, self.is_leaving);
        }
        add(link);
        enqueue(&mut self.queue, peer, link);
        self.holds_frames = true;
        true
    }

    /// Returns whether there were any, and whether there are surely no more.
    fn take_events(&mut self, sink: &mut dyn Sink) -> io::Result<(bool, bool)> {
        let mut taken = 0;
        loop {
            let count = self.local.port.poll()?;
            while let Some(event) = self.local.port.next_event() {
                self.handle(event, sink);
            }
            taken += count;
            // Asking again may be a system call, which would delay the answer to what has come.
            if count == 0 || taken >= EVENTS_IN_A_POLL || count < BATCH && !self.has_failure {
                return Ok((taken > 0, count == 0));
            }
        }
    }

    fn handle(&mut self, event: Event<(Peer, Sent)>, sink: &mut dyn Sink) {
        match event {
            Event::Arrived(arrival) => {
                self.receive(&arrival, sink);
                self.local.port.give_back(arrival);
            }
            Event::Done((peer, sent)) => self.update(peer, |link, local| {
                // TCP has a copy of such a message, and completes it.
                if !link.is_detoured() || matches!(sent, Sent::Chunk(..)) {
                    link.sent(local, sent);
                }
            }),
            Event::Failed((peer, sent), error, message) => {
                self.update(peer, |link, local| link.failed(local, sent, error, message))
            }
            Event::Written(key) => self.land(key, sink),
        }
    }

    #[inline(never)]
    fn update(&mut self, peer: Peer, change: impl FnOnce(&mut Link, &mut Local)) {
        if let Some(link) = self.links.get_mut(&peer) {
            change(link, &mut self.local);
            if link.has_work(self.is_leaving) || link.is_failing() {
                enqueue(&mut self.queue, peer, link);
            }
        }
    }

    /// A key is random, and only the writer has been told it.
    #[inline(never)]
    fn land(&mut self, key: u64, sink: &mut dyn Sink) {
        if let Some((peer, token)) = self.local.announced.remove(&key)
            && let Some(link) = self.links.get_mut(&peer)
        {
            let landed = link.land(token);
            link.settle(&mut self.local, landed, sink);
            enqueue(&mut self.queue, peer, link);
        }
    }

    /// A message without the right tag leaves no trace.
    fn receive(&mut self, arrival: &Arrival, sink: &mut dyn Sink) {
        let message = self.local.port.read(arrival);
        let Some((peer, link)) = sender_of(message, &mut self.links, &self.local, self.ranks) else { return };
        let received = link.receive(message, &mut self.senders, sink);
        link.settle(&mut self.local, received, sink);
        if link.has_work(self.is_leaving) {
            enqueue(&mut self.queue, peer, link);
        }
    }

    fn is_watching(&self) -> bool {
        !self.links.is_empty() && (self.has_timeout || self.is_leaving)
    }

    #[inline(never)]
    fn keep_watch(&mut self) {
        self.blind_polls = BLIND_POLLS;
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
            link.tick(&mut self.local, self.tick, self.is_leaving, self.is_helped);
            enqueue(&mut self.queue, peer, link);
        }
    }

    /// Gives each link in the queue a turn, while there are descriptors. Returns whether one has sent or ended.
    #[inline(never)]
    fn push_links(&mut self, has_taken_all: bool, sink: &mut dyn Sink) -> bool {
        let (free_before, mut has_ended_one) = (self.local.port.free_descriptors(), false);
        self.holds_frames = false;
        self.has_failure &= !has_taken_all;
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
            self.has_failure |= link.is_failing();
            if link.is_stalled || link.is_failing() {
                enqueue(&mut self.queue, peer, link);
            }
            // The next link is to be the first when descriptors come free.
            if had_descriptor && !self.local.has_descriptor_for_data() {
                break;
            }
        }
        has_ended_one || self.local.port.free_descriptors() < free_before
    }
}

/// What [`super::Detours`] needs.
impl Endpoint {
    /// Some providers complete a send that may yet be lost, so nothing could be repeated.
    pub(crate) fn allow_detours(&mut self) {
        self.local.has_detours = !(self.local.traits.is_over_tcp || self.local.traits.is_hasty);
    }

    pub(super) fn has_detoured(&self) -> bool {
        !self.local.detoured.is_empty()
    }

    pub(super) fn take_detoured(&mut self) -> Vec<(Peer, Sent, Vec<u8>)> {
        std::mem::take(&mut self.local.detoured)
    }

    pub(super) fn note_relayed(&mut self, peer: Peer, sent: Sent) {
        self.update(peer, |link, local| link.sent(local, sent));
    }

    pub(super) fn receive_detoured(&mut self, message: &[u8], sink: &mut dyn Sink) {
        let Some((peer, link)) = sender_of(message, &mut self.links, &self.local, self.ranks) else { return };
        link.hear_detour(&mut self.local);
        let received = link.receive(message, &mut self.senders, sink);
        link.settle(&mut self.local, received, sink);
        enqueue(&mut self.queue, peer, link);
    }

    /// The peer's TCP link has ended. Returns whether that is ours to report.
    pub(super) fn end_detour(&mut self, peer: Peer, ending: &Ending) -> bool {
        let how = if let Ending::Lost(how) = ending { how } else { "has left" };
        self.update(peer, |link, _| link.end_detour(how));
        self.links.contains_key(&peer)
    }
}

/// `None` unless the message has the right tag.
#[inline(always)]
fn sender_of<'a>(
    message: &[u8],
    links: &'a mut BTreeMap<Peer, Link>,
    local: &Local,
    ranks: u32,
) -> Option<(Peer, &'a mut Link)> {
    let (peer, tag) = Head::claim(message).filter(|&(peer, _)| peer < ranks)?;
    let link = match links.entry(peer) {
        Entry::Occupied(known) => Some(known.into_mut()).filter(|known| known.tag == tag),
        Entry::Vacant(new) => meet(new, local, tag),
    };
    Some((peer, link?))
}

#[cold]
fn meet<'a>(new: VacantEntry<'a, Peer, Link>, local: &Local, tag: Tag) -> Option<&'a mut Link> {
    let peer = *new.key();
    (Tag::new(local.secret, peer, local.me) == tag).then(|| new.insert(Link::new(local, peer)))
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
        let traits = Traits::of(&offer.provider);
        let offer = if traits.is_stream { offer.with_tags() } else { offer };
        let shape = Shape {
            descriptors: settings.fabric_descriptors,
            short_message: SHORT_MESSAGE,
            long_message: LONG_MESSAGE,
            waits_for_receives: traits.is_stream,
            likely_peers: LIKELY_PEERS.min(ranks as usize),
            wants_alarm: settings.fabric_blocks && traits.has_sound_alarm,
            lists_alarms: traits.is_stream,
            completes_early: traits.is_over_tcp,
            // Another provider might keep such a message, with nothing to wake us for it.
            injects: traits.is_over_tcp,
        };
        let is_big_enough = |port: &Port| {
            port.longest_message() >= HEAD_BYTES + PREFIX_BYTES + ALWAYS_WHOLE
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

    fn send(&mut self, peer: Peer, header: Header, data: &Buffer, token: Token, haste: Haste) -> bool {
        let add = |link: &mut Link| link.outbox.add_frame(header, data, token);
        !if haste == Haste::Soon { self.hold(peer, data.len(), add) } else { self.offer(peer, add) }
    }

    fn try_send(&mut self, peer: Peer, header: Header, data: &Buffer) -> bool {
        self.is_helped
            && self.links.get_mut(&peer).is_some_and(|link| link.try_send(&mut self.local, header, data))
    }

    fn expect_bulk(&mut self, peer: Peer, into: &Buffer, len: usize, token: Token) -> Landing {
        let link = self.links.entry(peer).or_insert_with(|| Link::new(&self.local, peer));
        if link.has_ended() {
            link.miss_bulk();
            enqueue(&mut self.queue, peer, link);
            return NO_LANDING;
        }
        let landing = if link.is_detoured() { None } else { open_landing(&mut self.local, into, len) };
        let (registration, landing) = landing.unzip();
        link.inbox.expect(token, into, len, registration);
        let announced = landing.filter(|_| self.local.traits.is_stream);
        self.local.announced.extend(announced.map(|[_, key]| (key, (peer, token))));
        landing.unwrap_or(NO_LANDING)
    }

    fn send_bulk(&mut self, peer: Peer, theirs: Token, to: Landing, data: &Buffer, len: usize, token: Token) {
        if !self.offer(peer, |link| link.outbox.add_bulk(theirs, to, data, len, token)) {
            self.local.finished.push(token);
        }
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> io::Result<bool> {
        match self.blind_polls.checked_sub(1) {
            Some(left) => self.blind_polls = left,
            None => self.keep_watch(),
        }
        let (has_taken_any, has_taken_all) = self.take_events(sink)?;
        let has_pushed = (self.has_failure || !self.queue.is_empty()) && self.push_links(has_taken_all, sink);
        let has_finished = !self.local.finished.is_empty();
        if has_finished {
            self.local.finished.drain(..).for_each(|token| sink.finished(token));
        }
        Ok(has_taken_any || has_pushed || has_finished)
    }

    fn abandon(&mut self, peer: Peer, sink: &mut dyn Sink) {
        let link = self.links.entry(peer).or_insert_with(|| Link::new(&self.local, peer));
        link.abandon(&mut self.local, sink);
    }

    fn is_flushed(&self) -> bool {
        self.links.values().all(|link| link.has_ended() || link.outbox.is_flushed())
    }

    fn alarms(&self) -> io::Result<Vec<OwnedFd>> {
        self.local.port.alarms()
    }

    fn may_sleep(&mut self) -> Duration {
        if !self.blocks || self.holds_frames || !self.local.finished.is_empty() || self.has_detoured() {
            return Duration::ZERO;
        }
        self.blind_polls = 0;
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
        if !self.links.values().all(Link::is_over) {
            self.parted = None;
            return false;
        }
        // Nothing answers our last words, which such a provider sends only while it is polled.
        let must_linger = self.local.traits.is_hasty && !self.links.is_empty();
        !must_linger || self.parted.get_or_insert_with(Instant::now).elapsed() >= LINGER
    }

    fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        // Such a provider would fail an access to a rank that computes, and it stalls on gets among puts.
        (!self.local.traits.is_impatient).then_some(self)
    }
}

impl OneSided for Endpoint {
    fn expose(&mut self, memory: &Buffer) -> Option<Landing> {
        let (registration, remote) = self.local.port.register_target(memory, true)?;
        self.local.exposed.add(landing_of(remote), registration, memory);
        Some(landing_of(remote))
    }

    fn conceal(&mut self, landing: Landing) {
        self.local
            .exposed
            .remove(landing)
            .into_iter()
            .for_each(|registration| self.local.port.release(registration));
    }

    fn access(
        &mut self,
        peer: Peer,
        at: Landing,
        offset: usize,
        access: Access,
        local: &Buffer,
        token: Token,
    ) {
        let transfer = Transfer::access(at, offset, access, local, token);
        if local.is_empty() || !self.offer(peer, |link| link.add_transfer(transfer)) {
            self.local.finished.push(token);
        }
    }
}
