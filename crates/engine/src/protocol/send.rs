//! Starting sends.

use rankwire_datatype::Buffer;
use rankwire_transport::{Channels, Peer};

use crate::frame::{Frame, Label, Turn};
use crate::slab::Id;
use crate::state::{Fare, LaneState, Links, Ordered, Stage};

impl LaneState {
    /// Starts any send. Returns `None` if it is complete already.
    pub fn send(
        &mut self,
        peer: Peer,
        label: Label,
        buffer: &Buffer,
        synchronous: bool,
        owner: u32,
    ) -> Option<Id> {
        let send = self.start_send(peer, label, buffer, synchronous, owner);
        self.settle();
        if let Some(send) = send
            && buffer.len() > self.matching.links.near_terms.limits.short
            && !self.matching.links.is_near(peer)
        {
            self.linger(send);
        }
        send
    }

    pub(super) fn start_send(
        &mut self,
        peer: Peer,
        label: Label,
        buffer: &Buffer,
        synchronous: bool,
        owner: u32,
    ) -> Option<Id> {
        if let Some(fault) = self.matching.fault_of(peer, &label.envelope) {
            let send = self.matching.start(Buffer::empty(), Stage::Sending, peer, owner);
            self.matching.fail(send, fault);
            return Some(send);
        }
        let copy;
        let buffer = if buffer.region().is_some() {
            copy = self.outgoing_copy(peer, label, buffer, synchronous)?;
            &copy
        } else {
            buffer
        };
        let is_near = self.matching.links.is_near(peer);
        let (fare, is_paid) = self.pay(peer, is_near, buffer.len(), synchronous);
        let send = if !is_paid {
            Some(self.matching.park(peer, label, buffer, fare, owner))
        } else if fare.is_eager {
            self.matching.report_eager(peer, label.envelope, buffer.len(), None);
            if is_near {
                self.matching.links.count(peer, true, buffer.len());
                self.send_near(peer, label, buffer, owner)
            } else {
                self.send_far(peer, label, buffer, owner)
            }
        } else {
            let send = self.matching.start_rendezvous(peer, label, buffer, owner);
            self.send_rts(peer, label, send, Turn::Paid);
            Some(send)
        };
        if !is_near {
            // A thread that is asleep must take over what the network has left, of this send or of those before.
            self.matching.page.doorbell.ring_under_lock();
        }
        send
    }

    /// Chooses the protocol, and debits its cost. Returns whether the credit has covered that.
    fn pay(&mut self, peer: Peer, is_near: bool, len: usize, synchronous: bool) -> (Fare, bool) {
        if let paid @ (_, true) = self.try_to_pay(peer, is_near, len, synchronous) {
            return paid;
        }
        // A rank that only sends would otherwise never see its credit come back.
        if is_near {
            self.drain()
        } else {
            _ = self.attend_networks()
        }
        self.try_to_pay(peer, is_near, len, synchronous)
    }

    #[inline(always)]
    fn try_to_pay(&mut self, peer: Peer, is_near: bool, len: usize, synchronous: bool) -> (Fare, bool) {
        let (link, limits) = if is_near {
            self.matching.links.get(peer)
        } else {
            let (far, _) = self.route_to(peer);
            (&mut far.link, &far.limits)
        };
        // Only an RTS has room for the digest of a type. Within the job, strict mode leaves no credit anyway.
        let fare = limits.fare(len, synchronous || !is_near && Buffer::keeps_types());
        (fare, link.credit.debit(fare.cost))
    }

    /// Sends an eager message through shared memory. What finds no room waits in the backlog.
    fn send_near(&mut self, peer: Peer, label: Label, buffer: &Buffer, owner: u32) -> Option<Id> {
        let (is_exchange, links, mut sent) =
            (!self.matching.posted.is_empty(), &mut self.matching.links, None);
        if links.to(peer).backlog.is_none()
            && push_eager(&mut self.channels, links, is_exchange, peer, label, buffer, &mut sent)
        {
            return None;
        }
        let send = self.matching.start(buffer.clone(), Stage::Sending, peer, owner);
        self.matching.backlog(peer).ordered.push_back(Ordered::Eager { send, label, sent });
        Some(send)
    }
}

/// Sends as much of an eager message as there is room for. Returns whether all of it has gone.
pub(super) fn push_eager(
    channels: &mut Channels,
    links: &mut Links,
    is_exchange: bool,
    peer: Peer,
    label: Label,
    buffer: &Buffer,
    sent: &mut Option<usize>,
) -> bool {
    let (len, shm) = (buffer.len(), &mut channels.shm);
    let (is_short, is_uncut) =
        (len <= links.near_terms.limits.short, len <= links.tuning.message.longest_uncut);
    let (outlet, policy) = links.outlet_and_policy(peer);
    let chunk = match () {
        _ if is_short => len,
        _ if !shm.has_baton_for(outlet, len) && policy.prefers_long_chunks(len) => shm.largest_frame(),
        // A peer that has its own message to write gains nothing from an early start.
        _ if is_exchange || is_uncut => shm.largest_frame(),
        _ => shm.chunk_for(len),
    };
    while *sent != Some(len) {
        let (frame, offset) = sent.map_or((Frame::Eager { label, len }, 0), |offset| (Frame::More, offset));
        let piece = chunk.min(len - offset);
        let fill = |payload: &mut [u8], is_warm| policy.pack_chunk(is_warm, buffer, offset, payload);
        if !shm.try_send(outlet, frame.encode(), piece, fill) {
            return false;
        }
        *sent = Some(offset + piece);
    }
    true
}
