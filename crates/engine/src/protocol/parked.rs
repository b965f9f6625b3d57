//! Sends that wait with their sender, because the receiver has no memory to spare for them.
//!
//! They leave in order as credit comes. A receiver that can give none says which messages it wants instead, so that
//! every receive still finds its send. `starved.rs` is its side of this.

use rankwire_datatype::Buffer;
use rankwire_transport::Peer;

use crate::events::EventKind;
use crate::frame::{Frame, Label, Shortfall, Turn, Want};
use crate::matching::{ANY_TAG, Envelope, patterns_admitting};
use crate::slab::Id;
use crate::state::{Fare, LaneState, MatchState, Ordered, Parked, Send, Stage};

impl MatchState {
    #[cold]
    pub(super) fn park(&mut self, peer: Peer, label: Label, buffer: &Buffer, fare: Fare, owner: u32) -> Id {
        let id = self.start_rendezvous(peer, label, buffer, owner);
        let link = self.links.to(peer);
        self.with_parked.extend(link.parked.is_none().then_some(peer));
        let credit = std::mem::take(&mut link.credit);
        let parked = link.parked.get_or_insert_with(|| Box::new(Parked { credit, ..Parked::default() }));
        let entry = parked.sends.push(label.envelope, Send { id, label, fare });
        parked.order.push_back(entry);
        parked.entries.insert(id, entry);
        parked.cost += fare.cost;
        let wants = patterns_admitting(label.envelope)
            .flat_map(|pattern| [false, true].map(|is_probe| Want { pattern, is_probe }));
        parked.fresh_wants.extend(wants.filter(|want| parked.unmet_wants.remove(want)));
        self.credit_waits += 1;
        self.report(EventKind::SendParked, peer, label.envelope, buffer.len(), id);
        self.review_parked(peer);
        id
    }

    /// Has the next flush call [`LaneState::unpark`].
    pub(super) fn review_parked(&mut self, peer: Peer) {
        if self.links.to(peer).parked.is_some() {
            self.backlog(peer);
        }
    }

    /// If nothing is parked any more, word of that is on its way to the peer.
    pub(super) fn hear_want(&mut self, peer: Peer, want: Want) {
        if let Some(parked) = &mut self.links.to(peer).parked {
            parked.fresh_wants.push_back(want);
        }
        self.review_parked(peer);
    }

    pub(super) fn hear_verdict(&mut self, peer: Peer, has_matched: bool) -> Option<()> {
        let parked = self.links.to(peer).parked.as_mut()?;
        let entry = parked.on_trial.take()?;
        let id = parked.sends.get(entry).id;
        if has_matched {
            parked.remove(entry);
        } else if matches!(self.ops.get(id)?.stage, Stage::AwaitsCts { is_retracted: true, .. }) {
            self.withdraw_parked(peer, id);
        }
        self.review_parked(peer);
        Some(())
    }

    /// Cancels a send if it is parked, at once or after its trial. Returns whether it is.
    pub(super) fn withdraw_parked(&mut self, peer: Peer, id: Id) -> bool {
        let Some(parked) = &mut self.links.to(peer).parked else { return false };
        let Some(&entry) = parked.entries.get(&id) else { return false };
        if parked.on_trial != Some(entry) {
            parked.remove(entry);
            self.finish_cancelled(id);
            self.review_parked(peer);
        }
        true
    }
}

impl LaneState {
    /// Sends what the credit covers and what the peer wants, and tells it what we still lack.
    #[cold]
    pub(super) fn unpark(&mut self, peer: Peer) {
        let is_free = |parked: &mut Box<Parked>| parked.on_trial.is_none() && !self.matching.is_paused;
        let Some(mut parked) = self.matching.links.to(peer).parked.take_if(is_free) else { return };
        while let Some((entry, oldest)) = parked.oldest().filter(|_| parked.on_trial.is_none()) {
            if parked.credit.debit(oldest.fare.cost) {
                self.send_paid(peer, parked.remove(entry));
            } else if let Some(want) = parked.fresh_wants.pop_front() {
                self.meet_want(peer, &mut parked, want);
            } else {
                break;
            }
        }
        let next = parked.oldest().map_or(0, |(_, oldest)| oldest.fare.cost - parked.credit.0);
        if parked.told.replace(next) != Some(next) {
            let shortfall = Shortfall { next, all: parked.cost.saturating_sub(parked.credit.0) };
            self.send_control(peer, Frame::Blocked { shortfall }, [0; 3]);
        }
        match self.matching.links.to(peer) {
            link if next == 0 => link.credit = parked.credit,
            link => link.parked = Some(parked),
        }
    }

    fn send_paid(&mut self, peer: Peer, Send { id, label, fare }: Send) {
        if !fare.is_eager {
            return self.send_rts(peer, label, id, Turn::Paid);
        }
        let op = &mut self.matching.ops[id];
        op.stage = Stage::Sending;
        let len = op.buffer.len();
        self.matching.report_eager(peer, label.envelope, len, Some(id));
        if self.matching.links.is_near(peer) {
            self.matching.links.count(peer, true, len);
            self.matching.backlog(peer).ordered.push_back(Ordered::Eager { send: id, label, sent: None });
        } else if self.hand_to_network(peer, label, id) {
            self.matching.finish(id);
        }
    }

    fn meet_want(&mut self, peer: Peer, parked: &mut Parked, want: Want) {
        let Some(wanted) = parked.sends.find(&want.pattern) else {
            parked.unmet_wants.insert(want);
            return;
        };
        let Send { id, label, .. } = *parked.sends.get(wanted);
        // MPI keeps the order only among these.
        let any_tag = Envelope { tag: ANY_TAG, ..label.envelope };
        if !want.is_probe && parked.sends.find(&any_tag) != Some(wanted) {
            parked.on_trial = Some(wanted);
            self.send_rts(peer, label, id, Turn::Early);
        }
        while parked.on_trial.is_none()
            && parked.sends.contains(wanted)
            && let Some(first) = parked.sends.find(&any_tag)
        {
            let Send { id, label, .. } = parked.remove(first);
            self.send_rts(peer, label, id, Turn::Unpaid);
        }
        self.send_control(peer, Frame::Answered { want }, [0; 3]);
    }

    /// Sends an RTS for each parked send, whatever the receivers' caps. Returns false while a trial holds some back.
    pub fn announce_parked(&mut self) -> bool {
        let mut is_done = true;
        for peer in self.matching.links.with_parked() {
            let mut parked = self.matching.links.to(peer).parked.take().expect("listed peers have some");
            while let Some((entry, _)) = parked.oldest().filter(|_| parked.on_trial.is_none()) {
                let Send { id, label, .. } = parked.remove(entry);
                self.send_rts(peer, label, id, Turn::Unpaid);
            }
            is_done &= parked.on_trial.is_none();
            self.matching.links.to(peer).parked = Some(parked);
            self.matching.review_parked(peer);
        }
        self.settle();
        is_done
    }
}
