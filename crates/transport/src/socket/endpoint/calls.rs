//! The life of a link: who calls whom, and how it ends.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use rankwire_sys::host;
use rankwire_sys::socket::Watched;

use super::Endpoint;
use crate::Peer;
use crate::network::Ending;
use crate::socket::attempt::Address;
use crate::socket::connection::Connection;
use crate::socket::dial::{Dial, Progress};
use crate::socket::door::News;
use crate::socket::greeting::Name;

/// How often to look after calls that are under way, and after connections.
const DIAL_TICK: Duration = Duration::from_millis(50);
const TICK: Duration = Duration::from_secs(1);

impl Endpoint {
    pub(super) fn host_of(&self, peer: Peer) -> String {
        self.directory.contact(peer).ok().flatten().map_or_else(host::name, |contact| contact.host)
    }

    /// Answers the peer's call, dials or goes on dialling, unless there is a connection.
    pub(super) fn reconsider(&mut self, peer: Peer) {
        let link = self.links.get_mut(&peer);
        if link.as_ref().is_some_and(|link| link.connection.is_some()) {
            return;
        }
        let Some((name, secret)) = self.directory.identify(peer).filter(|_| !self.gone.contains(&peer))
        else {
            return self.end(peer, Ending::Left);
        };
        let (dial, has_mail) = link.map_or((None, false), |link| (link.dial.take(), !link.outbox.is_empty()));
        let has_precedence = dial.is_some() && self.me < name;
        if !has_precedence && self.door.welcome(peer, &self.directory) || !has_mail {
            return;
        }
        let new_dial = || Ok(Box::new(Dial::new(self.me, name, secret, self.addresses_of(peer)?)));
        let mut dial = match dial.map_or_else(new_dial, io::Result::Ok) {
            Ok(dial) => dial,
            Err(_) if self.door.dismiss_strangers() => return self.reconsider(peer),
            Err(cause) => return self.lose(peer, format_args!("cannot be reached: {cause}")),
        };
        let was_engaged = dial.engagements > 0;
        let progress = dial.advance(&self.watcher, peer.into(), self.timeout);
        if dial.engagements > 0 && !was_engaged {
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
            Progress::Connected(socket) => self.connect(peer, socket),
            // A firewall may let calls through one way only.
            Progress::Failed if self.door.welcome(peer, &self.directory) => {}
            Progress::Failed if dial.found_nobody() && self.may_have_left(peer, name) => {
                self.end(peer, Ending::Left)
            }
            Progress::Failed if self.door.dismiss_strangers() => self.reconsider(peer),
            Progress::Failed => self.lose(peer, format_args!("cannot be reached at {}", dial.report())),
        }
    }

    /// Over TCP a refusal may be a firewall's, and messages must not vanish for that.
    fn may_have_left(&self, peer: Peer, name: Name) -> bool {
        name.job != self.me.job && (self.is_local(peer) || !self.links[&peer].outbox.has_messages())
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

    fn connect(&mut self, peer: Peer, socket: Watched) {
        let link = self.links.entry(peer).or_default();
        (link.job, link.dial) = (self.directory.job_of(peer), None);
        if link.connection.is_none() {
            link.connection.insert(Connection::new(socket)).inbox = std::mem::take(&mut link.early);
        }
        self.write(peer);
    }

    pub(super) fn lose(&mut self, peer: Peer, how: std::fmt::Arguments) {
        self.end(peer, Ending::Lost(format!("on {} {how}", self.host_of(peer))));
    }

    pub(super) fn end(&mut self, peer: Peer, ending: Ending) {
        if let Some(mut link) = self.links.remove(&peer) {
            link.outbox.abandon(&mut self.finished);
            self.endings.push((peer, ending));
        }
        if peer < self.directory.own.ranks {
            self.gone.insert(peer);
        } else {
            // It may have begun a new session, and be calling again.
            self.door.welcome(peer, &self.directory);
        }
    }

    pub(super) fn hear_caller(&mut self, token: u64) -> io::Result<()> {
        match self.door.hear(token, &self.directory) {
            Some(News::Changed(peer)) => self.reconsider(peer),
            Some(News::Connected(peer, mut socket)) => {
                socket.change_token(peer.into())?;
                self.connect(peer, socket);
            }
            None => {}
        }
        Ok(())
    }

    pub(super) fn tick(&mut self, now: Instant) {
        self.next_tick = now + TICK;
        let (mut dialling, mut dead) = (Vec::new(), Vec::new());
        for (&peer, link) in &self.links {
            dialling.extend(link.dial.as_ref().map(|_| peer));
            let connection = link.connection.as_ref().filter(|connection| connection.is_dead(self.timeout));
            dead.extend(
                connection.and_then(|connection| connection.address).map(|address| (peer, address.ip())),
            );
        }
        dialling.into_iter().for_each(|peer| self.reconsider(peer));
        for (peer, address) in dead {
            self.lose(peer, format_args!("is lost ({address}): no answer for {} s", self.timeout.as_secs()));
        }
    }
}
