//! Rendezvous: the sender's RTS, and the receiver's CTS or FIN once that has matched.
//!
//! After a CTS the sender streams the data through the channel, so that the two copies overlap. Where many ranks share
//! each core, or the caches would overflow, the receiver makes a direct copy (CMA, `process_vm_readv`) of a long message instead, and sends a FIN.
//! It also does so while a stream stalls because the sender is busy outside MPI. If it is the receiver that is busy, the
//! CTS of its helper has an address, and the sender makes direct copies until the receiver is back. A short message, such as a synchronous
//! one, has its data in the RTS, and then needs only the FIN. So does data in device memory that the receiver can map: see `device.rs`.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use rankwire_datatype::{Buffer, Caching, Digest, Fold};
use rankwire_sys::memory::kernel_copies_slowly;
use rankwire_transport::Peer;
use rankwire_transport::network::{Access, Words};
use rankwire_tuning::Messages;

use crate::events::EventKind;
use crate::frame::{EXPORTED, Frame, Label, ON_DEVICE, Turn, read_words, write_words};
use crate::matching::Envelope;
use crate::outcome::Fault;
use crate::service::{ACTIVE, REPLY};
use crate::slab::Id;
use crate::state::{Body, LaneState, MatchState, Message, OVERHEAD, Pull, Stage, Stream};

impl MatchState {
    pub(super) fn start_rendezvous(&mut self, peer: Peer, label: Label, buffer: &Buffer, owner: u32) -> Id {
        self.start(buffer.clone(), Stage::AwaitsCts { label, is_retracted: false }, peer, owner)
    }

    pub(super) fn hear_rts(&mut self, peer: Peer, label: Label, turn: Turn, payload: &[u8]) -> Option<()> {
        let (words, data) = payload.split_at_checked(size_of::<Words>())?;
        let [len, send, address] = read_words(words)?;
        let (len, send) = (len as usize, Id(send));
        let cost = OVERHEAD + data.len();
        if turn == Turn::Unpaid {
            self.links.to(peer).loan.overdraw(OVERHEAD);
        }
        // An early RTS is not cancelled before its verdict.
        let is_wanted = match label.envelope.tag {
            ACTIVE => self.inboxes.by_context.contains_key(&label.envelope.context),
            _ => turn != Turn::Early && self.posted.admits(label.envelope),
        };
        if is_wanted && !self.stands(peer, send, true) {
            self.confirm_retraction(peer, send, cost);
            return Some(());
        }
        let receive = match turn {
            Turn::Early => self.posted.take_by_tag(&label.envelope),
            Turn::Paid | Turn::Unpaid => self.posted.take(&label.envelope),
        };
        if turn == Turn::Early {
            self.queue_control(peer, Frame::Verdict { has_matched: receive.is_some() }, [0; 3]);
        }
        if let Some(receive) = receive {
            if turn == Turn::Early {
                self.stands(peer, send, true);
            }
            self.report(EventKind::PostedMatched, peer, label.envelope, len, receive);
            self.match_rts(label, len, Pull { peer, send, receive, address, unread: len }, data);
        }
        match (turn, receive) {
            (Turn::Early, _) => {}
            (_, Some(_)) => self.owe(peer, cost),
            (_, None) => self.keep_message(
                Message { peer, label, len, body: Body::Rts { send, address, data: data.into() } },
                false,
            ),
        }
        Some(())
    }

    /// `data` is what has come with the RTS: all of the message, its export, or nothing.
    pub(super) fn match_rts(&mut self, label: Label, len: usize, mut pull: Pull, data: &[u8]) {
        self.follow_receive(pull.peer, label.envelope, len, pull.receive);
        let op = &mut self.ops[pull.receive];
        (op.stage, op.peer) = (Stage::Receiving, pull.peer);
        op.outcome = label.outcome(len, op.buffer.room_for(len));
        pull.unread = op.outcome.received;
        if let Some(sent) = Digest::from_word(pull.address) {
            // A message that is too long has an error of its own.
            let wanted = op.buffer.digest(len).filter(|&wanted| wanted != sent && len <= op.buffer.len());
            op.outcome.fault =
                wanted.map(|wanted| Fault::Mistyped { sent: sent.kind(), wanted: wanted.kind() });
            pull.address = 0;
        }
        if pull.address == EXPORTED {
            pull.address = ON_DEVICE;
            self.exports.push((pull, data.into()));
        } else if !data.is_empty() && data.len() == len {
            op.buffer.unpack(0, &data[..op.outcome.received]);
            op.stage = Stage::Filling { arrived: op.outcome.received };
        }
        self.matched.push(pull);
    }

    pub(super) fn hear_cts(&mut self, peer: Peer, send: Id, receive: Id, words: Words) -> Option<()> {
        let [len, landing @ ..] = words;
        let len = len as usize;
        let op = self.ops.get(send).filter(|op| len <= op.buffer.len())?;
        op.stage = Stage::Sending;
        op.start_pipeline(len);
        self.report_step(EventKind::CtsReceived, send);
        self.backlog(peer).streams.push_back(Stream { send, receive, landing, sent: 0, len, ending: None });
        Some(())
    }

    pub(super) fn fold_of(&self, receive: Id) -> Option<Arc<Fold>> {
        self.folds.iter().find(|(id, _)| *id == receive)?.1.upgrade()
    }

    pub(super) fn store_chunk(&mut self, receive: Id, offset: usize, chunk: &[u8], is_uncached: bool) {
        self.stalled_since = None;
        // After a rescue, the chunks that were on their way are of no use.
        if self.is_unfinished(receive) {
            let is_folded = self.fold_of(receive).is_some_and(|fold| fold.take(offset, chunk));
            let (op, arrived) = (&mut self.ops[receive], offset + chunk.len());
            let is_long = op.outcome.received >= self.links.tuning.copy.beyond_caches;
            let caching = match () {
                _ if is_long || op.bypasses_caches => Caching::Bypass,
                _ if is_uncached => Caching::Cold,
                _ => Caching::Warm,
            };
            if !is_folded {
                op.buffer.unpack_with(caching, offset, chunk);
            }
            op.stage = Stage::Filling { arrived };
            if arrived == op.outcome.received {
                self.finish_stream(receive);
            }
        }
    }

    pub(super) fn hear_fin(&mut self, peer: Peer, send: Id) {
        // A rescued stream may have ended by itself meanwhile.
        if self.is_unfinished(send) {
            self.report_step(EventKind::FinReceived, send);
            if let Some(backlog) = &mut self.links.to(peer).backlog
                && let Some(place) = backlog.streams.iter().position(|stream| stream.send == send)
            {
                backlog.streams.remove(place);
            }
            self.finish(send);
        }
    }
}

impl LaneState {
    pub(super) fn send_rts(&mut self, peer: Peer, label: Label, send: Id, turn: Turn) {
        self.matching.open_fate(peer, send);
        let buffer = &self.matching.ops[send].buffer;
        let (len, start) =
            (buffer.len(), buffer.host_address().filter(|_| self.matching.links.is_near(peer)));
        // The receiver may read the data at that address itself.
        let address = start.map_or(if buffer.region().is_some() { ON_DEVICE } else { 0 }, |start| {
            start.expose_provenance() as u64
        });
        let digest = Buffer::keeps_types().then(|| buffer.digest(len)).flatten();
        let (frame, words) =
            (Frame::Rts { label, turn }, [len as u64, send.0, digest.map_or(address, |it| it.0)]);
        self.matching.report(EventKind::SendRendezvous, peer, label.envelope, len, send);
        let is_short = (1..=self.matching.links.get(peer).1.short).contains(&len);
        let has_gone = match is_short {
            true => self.try_send_with(peer, frame, words, &self.matching.ops[send].buffer.clone()),
            false => digest.is_none() && self.try_send_export(peer, frame, send),
        };
        if !has_gone {
            self.send_control(peer, frame, words);
        }
        self.matching.links.count(peer, false, len);
    }

    /// Sends an RTS and that data in one frame, if there is credit for it, and nothing is in its way.
    pub(super) fn try_send_with(&mut self, peer: Peer, frame: Frame, words: Words, buffer: &Buffer) -> bool {
        let (links, shm) = (&mut self.matching.links, &mut self.channels.shm);
        let (link, data_len, len) = (links.to(peer), buffer.len(), size_of::<Words>() + buffer.len());
        if !(link.backlog.is_none() && link.credit.debit(data_len)) {
            return false;
        }
        let fill = |payload: &mut [u8], _| {
            let (head, data) = payload.split_at_mut(size_of::<Words>());
            write_words(words, head);
            buffer.pack(0, data);
        };
        let Some(place) = self.channels.clique.place_of(peer) else {
            let mut payload = vec![0; len];
            fill(&mut payload, false);
            self.tell_at_length(peer, frame, payload);
            return true;
        };
        let near = &mut links.near[place as usize];
        let has_gone =
            len <= shm.largest_frame() && shm.try_send(&mut near.outlet, frame.encode(), len, fill);
        if !has_gone {
            near.link.credit.refund(data_len);
        }
        has_gone
    }

    pub fn receive_folding(&mut self, peer: Peer, pattern: Envelope, buffer: Buffer, fold: &Arc<Fold>) -> Id {
        self.receive_and(peer, pattern, buffer, |matching, receive| {
            matching.folds.retain(|(_, fold)| fold.strong_count() > 0);
            matching.folds.push((receive, Arc::downgrade(fold)));
        })
    }

    /// Returns whether there were any.
    pub(super) fn answer_matched(&mut self) -> bool {
        if self.matching.matched.is_empty() {
            return false;
        }
        let mut matched = std::mem::take(&mut self.matching.matched);
        if !self.matching.exports.is_empty() {
            self.import(&mut matched);
        }
        matched.drain(..).for_each(|pull| self.answer(pull));
        self.matching.matched = matched;
        true
    }

    fn answer(&mut self, mut pull: Pull) {
        let is_staged = pull.address == ON_DEVICE;
        pull.address = if is_staged { 0 } else { pull.address };
        let Pull { peer, send, receive, address, .. } = pull;
        let op = &self.matching.ops[receive];
        let (len, start) = (op.outcome.received, op.buffer.host_address().filter(|_| address != 0));
        let has_all = len == 0 || matches!(op.stage, Stage::Filling { .. });
        if peer == self.matching.me {
            op.buffer.copy_from(&self.matching.ops[send].buffer, if has_all { 0 } else { len });
            self.matching.finish(send);
            self.matching.finish(receive);
        } else if has_all || self.prefers_direct_copy(&pull) && self.read_directly(&pull, 0..len) {
            self.finish_pull(&pull);
        } else if let Some(start) = start.filter(|_| self.matching.is_helped && self.suits_the_kernel(&pull))
            && !Buffer::keeps_types()
        {
            // Our core is the program's, and the sender's has nothing else to do. `-strict` would blame the program for its stores.
            let pulse = self.matching.page.presence.pulse(self.matching.lane);
            self.send_cts(&pull, [len as u64, start.expose_provenance() as u64, pulse.into()]);
        } else if self.matching.links.is_near(peer) {
            self.matching.expect_stream(pull, is_staged);
            self.send_cts(&pull, [len as u64, 0, 0]);
            if start.is_some() {
                if self.matching.pulls.is_empty() {
                    self.matching.stalled_since = None;
                }
                self.matching.pulls.push_back(pull);
            }
        } else {
            self.matching.expect_stream(pull, is_staged);
            let into = self.matching.ops[receive].buffer.clone();
            let [address, key] = self.network_to(peer).expect_bulk(peer, &into, len, receive.0);
            self.send_cts(&pull, [len as u64, address, key]);
        }
    }

    fn send_cts(&mut self, &Pull { peer, send, receive, .. }: &Pull, words: Words) {
        self.matching.report_step(EventKind::CtsSent, receive);
        self.send_control(peer, Frame::Cts { send, receive }, words);
    }

    /// Whether to read the data at once. The kernel's copy can neither bypass the caches nor reduce.
    fn prefers_direct_copy(&self, pull: &Pull) -> bool {
        let (op, tuning) = (&self.matching.ops[pull.receive], &self.matching.links.tuning.message);
        let longest =
            if op.bypasses_caches { tuning.longest_streamed_past_caches } else { tuning.longest_streamed };
        let of_get = if op.outcome.tag == REPLY { tuning.longest_streamed_get } else { longest };
        let len = op.outcome.received;
        (len > longest.min(of_get) || !op.bypasses_caches && self.overflows_caches(len))
            && self.suits_the_kernel(pull)
    }

    /// Whether a stream of that length would, beside our own. Only a long one is worth counting those for.
    fn overflows_caches(&self, len: usize) -> bool {
        let most = self.matching.links.tuning.message.most_streaming;
        let ops = self.matching.ops.iter().map(|(_, op)| op);
        let sends = ops.filter(|op| matches!(op.stage, Stage::AwaitsCts { .. } | Stage::Sending));
        len > most / 4 && len + sends.map(|op| op.buffer.len()).sum::<usize>() > most
    }

    fn suits_the_kernel(&self, pull: &Pull) -> bool {
        let op = &self.matching.ops[pull.receive];
        pull.address != 0
            && self.matching.links.is_near(pull.peer)
            && op
                .buffer
                .host_address()
                .is_some_and(|to| !kernel_copies_slowly(pull.address as usize, to.addr()))
            && self.matching.fold_of(pull.receive).is_none()
    }

    /// See [`crate::Lane::copy_directly`].
    ///
    /// # Safety
    /// As there.
    pub unsafe fn copy_directly(
        &mut self,
        access: Access,
        buffer: &Buffer,
        peer: Peer,
        address: u64,
    ) -> bool {
        let memory = self.matching.links.is_near(peer).then(|| self.channels.remote_memory(peer)).flatten();
        // SAFETY: a contiguous buffer is valid for its length, and the caller vouches for the other side.
        memory.zip(buffer.host_address()).is_some_and(|(memory, start)| unsafe {
            match access {
                Access::Put => memory.write(address, start, buffer.len()),
                Access::Get => memory.read(address, start, buffer.len()),
            }
        })
    }

    fn read_directly(&mut self, pull: &Pull, bytes: Range<usize>) -> bool {
        let address = pull.address + bytes.start as u64;
        let room = self.matching.ops[pull.receive].buffer.contiguous_part(bytes);
        // SAFETY: the sender has offered its message at that address.
        room.is_some_and(|room| unsafe { self.copy_directly(Access::Get, &room, pull.peer, address) })
    }

    /// Writes a stream's next piece to the address in its CTS, for as long as the receiver's pulse is the one there.
    /// Returns whether it has.
    pub(super) fn write_directly(&mut self, peer: Peer, stream: &mut Stream) -> bool {
        let (matching, [address, pulse]) = (&self.matching, stream.landing);
        let is_away = u64::from(matching.pages.of(peer).presence.pulse(matching.lane)) == pulse;
        let end = stream.len.min(stream.sent.saturating_add(matching.links.tuning.message.rescued_at_once));
        let piece = matching.ops[stream.send].buffer.contiguous_part(stream.sent..end).filter(|_| is_away);
        let address = address + stream.sent as u64;
        // SAFETY: the receiver has named the place.
        let is_written =
            piece.is_some_and(|piece| unsafe { self.copy_directly(Access::Put, &piece, peer, address) });
        if is_written {
            stream.sent = end;
        } else {
            stream.landing = [0; 2];
        }
        is_written
    }

    pub(super) fn finish_pull(&mut self, pull: &Pull) {
        self.matching.report_step(EventKind::FinSent, pull.receive);
        self.send_control(pull.peer, Frame::Fin { send: pull.send }, [0; 3]);
        self.matching.finish(pull.receive);
    }

    /// Reads a piece of the oldest stream if no chunk has come for a while. It goes from the end backwards, so a sender
    /// that comes back streams only what is left. Returns whether it got anywhere.
    pub(super) fn rescue_stalled_pulls(&mut self) -> bool {
        let matching = &mut self.matching;
        while let Some(receive) = matching.pulls.front().map(|pull| pull.receive)
            && !matching.is_unfinished(receive)
        {
            matching.pulls.pop_front();
        }
        let Some(mut pull) = matching.pulls.front().copied() else { return false };
        let Messages { stall, rescued_at_once, .. } = matching.links.tuning.message;
        let arrived =
            if let Stage::Filling { arrived } = matching.ops[pull.receive].stage { arrived } else { 0 };
        if arrived < pull.unread {
            let now = Instant::now();
            if now - *matching.stalled_since.get_or_insert(now) < stall {
                return false;
            }
            let piece = pull.unread.saturating_sub(rescued_at_once).max(arrived)..pull.unread;
            if !self.read_directly(&pull, piece.clone()) {
                return self.matching.pulls.pop_front().is_some();
            }
            // The sender may have woken, streamed the rest and changed its buffer under our read.
            // But then all that we read is in the channel, and handling it puts the right bytes back.
            self.drain();
            pull.unread = piece.start;
            self.matching.pulls[0] = pull;
        }
        if arrived >= pull.unread && self.matching.is_unfinished(pull.receive) {
            self.finish_pull(&pull);
        }
        true
    }
}
