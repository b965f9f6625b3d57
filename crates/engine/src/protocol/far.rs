//! Sending to peers beyond the clique, and looking after the networks.

use std::io;
use std::time::{Duration, Instant};

use rankwire_datatype::Buffer;
use rankwire_sys::host::die;
use rankwire_transport::network::{Haste, Network, OneSided};
use rankwire_transport::{Channels, Peer, Via};
use rankwire_tuning::Waiting;
use rankwire_tuning::fixed::NETWORK_REST;

use crate::frame::{Frame, Label, Outgoing};
use crate::slab::Id;
use crate::state::{Departure, FarLink, LaneState, MatchState, Op, Stage};

/// The networks fail only for want of descriptors, memory or a launcher, and then messages would be lost.
#[inline]
fn or_die<T>(me: Peer, result: io::Result<T>) -> T {
    result.unwrap_or_else(|cause| {
        die(format_args!("rank {me}: cannot keep up the connections to other ranks: {cause}"))
    })
}

const OPENED: &str = "a communicator that reaches beyond the clique has opened the networks";

#[cold]
fn choose(channels: &Channels, me: Peer, peer: Peer) -> Via {
    or_die(me, channels.networks.as_ref().expect(OPENED).choose(peer))
}

impl LaneState {
    /// The link to a far peer, and its transport.
    #[inline(always)]
    pub(super) fn route_to(&mut self, peer: Peer) -> (&mut FarLink, Via) {
        self.matching.links.far_route(peer, || choose(&self.channels, self.matching.me, peer))
    }

    pub fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        self.channels.networks.as_mut()?.all().find_map(|network| network.one_sided())
    }

    pub fn network_to(&mut self, peer: Peer) -> &mut dyn Network {
        let (_, via) = self.route_to(peer);
        self.channels.networks.as_mut().expect(OPENED).get(via)
    }

    /// The inline path's send over a fabric, which is short and makes no operation. Returns false, having sent nothing, if
    /// anything is in its way.
    #[inline(never)]
    pub fn try_send_far(&mut self, to: Outgoing, buffer: &Buffer) -> bool {
        let (MatchState { links, faults, .. }, len) = (&mut self.matching, buffer.len());
        let Some(fabric) = self.channels.networks.as_mut().and_then(|networks| networks.fabric.as_mut())
        else {
            return false;
        };
        let Some(far) = links.far.get_mut(&to.peer).filter(|far| far.via == Some(Via::Fabric)) else {
            return false;
        };
        let fare = far.limits.fare(len, Buffer::keeps_types());
        let is_calm = faults.is_none() && self.gatherers == 0;
        if !(is_calm && fare.is_eager && far.link.credit.debit(fare.cost)) {
            return false;
        }
        let mut burst = far.burst;
        let has_gone = burst.haste_of_next(&links.tuning.net, self.polls, Instant::now) == Haste::Now
            && fabric.endpoint.try_send(to.peer, Frame::Eager { label: to.label(), len }.encode(), buffer);
        if !has_gone {
            far.link.credit.refund(fare.cost);
            return false;
        }
        (far.burst, far.frames_owed, self.rest) = (burst, far.frames_owed + 1, None);
        links.far_sent[Via::Fabric as usize].count(far.limits.eager_protocol(len), len);
        // A thread that is asleep must take over what the network has left.
        self.matching.page.doorbell.ring_under_lock();
        true
    }

    /// Sends an eager message over a network. Returns `None` if it is complete already.
    #[inline]
    pub(super) fn send_far(&mut self, peer: Peer, label: Label, buffer: &Buffer, owner: u32) -> Option<Id> {
        let send = self.matching.start(buffer.clone(), Stage::Sending, peer, owner);
        if !self.hand_to_network(peer, label, send) {
            return Some(send);
        }
        self.matching.ops.remove(send);
        None
    }

    /// Sends an eager message. Returns whether all of it has gone, and else the network finishes the send.
    pub(super) fn hand_to_network(&mut self, peer: Peer, label: Label, send: Id) -> bool {
        let (MatchState { links, ops, me, .. }, channels) = (&mut self.matching, &mut self.channels);
        let (tuning, buffer) = (links.tuning.net, &ops[send].buffer);
        let (far, via) = links.far_route(peer, || choose(channels, *me, peer));
        let (len, haste) = (buffer.len(), far.burst.haste_of_next(&tuning, self.polls, Instant::now));
        let haste = if self.gatherers > 0 { Haste::Soon } else { haste };
        let network = channels.networks.as_mut().expect(OPENED).get(via);
        let has_gone = network.send(peer, Frame::Eager { label, len }.encode(), buffer, send.0, haste);
        // The message is on its way while we keep the books.
        if len >= tuning.least_timed {
            far.burst.end_send(Instant::now);
        }
        far.frames_owed += 1;
        links.count(peer, true, len);
        self.has_gathered |= self.gatherers > 0;
        self.rest = None;
        has_gone && !self.matching.hold_if_lost(send)
    }

    /// Makes progress for a moment if that send waits for its CTS. Otherwise a nonblocking one would leave all of its data
    /// to the program's next call, or to the helper.
    #[inline(never)]
    pub(super) fn linger(&mut self, send: Id) {
        let awaits_cts =
            |state: &LaneState| matches!(state.matching.ops[send].stage, Stage::AwaitsCts { .. });
        if !awaits_cts(self) {
            return;
        }
        let Waiting { linger_per_mib, longest_linger, .. } = self.matching.links.tuning.wait;
        let mebibytes = self.matching.ops[send].buffer.len() as f64 / f64::from(1 << 20);
        let seconds = (linger_per_mib.as_secs_f64() * mebibytes).min(longest_linger.as_secs_f64());
        let end = Instant::now() + Duration::from_secs_f64(seconds);
        while awaits_cts(self) && Instant::now() < end {
            self.progress();
        }
    }

    /// Sends a control frame that has more than three words.
    pub(super) fn tell_at_length(&mut self, peer: Peer, frame: Frame, mut payload: Vec<u8>) {
        // SAFETY: the vector is left alone among the departures until the network has let go of it.
        let data = unsafe { Buffer::bytes(payload.as_mut_ptr(), payload.len()) };
        let send = self.matching.start(data.clone(), Stage::Sending, peer, 0);
        self.matching.links.far_link(peer).frames_owed += 1;
        self.matching.events += 1;
        if self.network_to(peer).send(peer, frame.encode(), &data, send.0, Haste::Now) {
            self.matching.ops.remove(send);
        } else {
            self.matching.inboxes.add_departure(Departure { send, context: None, _bytes: payload });
        }
    }

    /// Returns whether anything moved.
    #[inline(never)]
    pub(super) fn attend_networks(&mut self) -> bool {
        let (networks, matching) = (self.channels.networks.as_mut(), &mut self.matching);
        let moved = networks.is_some_and(|networks| or_die(matching.me, networks.poll(matching)));
        if !matching.losses.is_empty() {
            matching.settle_losses();
        }
        if matching.has_new_leavers && !matching.is_helped {
            matching.review_leavers();
        }
        if moved {
            matching.network_moves += 1;
            // See `Network::may_sleep`.
            matching.page.doorbell.ring_under_lock();
        }
        moved
    }

    /// A poll of a network may take a system call, which costs many times as much as the rest of a failing test.
    #[inline(never)]
    pub(super) fn attend_networks_after_rest(&mut self) -> bool {
        let start = Instant::now();
        if self.rest.is_some_and(|end| start < end) {
            return false;
        }
        let moved = self.attend_networks();
        self.rest = (!moved).then(|| {
            let now = Instant::now();
            now + ((now - start) * NETWORK_REST).min(self.matching.links.tuning.net.longest_rest)
        });
        moved
    }

    /// Cancels the sends to this job's other cliques that wait for a CTS, and returns them.
    pub fn retract_far_rendezvous(&mut self) -> Vec<Id> {
        let links = &self.matching.links;
        let is_far = |peer| peer < links.directory.own.ranks && !links.is_near(peer);
        let is_it = |op: &Op| matches!(op.stage, Stage::AwaitsCts { .. }) && is_far(op.peer);
        let sends: Vec<_> = self.matching.ops.iter().filter_map(|(id, op)| is_it(op).then_some(id)).collect();
        sends.iter().for_each(|&send| self.cancel(send));
        sends
    }

    /// Whether all that was sent has left this process.
    pub fn is_flushed(&mut self) -> bool {
        let mut networks = self.channels.networks.iter_mut().flat_map(|networks| networks.all());
        !self.matching.wants_room()
            && self.matching.losses.is_empty()
            && networks.all(|network| network.is_flushed())
    }

    /// Returns whether it is done. See [`Network::hang_up`].
    pub fn hang_up(&mut self) -> bool {
        // No barrier tells us that another job has made its receives.
        let ranks = self.matching.links.directory.own.ranks;
        let awaits_job = |op: &Op| matches!(op.stage, Stage::AwaitsCts { .. }) && op.peer >= ranks;
        let is_busy = self.matching.backlogged.iter().any(|&peer| !self.matching.links.is_near(peer))
            || self.matching.ops.iter().any(|(_, op)| awaits_job(op))
            || !self.matching.losses.is_empty();
        // Valgrind reports a hash table that is left at the exit as possibly lost.
        self.matching.links.far.shrink_to_fit();
        !is_busy && self.channels.networks.as_mut().is_none_or(|networks| networks.hang_up())
    }

    /// How long a thread may sleep on the networks' alarms, or `None` if they need no watching.
    pub fn longest_sleep(&mut self) -> Option<Duration> {
        let networks = self.channels.networks.as_mut().filter(|networks| networks.are_in_use())?;
        Some(networks.may_sleep().min(self.matching.time_to_settle().unwrap_or(Duration::MAX)))
    }

    /// Whether there is work that neither a peer nor a network will wake us for.
    pub fn must_stay_awake(&mut self) -> bool {
        !(self.matching.pulls.is_empty() && self.matching.matched.is_empty())
            || self.longest_sleep() == Some(Duration::ZERO)
    }
}
