//! Moving the data of an offer that has matched.
//!
//! Usually the sender streams it through the channel, so that the two copies overlap. The receiver reads
//! a long message from the sender's memory where many ranks share each core, unless it is to bypass the caches.
//! It also does so when a stream stalls because the sender is busy outside MPI.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};
use std::time::{Duration, Instant};

use rankwire_datatype::{Buffer, Caching, Digest, Fold};
use rankwire_sys::memory::kernel_copies_slowly;
use rankwire_transport::Peer;
use rankwire_transport::network::Words;

use super::backlog::Stream;
use super::stores::BEYOND_CACHES;
use super::{Books, Fault, Outcome, Pull, Stage, State};
use crate::frame::{Envelope, Frame, Label};
use crate::slab::Id;

/// Longer than a sender takes to wake up, and short beside a phase of computation.
const STALL: Duration = Duration::from_micros(100);
/// What a direct copy takes longer than a stream. A hiccup must not cost that, and stall our own streams meanwhile.
const STALL_PER_KIB: Duration = Duration::from_nanos(125);

/// In a crowd, the sender must first get its turn.
fn patience_for(len: usize, ranks_per_core: u32) -> Duration {
    STALL * ranks_per_core + STALL_PER_KIB * u32::try_from(len >> 10).unwrap_or(u32::MAX)
}

impl Books {
    pub(super) fn match_offer(&mut self, label: Label, len: usize, mut pull: Pull) {
        let op = &mut self.ops[pull.receive];
        (op.stage, op.peer) = (Stage::Receiving, pull.peer);
        op.outcome = Outcome::of(label, len, op.buffer.room_for(len));
        if let Some(sent) = Digest::from_word(pull.address) {
            // A message that is too long has an error of its own.
            let wanted = op.buffer.digest(len).filter(|&wanted| wanted != sent && len <= op.buffer.len());
            op.outcome.fault =
                wanted.map(|wanted| Fault::Mistyped { sent: sent.kind(), wanted: wanted.kind() });
            pull.address = 0;
        }
        self.matched.push(pull);
    }

    pub(super) fn accepted(&mut self, peer: Peer, send: Id, receive: Id, words: Words) -> Option<()> {
        let [len, landing @ ..] = words;
        let len = len as usize;
        let op = self.ops.get(send).filter(|op| len <= op.buffer.len())?;
        op.stage = Stage::Sending;
        self.backlog(peer).streams.push_back(Stream { send, receive, landing, sent: 0, len });
        Some(())
    }

    pub fn is_unfinished(&mut self, id: Id) -> bool {
        self.ops.get(id).is_some_and(|op| op.outcome().is_none())
    }

    fn fold_of(&self, receive: Id) -> Option<Arc<Fold>> {
        self.folds.iter().find(|(id, _)| *id == receive)?.1.upgrade()
    }

    pub(super) fn store_chunk(&mut self, receive: Id, offset: usize, chunk: &[u8], is_uncached: bool) {
        self.stalled_since = None;
        // After a rescue, the chunks that were on their way are of no use.
        if self.is_unfinished(receive) {
            let is_folded = self.fold_of(receive).is_some_and(|fold| fold.take(offset, chunk));
            let (op, arrived) = (&mut self.ops[receive], offset + chunk.len());
            match op.outcome.received {
                _ if is_folded => {}
                len if len >= BEYOND_CACHES || op.bypasses_caches => {
                    op.buffer.unpack_with(Caching::Bypass, offset, chunk)
                }
                _ if is_uncached => op.buffer.unpack_with(Caching::Cold, offset, chunk),
                _ => op.buffer.unpack(offset, chunk),
            }
            op.stage = Stage::Filling { arrived };
            if arrived == op.outcome.received {
                self.finish(receive);
            }
        }
    }

    pub(super) fn taken(&mut self, peer: Peer, send: Id) {
        // A rescued stream may have ended by itself meanwhile.
        if self.is_unfinished(send) {
            if let Some(backlog) = &mut self.links.to(peer).backlog
                && let Some(place) = backlog.streams.iter().position(|stream| stream.send == send)
            {
                backlog.streams.remove(place);
            }
            self.finish(send);
        }
    }
}

impl State {
    pub fn receive_folding(&mut self, peer: Peer, pattern: Envelope, buffer: Buffer, fold: &Arc<Fold>) -> Id {
        self.receive_and(peer, pattern, buffer, |books, receive| {
            books.folds.retain(|(_, fold)| fold.strong_count() > 0);
            books.folds.push((receive, Arc::downgrade(fold)));
        })
    }

    /// Returns whether there were any.
    pub(super) fn answer_offers(&mut self) -> bool {
        if self.books.matched.is_empty() {
            return false;
        }
        let mut matched = std::mem::take(&mut self.books.matched);
        matched.drain(..).for_each(|pull| self.answer(pull));
        self.books.matched = matched;
        true
    }

    fn answer(&mut self, pull: Pull) {
        let op = &self.books.ops[pull.receive];
        let (len, start) = (op.outcome.received, op.buffer.host_address().filter(|_| pull.address != 0));
        if pull.peer == self.books.me {
            op.buffer.copy_from(&self.books.ops[pull.send].buffer, len);
            self.books.finish(pull.send);
            self.books.finish(pull.receive);
        } else if len > 0 && !self.books.links.is_near(pull.peer) {
            let (into, Pull { peer, send, receive, .. }) = (op.buffer.clone(), pull);
            let [address, key] = self.network_to(peer).expect_bulk(peer, &into, len, receive.0);
            self.send_control(peer, Frame::Accept { send, receive }, [len as u64, address, key]);
        } else if len == 0
            || start.is_some_and(|start| !kernel_copies_slowly(pull.address as usize, start.addr()))
                && self.books.links.near_terms.limits.prefers_direct_copy(len, op.bypasses_caches)
                && self.books.fold_of(pull.receive).is_none()
                && self.read_directly(&pull)
        {
            self.finish_pull(&pull);
        } else {
            self.send_control(
                pull.peer,
                Frame::Accept { send: pull.send, receive: pull.receive },
                [len as u64, 0, 0],
            );
            if start.is_some() {
                if self.books.pulls.is_empty() {
                    self.books.stalled_since = None;
                }
                self.books.pulls.push_back(pull);
            }
        }
    }

    /// Reads the part of the message that has not arrived.
    fn read_directly(&mut self, pull: &Pull) -> bool {
        let op = &self.books.ops[pull.receive];
        let (Some(memory), Some(start)) = (self.channels.remote_memory(pull.peer), op.buffer.host_address())
        else {
            return false;
        };
        let arrived = if let Stage::Filling { arrived } = op.stage { arrived } else { 0 };
        let rest = op.outcome.received.saturating_sub(arrived);
        // SAFETY: a contiguous buffer is valid for its length, which `received` does not exceed.
        unsafe { memory.read(pull.address + arrived as u64, start.wrapping_add(arrived), rest) }
    }

    fn finish_pull(&mut self, pull: &Pull) {
        self.send_control(pull.peer, Frame::Taken { send: pull.send }, [0; 3]);
        self.books.finish(pull.receive);
    }

    /// Fetches the oldest accepted offer's data if no chunk has come for a while. Returns whether it tried.
    pub(super) fn rescue_stalled_pulls(&mut self) -> bool {
        let books = &mut self.books;
        while let Some(receive) = books.pulls.front().map(|pull| pull.receive)
            && !books.is_unfinished(receive)
        {
            books.pulls.pop_front();
        }
        let Some(oldest) = books.pulls.front() else { return false };
        let (now, len) = (Instant::now(), books.ops[oldest.receive].outcome.received);
        if now - *books.stalled_since.get_or_insert(now)
            < patience_for(len, books.links.near_terms.limits.ranks_per_core)
        {
            return false;
        }
        let pull = books.pulls.pop_front().expect("it is not empty");
        if self.read_directly(&pull) {
            // The sender may have woken, streamed the rest and changed its buffer under our read.
            // But then all that we read is in the channel, and handling it puts the right bytes back.
            fence(Ordering::Acquire);
            self.drain();
            if self.books.is_unfinished(pull.receive) {
                self.finish_pull(&pull);
            }
        }
        true
    }
}
