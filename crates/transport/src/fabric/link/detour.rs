//! A link's side of a detour: when it begins, what is done again, and when it too has failed.

use std::io;

use rankwire_sys::host;

use super::super::inbox::Request;
use super::super::rdma::Transfer;
use super::super::route::{Local, Sent};
use super::super::watch::{TICKS_IN_TIMEOUT, Watch};
use super::super::wire::Signal;
use super::{Link, State};
use crate::network::{Access, Malformed};

/// Some providers never fail a send, but try for ever. A rank that leaves gives up after the whole timeout.
const TICKS_BEFORE_DETOUR: u32 = TICKS_IN_TIMEOUT - 2;

#[derive(Default)]
pub struct Detour {
    /// Why we have taken it, until the peer shows that it lives. Otherwise the peer has begun.
    pub cause: Option<String>,
}

impl Link {
    pub fn is_detoured(&self) -> bool {
        self.detour.is_some()
    }

    /// The provider has failed an operation. Returns whether the link goes on over TCP.
    pub(super) fn break_down(&mut self, local: &mut Local, error: io::Error) -> bool {
        if !self.is_detoured() {
            if !(local.has_detours && self.route.is_some() && self.state == State::Open) {
                self.fail(error);
                return false;
            }
            self.begin_detour(local, Some(error.to_string()));
            self.owe(Signal::Ping);
        }
        true
    }

    fn begin_detour(&mut self, local: &mut Local, cause: Option<String>) {
        (self.detour, self.stuck_ticks, self.watch) = (Some(Detour { cause }), 0, Watch::default());
        let ours = local.port.messages_in_flight().filter(|((peer, _), _)| *peer == self.peer);
        local.detoured.extend(ours.map(|(&(peer, sent), message)| (peer, sent, message.to_vec())));
    }

    pub fn failed(&mut self, local: &mut Local, sent: Sent, error: io::Error, message: Vec<u8>) {
        let was_detoured = self.is_detoured();
        match (self.break_down(local, error), sent) {
            (false, _) => self.sent(local, sent),
            (true, Sent::Chunk(token, _)) => {
                self.outbox.transfers.spoil(token);
                self.sent(local, sent);
            }
            (true, _) if was_detoured => {}
            (true, _) => local.detoured.push((self.peer, sent, message)),
        }
    }

    /// A message has come over TCP. We follow it there.
    pub fn hear_detour(&mut self, local: &mut Local) {
        if !std::mem::replace(&mut self.inbox.has_repeats, true) && !self.is_detoured() {
            self.begin_detour(local, None);
        }
        if let Some(cause) = self.detour.as_mut().and_then(|detour| detour.cause.take()) {
            host::warn(format_args!(
                "warning: rank {} now reaches rank {} on {} over TCP, since libfabric's {} has failed: {cause}",
                local.me, self.peer, self.host, local.provider
            ));
        }
    }

    /// TCP takes no more either.
    pub fn end_detour(&mut self, how: &str) {
        let cause = self.detour.as_mut().and_then(|detour| detour.cause.take());
        let cause = cause.unwrap_or_else(|| "it has failed".into());
        self.fail(io::Error::other(format!("{cause}, and over TCP the rank {how}")));
    }

    /// Turns transfers into messages, once the provider has let go of them.
    pub(super) fn redo_transfers(&mut self, local: &mut Local) {
        for Transfer { access, at, offset, data, len, token, theirs } in
            self.outbox.transfers.take_idle(local)
        {
            let streams = &mut self.outbox.streams;
            if let Some(theirs) = theirs {
                streams.add_bulk(theirs, &data, len, Some(token));
                continue;
            }
            // A get of nothing tells when the put before it is visible.
            let fetched = if access == Access::Get { len } else { 0 };
            if access == Access::Put {
                streams.add_put(at, offset, &data);
            }
            streams.add_get(at, offset, fetched, token);
            self.inbox.expect_answer(token, &data, fetched);
        }
    }

    pub(super) fn serve_requests(&mut self, local: &Local) -> Result<(), Malformed> {
        for request in std::mem::take(&mut self.inbox.requests) {
            match request {
                Request::Put { at, offset, bytes } => {
                    local.exposed.part(at, offset, bytes.len() as u64).ok_or(Malformed)?.unpack(0, &bytes)
                }
                Request::Get { len: 0, token, .. } => self.outbox.streams.add_notice(token, None),
                Request::Get { at, offset, len, token } => {
                    let data = local.exposed.part(at, offset, len).ok_or(Malformed)?;
                    self.outbox.streams.add_bulk(token, &data, data.len(), None);
                }
            }
        }
        Ok(())
    }

    /// Counts the ticks for which the provider has got nowhere. Where no helper answers, silence proves nothing.
    pub(super) fn watch_provider(&mut self, local: &mut Local, is_helped: bool) {
        let is_stuck = match self.detour {
            None => self.takes_nothing(),
            // The peer may only be stopped, and then the provider is not to blame.
            Some(_) if !self.inbox.has_repeats => false,
            Some(_) => self.outbox.transfers.has_chunks_in_flight() || self.inbox.has_gap(),
        };
        self.stuck_ticks = if is_stuck && is_helped && local.has_detours { self.stuck_ticks + 1 } else { 0 };
        match self.detour {
            None if self.stuck_ticks >= TICKS_BEFORE_DETOUR => {
                _ = self.break_down(local, io::ErrorKind::TimedOut.into())
            }
            Some(_) if self.stuck_ticks >= TICKS_IN_TIMEOUT => {
                self.fail(io::Error::other("it has failed, and keeps data that TCP would have to carry"))
            }
            _ => {}
        }
    }
}
