//! Sending to peers beyond the clique, and looking after the networks.

use std::io;
use std::time::{Duration, Instant};

use rankwire_datatype::Buffer;
use rankwire_sys::host::die;
use rankwire_transport::network::{Haste, Network};
use rankwire_transport::{Peer, Via};

use super::{Op, Stage, State};
use crate::frame::{Frame, Label};
use crate::slab::Id;

/// So many sends to one peer leave at once: enough for a halo, even where both neighbours are that peer.
const SENDS_BEFORE_BURST: u32 = 6;
/// After a longer gap the program has been computing, and may do so again.
const LONGEST_GAP: Duration = Duration::from_micros(100);
/// Shorter messages seldom set off a write that takes as long, and would notice the cost of the clock.
const LEAST_TIMED: usize = 1 << 10;

/// The sends to one peer that have followed closely on each other, with no progress between.
#[derive(Default)]
pub struct Burst {
    sends: u32,
    /// The lane's count of polls at the last.
    polls: u32,
    /// The time of the last, unless it followed a poll. That spares a ping-pong the clock.
    last: Option<Instant>,
}

impl Burst {
    /// A send that waits makes progress first, so only nonblocking ones are ever held.
    fn haste_of_next(&mut self, polls: u32, clock: impl FnOnce() -> Instant) -> Haste {
        if polls != self.polls {
            *self = Burst { sends: 1, polls, last: None };
            return Haste::Now;
        }
        let now = clock();
        let goes_on = self.last.replace(now).is_none_or(|then| now - then < LONGEST_GAP);
        self.sends = if goes_on { self.sends.saturating_add(1) } else { 1 };
        if self.sends > SENDS_BEFORE_BURST { Haste::Soon } else { Haste::Now }
    }

    /// The time that a send has spent writing is no gap.
    fn end_send(&mut self, clock: impl FnOnce() -> Instant) {
        self.last = self.last.map(|_| clock());
    }
}

/// The networks fail only for want of descriptors, memory or a launcher, and then messages would be lost.
fn or_die<T>(me: Peer, result: io::Result<T>) -> T {
    result.unwrap_or_else(|cause| {
        die(format_args!("rank {me}: cannot keep up the connections to other ranks: {cause}"))
    })
}

const OPENED: &str = "a communicator that reaches beyond the clique has opened the networks";

impl State {
    fn via(&mut self, peer: Peer) -> Via {
        let links = &mut self.books.links;
        links.far_link(peer).via.unwrap_or_else(|| {
            let via = or_die(self.books.me, self.channels.networks.as_ref().expect(OPENED).choose(peer));
            let eager = links.far_eager[via as usize];
            let far = links.far_link(peer);
            (far.via, far.limits.eager) = (Some(via), eager);
            via
        })
    }

    pub(super) fn network_to(&mut self, peer: Peer) -> &mut dyn Network {
        let via = self.via(peer);
        self.channels.networks.as_mut().expect(OPENED).get(via)
    }

    /// See [`State::send`].
    pub(super) fn send_far(
        &mut self,
        peer: Peer,
        label: Label,
        buffer: &Buffer,
        synchronous: bool,
        owner: u32,
    ) -> Option<Id> {
        self.via(peer);
        let mut far = self.books.links.far_link(peer);
        let fare = far.limits.fare(buffer.len(), synchronous || Buffer::keeps_types());
        if fare.cost > far.link.credit {
            // A rank that only sends would otherwise never see its credit come back.
            self.attend_networks();
            self.via(peer);
            far = self.books.links.far_link(peer);
        }
        let send = if !far.link.pay(fare) {
            Some(self.books.park(peer, label, buffer, fare, owner))
        } else if fare.is_eager {
            self.books.links.count(peer, true, buffer.len());
            let send = self.books.start(buffer.clone(), Stage::Sending, peer, owner);
            let has_gone = self.hand_to_network(peer, label, send);
            if has_gone {
                self.books.ops.remove(send);
            }
            (!has_gone).then_some(send)
        } else {
            Some(self.offer(peer, label, buffer, owner))
        };
        self.settle();
        // A thread that is asleep must take over what is left, in this send or in those before.
        self.books.page.doorbell.ring_under_lock();
        send
    }

    /// Sends an eager message. Returns whether all of it has gone, and else the network finishes the send.
    pub(super) fn hand_to_network(&mut self, peer: Peer, label: Label, send: Id) -> bool {
        let via = self.via(peer);
        let (far, buffer) = (self.books.links.far_link(peer), &self.books.ops[send].buffer);
        let (len, haste) = (buffer.len(), far.burst.haste_of_next(self.polls, Instant::now));
        far.frames_owed += 1;
        let network = self.channels.networks.as_mut().expect(OPENED).get(via);
        let has_gone = network.send(peer, Frame::Eager { label, len }.encode(), buffer, send.0, haste);
        if len >= LEAST_TIMED {
            far.burst.end_send(Instant::now);
        }
        has_gone && !self.books.hold_if_lost(send)
    }

    /// Returns whether anything moved.
    #[inline(never)]
    pub(super) fn attend_networks(&mut self) -> bool {
        let networks = self.channels.networks.iter_mut().filter(|networks| networks.are_in_use());
        let books = &mut self.books;
        let moved = networks
            .flat_map(|networks| networks.all())
            .fold(false, |moved, network| or_die(books.me, network.poll(books)) | moved);
        if !books.losses.is_empty() {
            books.settle_losses();
        }
        if moved {
            books.network_moves += 1;
            // See `Network::may_sleep`.
            books.page.doorbell.ring_under_lock();
        }
        moved
    }

    /// Returns those offers, which are the ones to this job's other cliques.
    pub fn retract_far_offers(&mut self) -> Vec<Id> {
        let links = &self.books.links;
        let is_far = |peer| peer < links.directory.own.ranks && !links.is_near(peer);
        let is_it = |op: &Op| matches!(op.stage, Stage::Offered { .. }) && is_far(op.peer);
        let offers: Vec<_> = self.books.ops.iter().filter_map(|(id, op)| is_it(op).then_some(id)).collect();
        offers.iter().for_each(|&offer| self.cancel(offer));
        offers
    }

    /// Whether all that was sent has left this process.
    pub fn is_flushed(&mut self) -> bool {
        let mut networks = self.channels.networks.iter_mut().flat_map(|networks| networks.all());
        !self.books.wants_room()
            && self.books.losses.is_empty()
            && networks.all(|network| network.is_flushed())
    }

    /// Returns whether it is done. See [`Network::hang_up`].
    pub fn hang_up(&mut self) -> bool {
        // No barrier tells us that another job has made its receives.
        let ranks = self.books.links.directory.own.ranks;
        let awaits_job = |op: &Op| matches!(op.stage, Stage::Offered { .. }) && op.peer >= ranks;
        let is_busy = self.books.backlogged.iter().any(|&peer| !self.books.links.is_near(peer))
            || self.books.ops.iter().any(|(_, op)| awaits_job(op))
            || !self.books.losses.is_empty();
        // Valgrind reports a hash table that is left at the exit as possibly lost.
        self.books.links.far.shrink_to_fit();
        let networks = self.channels.networks.iter_mut().flat_map(|networks| networks.all());
        !is_busy && networks.fold(true, |is_done, network| network.hang_up() & is_done)
    }

    /// How long a thread may sleep on the networks' alarms, or `None` if they need no watching.
    pub fn longest_sleep(&mut self) -> Option<Duration> {
        let networks = self.channels.networks.as_mut().filter(|networks| networks.are_in_use())?;
        networks.all().map(|network| network.may_sleep()).chain(self.books.time_to_settle()).min()
    }

    /// Whether there is work that neither a peer nor a network will wake us for.
    pub fn must_stay_awake(&mut self) -> bool {
        !(self.books.pulls.is_empty() && self.books.matched.is_empty())
            || self.longest_sleep() == Some(Duration::ZERO)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_outlasts_its_own_writes_but_not_a_gap() {
        let (mut burst, mut now) = (Burst::default(), Instant::now());
        let mut is_held_after = |gap| {
            now += gap;
            let haste = burst.haste_of_next(1, || now);
            now += 10 * LONGEST_GAP;
            burst.end_send(|| now);
            haste == Haste::Soon
        };
        assert!((0..SENDS_BEFORE_BURST).all(|_| !is_held_after(LONGEST_GAP / 2)));
        assert!((0..20).all(|_| is_held_after(LONGEST_GAP / 2)));
        assert!(!is_held_after(LONGEST_GAP));
    }
}
