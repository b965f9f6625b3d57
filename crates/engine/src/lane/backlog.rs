//! Frames that wait for room in a peer's channel.

use std::collections::VecDeque;
use std::sync::atomic::{Ordering, fence};

use rankwire_transport::Peer;
use rankwire_transport::network::Landing;
use rankwire_transport::network::Words;

use super::stores::LEAST_CHUNK;
use super::{Books, State};
use crate::frame::{Frame, Label, write_words};
use crate::slab::Id;

/// The chunks to send before looking for arrivals again, so that two senders also receive.
const CHUNKS_PER_TURN: usize = 8;

pub enum Ordered {
    Control(Frame, Words),
    /// `sent` is `None` until the frame with the envelope has gone.
    Eager {
        send: Id,
        label: Label,
        sent: Option<usize>,
    },
}

/// The data of an accepted offer.
#[derive(Clone, Copy)]
pub struct Stream {
    pub send: Id,
    pub receive: Id,
    pub landing: Landing,
    pub sent: usize,
    pub len: usize,
}

#[derive(Default)]
pub struct Backlog {
    pub ordered: VecDeque<Ordered>,
    /// These give way, so that a long transfer holds up no envelope and no answer.
    pub streams: VecDeque<Stream>,
}

impl Books {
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

impl State {
    /// Sends a control frame behind all earlier envelopes.
    pub(super) fn send_control(&mut self, peer: Peer, frame: Frame, words: Words) {
        if self.books.is_dead(peer) {
            return;
        }
        self.books.events += 1;
        // A network keeps its own queue, and envelopes go straight there.
        let must_wait = self.books.links.to(peer).backlog.is_some() && self.books.links.is_near(peer);
        if must_wait || !self.try_control(peer, frame, words) {
            self.books.queue_control(peer, frame, words);
        }
    }

    fn try_control(&mut self, peer: Peer, frame: Frame, words: Words) -> bool {
        let Some(place) = self.channels.clique.place_of(peer) else {
            self.network_to(peer).tell(peer, frame.encode(), words);
            self.books.links.far_link(peer).frames_owed += 1;
            // A thread that is asleep must take over what the network could not send.
            self.books.page.doorbell.ring_under_lock();
            return true;
        };
        let outlet = &mut self.books.links.near[place as usize].outlet;
        self.channels
            .shm
            .try_send(outlet, frame.encode(), size_of::<Words>(), |payload, _| write_words(words, payload))
    }

    /// Returns whether any frame went out.
    pub(super) fn flush(&mut self) -> bool {
        let mut moved = false;
        for place in (0..self.books.backlogged.len()).rev() {
            let peer = self.books.backlogged[place];
            if self.books.links.to(peer).parked.is_some() {
                self.unpark(peer);
            }
            let mut backlog = self.books.links.to(peer).backlog.take().expect("listed peers have one");
            while backlog.ordered.front_mut().is_some_and(|next| self.advance_ordered(peer, next, &mut moved))
            {
                backlog.ordered.pop_front();
            }
            while backlog.ordered.is_empty()
                && backlog.streams.front_mut().is_some_and(|next| self.advance_stream(peer, next, &mut moved))
            {
                backlog.streams.pop_front();
            }
            if backlog.ordered.is_empty() && backlog.streams.is_empty() {
                self.books.backlogged.swap_remove(place);
            } else {
                self.books.links.to(peer).backlog = Some(backlog);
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
                let (buffer, before) = (&self.books.ops[*send].buffer, *sent);
                let gone = super::send::push_eager(
                    &mut self.channels,
                    &mut self.books.links,
                    true,
                    peer,
                    *label,
                    buffer,
                    sent,
                );
                *moved |= *sent != before;
                if gone {
                    self.books.finish(*send);
                }
                gone
            }
        }
    }

    fn advance_stream(&mut self, peer: Peer, stream: &mut Stream, moved: &mut bool) -> bool {
        let buffer = &self.books.ops[stream.send].buffer;
        if !self.books.links.is_near(peer) {
            let (data, Stream { send, receive, landing, len, .. }) = (buffer.clone(), *stream);
            self.network_to(peer).send_bulk(peer, receive.0, landing, &data, len, send.0);
            *moved = true;
            return true;
        }
        let (outlet, stores) = self.books.links.outlet_and_stores(peer);
        // Reading from memory takes a while to gather speed.
        let least = if stores.has_chosen_to_bypass() { usize::MAX } else { LEAST_CHUNK };
        let chunk = self.channels.shm.chunk_for(stream.len).max(least).min(self.channels.shm.largest_frame());
        for _ in 0..CHUNKS_PER_TURN {
            let (offset, len) = (stream.sent, chunk.min(stream.len - stream.sent));
            let is_warm = self.channels.shm.has_baton_for(outlet, len);
            let is_uncached = !is_warm && stores.will_bypass(buffer, len);
            let header = Frame::Data { receive: stream.receive, offset, is_uncached }.encode();
            if !self.channels.shm.try_send(outlet, header, len, |payload, _| {
                stores.pack_chunk(is_warm, buffer, offset, payload)
            }) {
                return false;
            }
            (stream.sent, *moved) = (offset + len, true);
            // A peer that has our chunks to read first is slow to send its own, but has not left MPI.
            self.books.stalled_since = None;
            if stream.sent == stream.len {
                // Pairs with the fence in `rescue_stalled_pulls`: the last frame is out before
                // the program may change its buffer.
                fence(Ordering::Release);
                self.books.finish(stream.send);
                return true;
            }
        }
        false
    }
}
