//! One lane's channels to and from every rank of the clique.

use std::sync::Arc;

use rankwire_sys::doorbell::Doorbell;
use rankwire_sys::memory::View;
use rankwire_sys::remote::RemoteMemory;
use rankwire_tuning::SharedMemory;

use super::batons::{BATONS, Batons};
use super::cells::Cells;
use super::extents::Extent;
use super::lines::LINE;
use super::ring::{Reader, SLOTS, Writer};
use super::segment::Segment;
use crate::{Flow, Header, Peer, pipeline_chunk};

struct Outbound {
    writer: Writer,
    doorbell: View<Doorbell>,
}

impl Outbound {
    /// Wakes the reader if a frame was `sent`, and passes that on.
    #[inline(always)]
    fn announce(&self, sent: bool) -> bool {
        if sent {
            self.doorbell.ring_lightly();
        }
        sent
    }
}

struct Inbound {
    reader: Reader,
    doorbell: View<Doorbell>,
    sender: Peer,
}

/// The sending end of the channel to one peer. Its user keeps it beside whatever else it knows of that peer, so
/// that a send takes one look-up. Frames keep their order only within one outlet.
pub struct Outlet {
    ring: Option<Outbound>,
    peer: Peer,
    frames_queued: u32,
}

impl Outlet {
    pub fn to(peer: Peer) -> Outlet {
        Outlet { ring: None, peer, frames_queued: 0 }
    }

    /// See [`Writer::has_had_burst`].
    #[inline(always)]
    pub fn has_had_burst(&mut self) -> bool {
        self.ring.as_mut().is_some_and(|ring| ring.writer.has_had_burst())
    }

    /// See [`Writer::during`].
    #[inline(always)]
    pub fn during(&mut self, wait: impl FnOnce() -> bool) -> bool {
        match &mut self.ring {
            Some(ring) => ring.writer.during(wait),
            None => wait(),
        }
    }

    /// [`Endpoint::try_send`], but only into a ring, and with no baton.
    #[inline(always)]
    pub fn try_push(&mut self, header: Header, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        let Some(ring) = &mut self.ring else { return false };
        let sent = ring.writer.push(header, len, fill);
        ring.announce(sent)
    }
}

pub struct Endpoint {
    inbound: Vec<Inbound>,
    /// Each peer's place in `inbound`, which lies beyond its end unless the peer has a ring to us.
    places: Vec<u8>,
    /// Whether we may read each peer's memory, once we have tried.
    remote: Vec<Option<Option<RemoteMemory>>>,
    /// The ring to poll first. It moves on, so that no sender is starved.
    turn: usize,
    cells: Cells,
    batons: Batons,
    tuning: SharedMemory,
    lane: usize,
    segment: Arc<Segment>,
}

impl Endpoint {
    /// Each lane of a segment may be opened once.
    pub fn open(segment: &Arc<Segment>, lane: usize) -> Endpoint {
        let (memory, layout) = (segment.claim_lane(lane), &segment.layout);
        let batons = memory.slice(layout.batons, layout.ranks * BATONS * layout.largest_frame / LINE);
        Endpoint {
            inbound: Vec::new(),
            places: vec![u8::MAX; segment.ranks()],
            remote: vec![None; segment.ranks()],
            turn: 0,
            cells: Cells::new(segment, lane, &memory),
            batons: Batons::new(batons, layout.largest_frame, segment.me as usize),
            tuning: segment.tuning.shm,
            lane,
            segment: segment.clone(),
        }
    }

    pub fn largest_frame(&self) -> usize {
        self.segment.layout.largest_frame
    }

    /// The pieces in which to send a message of that length.
    pub fn chunk_for(&self, len: usize) -> usize {
        pipeline_chunk(len, self.tuning.bytes_in_flight, self.largest_frame())
    }

    /// Sends a frame whose payload `fill` writes in place, knowing whether that is a baton. Returns false if there is
    /// no room yet. `len` must not exceed [`Endpoint::largest_frame`].
    #[inline(always)]
    pub fn try_send(
        &mut self,
        to: &mut Outlet,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [u8], bool),
    ) -> bool {
        let has_baton = self.has_baton_for(to, len);
        let Some(ring) = &mut to.ring else {
            return self.try_queue(to, header, len, |payload| fill(payload, false));
        };
        let sent = if has_baton {
            ring.writer.hand_over(
                &mut self.batons,
                header,
                len,
                #[inline(always)]
                |payload| fill(payload, true),
            )
        } else {
            ring.writer.push(
                header,
                len,
                #[inline(always)]
                |payload| fill(payload, false),
            )
        };
        ring.announce(sent)
    }

    /// Whether a frame of that length would go in a baton, whose lines are likely to be in our cache.
    #[inline(always)]
    pub fn has_baton_for(&self, to: &Outlet, len: usize) -> bool {
        len >= self.tuning.least_in_baton && to.ring.is_some() && !self.batons.is_empty()
    }

    #[inline(never)]
    fn try_queue(
        &mut self,
        to: &mut Outlet,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        let (peer, layout) = (to.peer, &self.segment.layout);
        if !self.cells.has_room(peer, len) {
            return false;
        }
        let SharedMemory { busy, busy_with_rings_to_spare, .. } = self.tuning;
        let busy = if layout.ranks <= layout.rings_per_rank { busy_with_rings_to_spare } else { busy };
        to.frames_queued = to.frames_queued.saturating_add(1);
        let ring = if to.frames_queued == busy { self.cells.claim_ring(peer) } else { None };
        // Where memory is short, the pair stays on the queue.
        let provide = |number| self.segment.provide(peer, Extent::Ring { lane: self.lane, number }).ok();
        let ring = ring.and_then(|number| Some((number, provide(number)?)));
        self.cells.send(peer, header, len, ring.as_ref().map(|&(number, _)| number), fill);
        self.segment.page(peer).doorbell.ring_lightly();
        to.ring = ring.map(|(number, extent)| {
            let (ring, data) = self.segment.ring_in(&extent, number);
            let (writer, doorbell) = (Writer::new(ring, data), self.segment.doorbell(peer));
            Outbound { writer, doorbell }
        });
        true
    }

    /// Whether [`Endpoint::poll`] would find a frame.
    #[inline(always)]
    pub fn has_arrivals(&self) -> bool {
        self.inbound.iter().any(|inbound| inbound.reader.is_ready()) || self.cells.has_arrivals()
    }

    /// Hands `take` the frames that have arrived, each peer's in order. Unless `take` has had
    /// enough, that includes all that were sent before the call.
    #[inline(always)]
    pub fn poll(&mut self, mut take: impl FnMut(Peer, Header, &[u8]) -> Flow) {
        if self.cells.has_arrivals() {
            self.poll_queue(&mut take);
        }
        let rings = self.inbound.len();
        for place in (self.turn..rings).chain(0..self.turn) {
            let Inbound { reader, doorbell, sender } = &mut self.inbound[place];
            for _ in 0..SLOTS {
                let Some(flow) = reader.pop(
                    &mut self.batons,
                    #[inline(always)]
                    |header, payload| Some(take(*sender, header, payload)),
                ) else {
                    break;
                };
                doorbell.ring_for_room();
                if flow == Flow::Enough {
                    self.turn = place + 1;
                    return;
                }
            }
        }
    }

    #[inline(never)]
    fn poll_queue(&mut self, take: &mut dyn FnMut(Peer, Header, &[u8]) -> Flow) {
        let segment = &self.segment;
        self.cells.receive(
            |sender, header, payload| _ = take(sender, header, payload),
            |sender, ring| {
                segment.page(sender).doorbell.ring_for_room();
                if let Some(number) = ring {
                    let extent = segment.open(segment.me, Extent::Ring { lane: self.lane, number });
                    let (ring, data) = segment.ring_in(&extent, number);
                    self.places[sender as usize] = self.inbound.len() as u8;
                    let (reader, doorbell) = (Reader::new(ring, data), segment.doorbell(sender));
                    self.inbound.push(Inbound { reader, doorbell, sender });
                }
            },
        );
    }

    /// A peer whose ring has a frame, or gets one within so many turns. Each call starts after the ring that the last
    /// one chose. It gives up when the queue has a frame, which only [`Endpoint::poll`] can take.
    #[inline(always)]
    pub fn next_sender(&mut self, spins: u32) -> Option<Peer> {
        let rings = self.inbound.len();
        for _ in 0..=spins {
            if self.cells.has_arrivals() {
                break;
            }
            let is_ready = |&place: &usize| self.inbound[place].reader.is_ready();
            if let Some(place) = (self.turn..rings).find(is_ready).or_else(|| (0..self.turn).find(is_ready)) {
                self.turn = place + 1;
                return Some(self.inbound[place].sender);
            }
            std::hint::spin_loop();
        }
        None
    }

    /// Shows `take` the next frame in that peer's ring, unless its payload has more than `longest` bytes. `take` declines
    /// it by returning `None`. If there is none yet, `wait` may watch the ring, and returns whether one has come.
    #[inline(always)]
    pub fn poll_peer<R>(
        &mut self,
        peer: usize,
        longest: usize,
        wait: impl FnOnce(&Reader) -> bool,
        take: impl FnOnce(Header, &[u8]) -> Option<R>,
    ) -> Option<R> {
        let inbound = self.inbound.get_mut(usize::from(*self.places.get(peer)?))?;
        let taken = inbound.reader.pop_within(&mut self.batons, longest, wait, take)?;
        inbound.doorbell.ring_for_room();
        Some(taken)
    }

    /// Offers `take` the tiny frames at the front of the peer's ring, until it declines one or the lap ends. It is
    /// told how many have gone before. Returns how many it took.
    #[inline(always)]
    pub fn poll_run(
        &mut self,
        peer: Peer,
        spins: u32,
        take: impl FnMut(usize, Header, &[u8]) -> Option<()>,
    ) -> usize {
        let Some(inbound) = self.inbound.get_mut(usize::from(self.places[peer as usize])) else { return 0 };
        let taken = inbound.reader.pop_run(spins, take);
        inbound.doorbell.ring_for_room();
        taken
    }

    /// The peer is dead. Nothing may be sent to it afterwards.
    pub fn abandon(&mut self, peer: Peer) {
        self.cells.write_off(peer);
    }

    /// The peer's memory, for a direct copy; `None` where that is denied or switched off. The answer
    /// is kept, so ask only once a frame has shown that the peer is there.
    pub fn remote_memory(&mut self, peer: Peer) -> Option<RemoteMemory> {
        let open = || self.segment.direct.then(|| self.segment.page(peer).remote_memory())?;
        *self.remote[peer as usize].get_or_insert_with(open)
    }
}
