//! The life of a link: who calls whom, and how it ends.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use rankwire_sys::host;
use rankwire_sys::socket::Watched;

use super::Endpoint;
use super::healing::Break;
use crate::Peer;
use crate::network::{Ending, Sink};
use crate::socket::attempt::Address;
use crate::socket::connection::Connection;
use crate::socket::dial::{Dial, Progress};
use crate::socket::door::{News, bid_farewell};
use crate::socket::greeting::Name;

/// How often to look after calls that are under way, and after connections.
const DIAL_TICK: Duration = Duration::from_millis(50);
const TICK: Duration = Duration::from_secs(1);

impl Endpoint {
    pub(super) fn host_of(&self, peer: Peer) -> String {
        self.directory.contact(peer).ok().flatten().map_or_else(host::name, |contact| contact.host)
    }

    /// Answers the peer's call, dials or goes on dialling.
    pub(super) fn reconsider(&mut self, peer: Peer) {
        if self.links.get(&peer).is_some_and(|link| link.connection.is_some()) {
            // It may know of a break that we have not seen.
            self.door.welcome(peer, &self.directory);
            return;
        }
        let Some((name, secret)) = self.directory.identify(peer).filter(|_| !self.is_gone(peer)) else {
            return self.end(peer, Ending::Left);
        };
        let (dial, last_break, has_mail) = self.links.get_mut(&peer).map_or((None, None, false), |link| {
            (link.dial.take(), link.last_break, !link.session.outbox.is_empty())
        });
        let has_precedence = dial.as_ref().is_some_and(|dial| dial.is_through()) && self.me < name;
        // After a break we dial even with nothing to send, to learn whether the peer lives.
        if !has_precedence && self.door.welcome(peer, &self.directory) || !has_mail && last_break.is_none() {
            return;
        }
        let new_dial = || {
            let mut addresses = self.addresses_of(peer)?;
            if let Some(Break { address, is_suspect, .. }) = last_break {
                // The way that was reset comes first, and one that went silent last.
                let is_it = |other: &Address| other.tcp().is_some_and(|other| other.ip() == address.ip());
                addresses.make_contiguous().sort_by_key(|other| is_it(other) == is_suspect);
            }
            let mut dial = Box::new(Dial::new(self.me, name, secret, addresses));
            last_break.inspect(|last| dial.persist(last.silence));
            Ok(dial)
        };
        let mut dial = match dial.map_or_else(new_dial, io::Result::Ok) {
            Ok(dial) => dial,
            Err(_) if self.door.dismiss_strangers() => return self.reconsider(peer),
            Err(cause) => return self.lose(peer, format_args!("cannot be reached: {cause}")),
        };
        let was_engaged = dial.engagements > 0;
        let progress = dial.advance(&self.watcher, peer.into(), self.timeout);
        if dial.engagements > 0 && !was_engaged && last_break.is_none() {
            host::warn(format_args!(
                "rank {}: waiting for rank {} on {}, which takes no calls: too many wait for it, or a firewall drops them",
                self.me.rank,
                name.rank,
                self.host_of(peer)
            ));
        }
        match progress {
            Progress::Pending => {
                self.next_tick = self.next_tick.min(Instant::now() + DIAL_TICK);
                self.links.entry(peer).or_default().dial = Some(dial);
            }
            Progress::Connected(socket, address) => self.connect(peer, socket, address.tcp()),
            // A firewall may let calls through one way only.
            Progress::Failed if self.door.welcome(peer, &self.directory) => {}
            Progress::Failed if dial.found_nobody() && last_break.is_some() => {
                self.give_up(peer, ErrorKind::ConnectionRefused.into())
            }
            Progress::Failed if dial.found_nobody() && self.may_have_left(peer, name) => {
                self.end(peer, Ending::Left)
            }
            Progress::Failed if self.door.dismiss_strangers() => self.reconsider(peer),
            Progress::Failed if last_break.is_some() => {
                let report = Some(dial.report()).filter(|report| !report.is_empty());
                let cause = report.unwrap_or_else(|| format!("no answer for {} s", self.timeout.as_secs()));
                self.give_up(peer, io::Error::other(cause))
            }
            Progress::Failed => self.lose(peer, format_args!("cannot be reached at {}", dial.report())),
        }
    }

    /// Over TCP a refusal may be a firewall's, and messages must not vanish for that.
    fn may_have_left(&self, peer: Peer, name: Name) -> bool {
        name.job != self.me.job && (self.is_local(peer) || !self.links[&peer].session.outbox.log.has_tokens())
    }

    fn addresses_of(&self, peer: Peer) -> io::Result<VecDeque<Address>> {
        if self.is_local(peer) {
            return Ok([Address::Local].into());
        }
        let contact = self.directory.contact(peer)?.filter(|contact| contact.port != 0);
        let contact = contact
            .ok_or_else(|| io::Error::other("RANKWIRE_TRANSPORTS leaves no transport that both have"))?;
        let routes = contact.routes(self.interface.is_some())?;
        if routes.is_empty() {
            let cause = format!(
                "it offers no address that this host does not have too, only {:?}",
                contact.addresses
            );
            return Err(io::Error::other(cause));
        }
        Ok(routes.into_iter().map(Address::Tcp).collect())
    }

    /// The link has no connection.
    fn connect(&mut self, peer: Peer, socket: Watched, address: Option<SocketAddr>) {
        let link = self.links.entry(peer).or_default();
        (link.job, link.dial) = (self.directory.job_of(peer), None);
        let opening = link.session.open(host::random(), self.ended.get(&peer).copied().flatten());
        link.connection = Some(Connection::new(socket, address, &opening));
        self.write(peer);
    }

    /// Whether it is a rank of this job that has left, which it does for good.
    pub(super) fn is_gone(&self, peer: Peer) -> bool {
        peer < self.directory.own.ranks && self.ended.contains_key(&peer)
    }

    pub(super) fn lose(&mut self, peer: Peer, how: std::fmt::Arguments) {
        self.end(peer, Ending::Lost(format!("on {} {how}", self.host_of(peer))));
    }

    pub(super) fn end(&mut self, peer: Peer, ending: Ending) {
        let (directory, ranks) = (&self.directory, self.directory.own.ranks);
        if peer >= ranks {
            self.ended.retain(|&other, _| other < ranks || directory.job_of(other).is_some());
        }
        let last_session = self.ended.entry(peer).or_default();
        if let Some(link) = self.links.remove(&peer) {
            *last_session = link.session.theirs().or(*last_session);
            link.session.outbox.abandon(&mut self.common);
            self.endings.push((peer, ending));
        }
        // It may not know that we have its farewell, or have begun a new session.
        self.door.welcome(peer, &self.directory);
    }

    pub(super) fn hear_caller(&mut self, token: u64, sink: &mut dyn Sink) -> io::Result<()> {
        match self.door.hear(token, &self.directory) {
            Some(News::Changed(peer)) => self.reconsider(peer),
            Some(News::Connected(peer, mut socket, address)) => {
                self.disconnect(peer, Duration::ZERO, sink);
                if self.is_gone(peer) {
                    let _ = bid_farewell(&socket);
                } else {
                    socket.change_token(peer.into())?;
                    self.connect(peer, socket, address);
                }
            }
            None => {}
        }
        Ok(())
    }

    pub(super) fn tick(&mut self, now: Instant, sink: &mut dyn Sink) {
        self.next_tick = now + TICK;
        self.take_acknowledgements();
        let patience = self.tuning.longest_unanswered.min(self.timeout / 4);
        let (mut dialling, mut silent) = (self.door.drop_silent(patience), Vec::new());
        for (&peer, link) in &self.links {
            dialling.extend(link.dial.as_ref().map(|_| peer));
            let connection = link.connection.as_ref().filter(|connection| connection.address.is_some());
            let silence = connection.map(|connection| connection.socket.unanswered_for());
            silent.extend(silence.filter(|&silence| silence > patience).map(|silence| (peer, silence)));
        }
        dialling.into_iter().for_each(|peer| self.reconsider(peer));
        silent.into_iter().for_each(|(peer, silence)| self.heal(peer, silence, sink));
    }
}
