//! Frames that wait for room in a peer's channel.

use rankwire_transport::Peer;
use rankwire_transport::network::Words;

use super::send::push_eager;
use crate::frame::{Frame, write_words};
use crate::state::{Backlog, LaneState, MatchState, Ordered, Stream, UNHELPED};

impl MatchState {
    pub(super) fn backlog(&mut self, peer: Peer) -> &mut Backlog {
        self.links.to(peer).backlog.get_or_insert_with(|| {
            self.backlogged.push(peer);
            Box::default()
        })
    }

    pub(super) fn queue_control(&mut self, peer: Peer, frame: Frame, words: Words) {
        if !self.is_dead(peer) {
            self.backlog(peer).ordered.push_back(Ordered::Control(frame, words));
        }
    }
}

impl LaneState {
    /// Sends a control frame behind all earlier envelopes.
    pub(super) fn send_control(&mut self, peer: Peer, frame: Frame, words: Words) {
        if self.matching.is_dead(peer) {
            return;
        }
        self.matching.events += 1;
        // A network keeps its own queue, and envelopes go straight there.
        let must_wait = self.matching.links.to(peer).backlog.is_some() && self.matching.links.is_near(peer);
        if must_wait || !self.try_control(peer, frame, words) {
            self.matching.queue_control(peer, frame, words);
        }
    }

    fn try_control(&mut self, peer: Peer, frame: Frame, words: Words) -> bool {
        let Some(place) = self.channels.clique.place_of(peer) else {
            self.network_to(peer).tell(peer, frame.encode(), words);
            self.matching.links.far_link(peer).frames_owed += 1;
            // A thread that is asleep must take over what the network could not send.
            self.matching.page.doorbell.ring_under_lock();
            return true;
        };
        let outlet = &mut self.matching.links.near[place as usize].outlet;
        self.channels
            .shm
            .try_send(outlet, frame.encode(), size_of::<Words>(), |payload, _| write_words(words, payload))
    }

    /// Returns whether any frame went out.
    pub(super) fn flush(&mut self) -> bool {
        let mut moved = false;
        for place in (0..self.matching.backlogged.len()).rev() {
            let peer = self.matching.backlogged[place];
            if self.matching.links.to(peer).parked.is_some() {
                self.unpark(peer);
            }
            let mut backlog = self.matching.links.to(peer).backlog.take().expect("listed peers have one");
            while backlog.ordered.front_mut().is_some_and(|next| self.advance_ordered(peer, next, &mut moved))
            {
                backlog.ordered.pop_front();
            }
            while backlog.ordered.is_empty()
                && backlog.streams.front_mut().is_some_and(|next| self.advance_stream(peer, next, &mut moved))
            {
                let ending = backlog.streams.pop_front().and_then(|stream| stream.ending);
                let unsent = ending.filter(|&frame| !self.try_control(peer, frame, [0; 3]));
                backlog.ordered.extend(unsent.map(|frame| Ordered::Control(frame, [0; 3])));
            }
            if backlog.ordered.is_empty() && backlog.streams.is_empty() {
                self.matching.backlogged.swap_remove(place);
            } else {
                // No call waits for a control frame, so it may be left here when the program goes on.
                if self.matching.detours & UNHELPED != 0 && backlog.has_only_control_frames() {
                    self.matching.want_helper();
                }
                self.matching.links.to(peer).backlog = Some(backlog);
            }
        }
        moved
    }

    /// Returns whether all of it has gone.
    fn advance_ordered(&mut self, peer: Peer, next: &mut Ordered, moved: &mut bool) -> bool {
        match next {
            Ordered::Control(frame, words) => {
                let gone = self.try_control(peer, *frame, *words);
                *moved |= gone;
                gone
            }
            Ordered::Eager { send, label, sent } => {
                let (buffer, before) = (&self.matching.ops[*send].buffer, *sent);
                let gone = push_eager(
                    &mut self.channels,
                    &mut self.matching.links,
                    true,
                    peer,
                    *label,
                    buffer,
                    sent,
                );
                *moved |= *sent != before;
                if gone {
                    self.matching.finish(*send);
                }
                gone
            }
        }
    }

    fn advance_stream(&mut self, peer: Peer, stream: &mut Stream, moved: &mut bool) -> bool {
        let buffer = &self.matching.ops[stream.send].buffer;
        if !self.matching.links.is_near(peer) {
            let (data, Stream { send, receive, landing, len, .. }) = (buffer.clone(), *stream);
            self.network_to(peer).send_bulk(peer, receive.0, landing, &data, len, send.0);
            *moved = true;
            return true;
        }
        if stream.landing[0] != 0 && self.write_directly(peer, stream) {
            *moved = true;
            // An empty chunk at the end tells the receiver.
            if stream.sent < stream.len {
                return false;
            }
        }
        let buffer = &self.matching.ops[stream.send].buffer;
        let tuning = &self.matching.links.tuning;
        let (least_chunk, chunks) = (tuning.copy.least_chunk, tuning.message.chunks_per_turn);
        let (outlet, policy) = self.matching.links.outlet_and_policy(peer);
        // Reading from memory takes a while to gather speed.
        let least = if policy.has_chosen_to_bypass() { usize::MAX } else { least_chunk };
        let chunk = self.channels.shm.chunk_for(stream.len).max(least).min(self.channels.shm.largest_frame());
        for _ in 0..chunks {
            let (offset, len) = (stream.sent, chunk.min(stream.len - stream.sent));
            let is_warm = self.channels.shm.has_baton_for(outlet, len);
            let is_uncached = !is_warm && policy.will_bypass(buffer, len);
            let header = Frame::Data { receive: stream.receive, offset, is_uncached }.encode();
            if !self.channels.shm.try_send(outlet, header, len, |payload, _| {
                policy.pack_chunk(is_warm, buffer, offset, payload)
            }) {
                return false;
            }
            (stream.sent, *moved) = (offset + len, true);
            // A peer that has our chunks to read first is slow to send its own, but has not left MPI.
            self.matching.stalled_since = None;
            if stream.sent == stream.len {
                // For `rescue_stalled_pulls`: the last frame is out before
                // the program may change its buffer.
                rankwire_sys::completion::of_stores();
                stream.ending = self.matching.ending_of(stream.send);
                self.matching.finish(stream.send);
                return true;
            }
        }
        false
    }
}
