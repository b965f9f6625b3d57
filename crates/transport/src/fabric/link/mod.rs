//! All that we keep for one peer, from the first message to the parting.

mod detour;

use std::io;
use std::time::Duration;

use rankwire_datatype::Buffer;

use self::detour::Detour;
use super::credits::Senders;
use super::inbox::Inbox;
use super::outbox::Outbox;
use super::rdma::Transfer;
use super::route::{Local, Route, Sent};
use super::watch::Watch;
use super::wire::{Head, Kind, Signal, Tag};
use crate::network::{Ending, Malformed, Sink, Token};
use crate::{Header, Peer};

const LEFT_EARLY: &str = "it has finalised without waiting for its send";

#[derive(PartialEq, Eq)]
enum State {
    Open,
    /// It ends as lost, unless a goodbye is among the messages that have already arrived.
    Failing(String),
    /// We are leaving, and need nothing more from it.
    Parted,
    /// The engine has been told.
    Ended,
    Abandoned,
}

pub struct Link {
    peer: Peer,
    /// What its messages must carry.
    pub tag: Tag,
    host: String,
    /// Looked up when there is first something to send.
    route: Option<Route>,
    pub inbox: Inbox,
    pub outbox: Outbox,
    watch: Watch,
    state: State,
    /// What has come to an end while the link was failing. The engine must first hear of the loss.
    withheld: Vec<Token>,
    signal_owed: Option<Signal>,
    signals_in_flight: u32,
    detour: Option<Detour>,
    stuck_ticks: u32,
    /// The last push left something that only another push will send.
    pub is_stalled: bool,
    /// It is in the endpoint's queue of links to push.
    pub is_queued: bool,
}

impl Link {
    pub fn new(local: &Local, peer: Peer) -> Link {
        Link {
            peer,
            tag: Tag::new(local.secret, peer, local.me),
            host: String::new(),
            route: None,
            inbox: Inbox::new(),
            outbox: Outbox::default(),
            watch: Watch::default(),
            state: State::Open,
            withheld: Vec::new(),
            signal_owed: None,
            signals_in_flight: 0,
            detour: None,
            stuck_ticks: 0,
            is_stalled: false,
            is_queued: false,
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Ended | State::Abandoned)
    }

    pub fn is_failing(&self) -> bool {
        matches!(self.state, State::Failing(_))
    }

    pub fn takes_frames(&self) -> bool {
        matches!(self.state, State::Open | State::Failing(_)) && !self.outbox.has_said_goodbye()
    }

    /// Whether this process may go without the peer missing anything.
    pub fn is_over(&self) -> bool {
        let is_quiet = self.signal_owed.is_none() && self.signals_in_flight == 0;
        matches!(self.state, State::Parted | State::Abandoned)
            || self.has_ended() && (is_quiet || self.watch.has_timed_out())
    }

    fn owe(&mut self, signal: Signal) {
        self.signal_owed = self.signal_owed.max(Some(signal));
    }

    pub fn add_transfer(&mut self, transfer: Transfer) {
        // The peer would not notice an access, and might leave without a goodbye.
        if self.route.is_none() {
            self.owe(Signal::Credit);
        }
        self.outbox.add_transfer(transfer);
    }

    /// Takes a message that has the right tag. Call `settle` next.
    pub fn receive(
        &mut self,
        message: &[u8],
        senders: &mut Senders,
        sink: &mut dyn Sink,
    ) -> Result<(), Malformed> {
        if self.has_ended() {
            return Ok(());
        }
        let (head, bytes) = Head::parse(message)?;
        self.watch = Watch::default();
        if !self.is_detoured() {
            self.stuck_ticks = 0;
        }
        self.outbox.raise_limit(head.limit);
        match head.kind {
            Kind::Signal(Signal::Credit) => {}
            Kind::Signal(Signal::Ping) => self.owe(Signal::Credit),
            Kind::Signal(Signal::Farewell) if self.outbox.has_said_goodbye() => self.state = State::Parted,
            _ => self.inbox.take(head, bytes, senders, sink)?,
        }
        Ok(())
    }

    /// Takes the news that the last write to a landing has come. Call `settle` next.
    pub fn land(&mut self, token: Token) -> Result<(), Malformed> {
        self.watch = Watch::default();
        self.inbox.land(token)
    }

    /// Reports what the last message has brought to an end.
    #[inline]
    pub fn settle(&mut self, local: &mut Local, received: Result<(), Malformed>, sink: &mut dyn Sink) {
        let Inbox { has_heard_goodbye, has_repeats, ref landed, .. } = self.inbox;
        if received.is_err() || has_heard_goodbye || has_repeats || !landed.is_empty() {
            self.report_endings(local, received, sink);
        }
    }

    #[inline(never)]
    fn report_endings(&mut self, local: &mut Local, received: Result<(), Malformed>, sink: &mut dyn Sink) {
        let received = received.and_then(|()| self.serve_requests(local));
        for (token, landing) in self.inbox.landed.drain(..) {
            landing.into_iter().for_each(|landing| local.port.release(landing));
            sink.finished(token);
        }
        if received.is_err() {
            self.lose(local, "it sent a malformed message", sink);
        } else if self.inbox.has_heard_goodbye && self.inbox.expects_bulk() {
            self.lose(local, LEFT_EARLY, sink);
        } else if self.inbox.has_heard_goodbye && !self.has_ended() {
            self.end(local, Ending::Left, sink);
            // Nothing follows a goodbye: data that is unread when a socket closes makes TCP drop the rest.
            self.signal_owed = (!self.outbox.has_said_goodbye()).then_some(Signal::Farewell);
        }
    }

    pub fn sent(&mut self, local: &mut Local, sent: Sent) {
        let earlier = local.finished.len();
        match sent {
            Sent::Signal => self.signals_in_flight -= 1,
            Sent::Message(number) => self.outbox.message_done(local, number),
            Sent::Chunk(token, len) => self.outbox.chunk_done(local, token, len),
        }
        if self.is_failing() {
            self.withheld.extend(local.finished.drain(earlier..));
        }
    }

    /// A receive has matched an RTS of a peer that has ended since.
    pub fn miss_bulk(&mut self) {
        self.state = State::Failing(LEFT_EARLY.into());
    }

    fn fail(&mut self, error: io::Error) {
        self.signal_owed = None;
        if self.state == State::Open {
            self.state = State::Failing(error.to_string());
        }
    }

    /// Ends a failing link. All messages that have arrived must have been taken.
    pub fn confirm_failure(&mut self, local: &mut Local, is_leaving: bool, sink: &mut dyn Sink) {
        let State::Failing(cause) = &self.state else { return };
        if is_leaving { self.end(local, Ending::Left, sink) } else { self.lose(local, &cause.clone(), sink) }
    }

    fn lose(&mut self, local: &mut Local, cause: &str, sink: &mut dyn Sink) {
        if self.host.is_empty() {
            self.host =
                (local.lookup)(self.peer).map_or_else(|_| "an unknown host".into(), |contact| contact.host);
        }
        let text = format!("on {} cannot be reached over libfabric's {}: {cause}", self.host, local.provider);
        self.end(local, Ending::Lost(text), sink);
    }

    /// The peer is dead, so we do not wait for what is in flight to it.
    pub fn abandon(&mut self, local: &mut Local, sink: &mut dyn Sink) {
        self.end(local, Ending::Lost("has died".into()), sink);
        self.state = State::Abandoned;
    }

    fn end(&mut self, local: &mut Local, ending: Ending, sink: &mut dyn Sink) {
        (self.state, self.signal_owed, self.watch) = (State::Ended, None, Watch::default());
        self.inbox.abandon(&mut local.finished).for_each(|landing| local.port.release(landing));
        local.announced.retain(|_, &mut (peer, _)| peer != self.peer);
        local.finished.append(&mut self.withheld);
        local.port.drop_fetches(|&(peer, _)| peer == self.peer);
        self.outbox.abandon(local);
        sink.ended(self.peer, ending);
    }

    fn may_send(&self) -> bool {
        self.state == State::Open && !self.outbox.has_said_goodbye()
    }

    /// Whether it has something to send.
    pub fn has_work(&self, is_leaving: bool) -> bool {
        self.signal_owed.is_some()
            || self.may_send() && (is_leaving || self.outbox.has_backlog() || self.inbox.grant.is_due())
    }

    /// See [`Outbox::try_send`].
    #[inline]
    pub fn try_send(&mut self, local: &mut Local, header: Header, data: &Buffer) -> bool {
        let is_clear =
            self.may_send() && !self.is_stalled && self.signal_owed.is_none() && !self.is_detoured();
        let Some(route) = self.route.as_ref().filter(|_| is_clear) else { return false };
        self.outbox.try_send((local, route, &mut self.inbox.grant), header, data)
    }

    /// Sends what it can.
    pub fn push(&mut self, local: &mut Local, is_leaving: bool) {
        let may_send = self.may_send();
        if may_send && self.inbox.grant.is_due() {
            self.owe(Signal::Credit);
        }
        let outcome =
            if self.has_work(is_leaving) { self.try_push(local, may_send, is_leaving) } else { Ok(true) };
        self.is_stalled = matches!(outcome, Ok(false));
        if let Err(error) = outcome {
            match self.detour {
                // It has no route.
                Some(_) => self.fail(error),
                None => self.is_stalled = self.break_down(local, error),
            }
        }
    }

    fn try_push(&mut self, local: &mut Local, may_send: bool, is_leaving: bool) -> io::Result<bool> {
        if may_send && self.is_detoured() {
            self.redo_transfers(local);
        }
        let route = match &mut self.route {
            Some(route) => route,
            route => {
                let contact = (local.lookup)(self.peer)?;
                self.host.clone_from(&contact.host);
                route.insert(Route::new(local, self.peer, &contact)?)
            }
        };
        route.is_detour = self.detour.is_some();
        let expects_bulk = self.inbox.expects_bulk();
        let (grant, mut is_done) = (&mut self.inbox.grant, true);
        let posted_before = self.outbox.messages_posted();
        if may_send {
            is_done = self.outbox.push(local, route, grant)?;
            // No landing may be open once the program has its memory back.
            if is_leaving && !self.outbox.has_backlog() && !expects_bulk {
                is_done = self.outbox.say_goodbye(local, route)?;
                self.signals_in_flight += u32::from(is_done);
            }
        }
        // Credit goes on the back of any message, and is of no use after a goodbye.
        if self.outbox.messages_posted() > posted_before || self.outbox.has_said_goodbye() {
            self.signal_owed.take_if(|signal| *signal == Signal::Credit);
        }
        if let Some(signal) = self.signal_owed.filter(|_| self.signals_in_flight == 0) {
            if !route.send(local, Kind::Signal(signal), [0, grant.limit()], 0, |_| {}, None)? {
                return Ok(false);
            }
            (grant.told, self.signal_owed, self.signals_in_flight) = (grant.limit(), None, 1);
        }
        Ok(is_done)
    }

    /// This process begins to leave, and gives the peer a whole timeout to notice.
    pub fn begin_parting(&mut self) {
        self.watch = Watch::default();
    }

    fn takes_nothing(&self) -> bool {
        self.is_stalled || self.signals_in_flight > 0 || self.outbox.is_in_flight()
    }

    pub fn tick(&mut self, local: &mut Local, tick: Duration, is_leaving: bool, is_helped: bool) {
        let listener =
            self.route.as_ref().and_then(|route| route.listener).filter(|_| self.state == State::Open);
        if let Err(error) = self.watch.tick(listener, tick) {
            return self.fail(error);
        }
        if self.has_ended() && self.watch.has_timed_out() {
            self.signal_owed = None;
        }
        if self.state != State::Open {
            return;
        }
        self.watch_provider(local, is_helped);
        // Pings to peers that are computing must not use up the descriptors.
        let can_spare_one = local.port.free_descriptors() > local.port.send_descriptors() / 2;
        let may_ping = match is_leaving {
            true => !(local.traits.is_hasty && self.outbox.has_said_goodbye()),
            false => can_spare_one && !local.traits.is_impatient,
        };
        if self.watch.wants_ping() && may_ping {
            self.owe(Signal::Ping);
        }
        // With no kernel to ask, we wait no longer for a peer that has everything or takes nothing.
        let is_waiting_in_vain = self.takes_nothing() || !self.outbox.has_backlog();
        if is_leaving && listener.is_none() && self.watch.has_timed_out() && is_waiting_in_vain {
            self.fail(io::ErrorKind::TimedOut.into());
        }
    }
}
